//! The join of a merge: which rows are updated, inserted and deleted.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StructArray, UInt32Array};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{Field, Schema};
use arrow_select::take::take;
use pennon_expr::{BoundExpr, ColumnPath, Scope, lit};

use super::{Merge, MergeOptions, WhenMatched, WhenNotInSource};
use crate::{
    Error, ErrorKind, Result, blob,
    change::{
        keys::{KeyIndex, Keys},
        source::{Reader, SourceRow, each},
    },
    query::{Batches, Scan},
    read::Projection,
    rows::{RowSetBuilder, address},
};

const SOURCE: &str = "source";
const TARGET: &str = "target";
/// The most pairs of rows on which a condition is evaluated at once.
const MAX_PAIRS: usize = 8192;

#[derive(Default)]
pub(super) struct Outcome {
    /// The address of each row to update, in the order of a scan, and its source row.
    pub updates: Vec<(u64, SourceRow)>,
    pub inserts: Vec<SourceRow>,
    pub deletes: RowSetBuilder,
}

struct Join<'a> {
    merge: &'a Merge<'a>,
    options: &'a MergeOptions,
    keys: &'a Keys<'a>,
    index: &'a KeyIndex<'a>,
    update_if: Option<BoundExpr>,
    delete_if: Option<BoundExpr>,
    /// Whether the table has each source row's key.
    matched: Vec<bool>,
    outcome: Outcome,
}

impl Merge<'_> {
    pub(super) fn match_rows(&self, options: &MergeOptions) -> Result<Outcome> {
        let readable = blob::change_scope(self.snapshot)?;
        let update_if = match &options.when_matched {
            WhenMatched::UpdateIf(sql) => {
                let sides = [(SOURCE, self.source.columns.schema()), (TARGET, readable.schema())];
                let sides =
                    sides.map(|(name, side)| Field::new_struct(name, side.fields().clone(), false));
                let scope = Scope::new(Arc::new(Schema::new(sides.to_vec())));
                Some(BoundExpr::condition([sql], &blob::with_true_sizes(self.snapshot, scope))?)
            }
            _ => None,
        };
        let delete_if = match &options.when_not_in_source {
            WhenNotInSource::Keep => None,
            WhenNotInSource::Delete => Some(BoundExpr::condition([lit(true)], &readable)?),
            WhenNotInSource::DeleteIfExpr(tree) => {
                Some(BoundExpr::condition([tree.clone()], &readable)?)
            }
            WhenNotInSource::DeleteIf(sql) => Some(BoundExpr::condition([sql], &readable)?),
        };
        let keys = Keys::new(&self.source, &self.on)?;
        let index = keys.index(false)?;
        let matched = vec![false; index.places.len()];
        let mut join = Join {
            merge: self,
            options,
            keys: &keys,
            index: &index,
            update_if,
            delete_if,
            matched,
            outcome: Outcome::default(),
        };
        let compared = join.update_if.iter().flat_map(|condition| columns_of(condition, SOURCE));
        let mut compared = self.source.reader(compared, || join.paired())?;
        for batch in join.scan(join.tested())? {
            join.probe(&batch?, &mut compared)?;
        }
        if options.insert_unmatched {
            let rows = join.index.places.iter().zip(&join.matched);
            join.outcome.inserts =
                rows.filter(|(_, matched)| !**matched).map(|(place, _)| *place).collect();
        }
        Ok(join.outcome)
    }
}

/// The columns of one side that a condition reads.
fn columns_of<'a>(condition: &'a BoundExpr, side: &str) -> Vec<&'a str> {
    let paths = condition.columns().iter().filter(|path| path.root() == side);
    distinct(paths.filter_map(|path| path.parts().get(1)).map(String::as_str))
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// The rows of `source`, each beside one of the `rows` of `target`.
fn both_sides(
    condition: &BoundExpr,
    source: RecordBatch,
    target: &RecordBatch,
    rows: &UInt32Array,
) -> Result<RecordBatch> {
    let names = columns_of(condition, TARGET).into_iter();
    let columns = names.map(|name| Ok((name, take(&target[name], rows, None)?)));
    let target = match columns.collect::<Result<Vec<_>>>()? {
        columns if columns.is_empty() => StructArray::new_empty_fields(rows.len(), None),
        columns => StructArray::try_from(columns)?,
    };
    let sides = [(SOURCE, StructArray::from(source)), (TARGET, target)];
    Ok(RecordBatch::try_from_iter(sides.map(|(name, side)| (name, Arc::new(side) as ArrayRef)))?)
}

impl<'a> Join<'a> {
    /// The table's columns that the conditions read.
    fn tested(&self) -> Vec<&str> {
        let compared = self.update_if.iter().flat_map(|condition| columns_of(condition, TARGET));
        let tested = self.delete_if.iter().flat_map(BoundExpr::columns).map(ColumnPath::root);
        compared.chain(tested).collect()
    }

    /// The table's rows that matter: their keys, their addresses and the columns `also`.
    fn scan(&self, also: Vec<&str>) -> Result<Batches> {
        let names = distinct(self.merge.on.iter().map(String::as_str).chain(also));
        let scan =
            Scan::of(self.merge.snapshot).project(Projection::columns(names).with_row_address());
        let scan = scan.use_indices(!self.options.without_indices);
        let rows = self.merge.snapshot.manifest.live_rows();
        match self.delete_if.is_none().then(|| self.keys.filter(rows)).flatten() {
            Some(filter) => scan.batches_that_may_match(filter),
            None => scan.batches(),
        }
    }

    /// The source's side of every pair that probing will make, in order.
    fn paired(&self) -> Result<impl Iterator<Item = Result<SourceRow>> + use<'a>> {
        let index = self.index;
        Ok(each(self.scan(Vec::new())?.map(move |batch| {
            let found = index.find(&batch?)?.into_iter();
            Ok(found.flat_map(|(_, first)| index.with_key_of(first)).map(|it| index.places[it]))
        })))
    }

    /// `compared` reads the source's columns that the condition of an update does.
    fn probe(&mut self, batch: &RecordBatch, compared: &mut Reader) -> Result<()> {
        let (found, addresses) = (self.index.find(batch)?, address::column(batch));
        let (mut pairs, mut doomed) = (Vec::new(), Vec::new());
        for &(row, first) in &found {
            if !self.matched[first] {
                self.index.with_key_of(first).for_each(|number| self.matched[number] = true);
            }
            match self.options.when_matched {
                WhenMatched::Keep => {}
                WhenMatched::Delete => doomed.push(addresses[row]),
                WhenMatched::Fail => {
                    let key = self.keys.describe(self.index.places[first]);
                    let message =
                        format!("the merge failed, as the table already has a row with {key}");
                    return Err(Error::new(ErrorKind::AlreadyExists, message));
                }
                WhenMatched::Update | WhenMatched::UpdateIf(_) => {
                    // A scan's batch has no more than 65,536 rows.
                    pairs.extend(
                        self.index
                            .with_key_of(first)
                            .map(|number| (row as u32, self.index.places[number])),
                    );
                }
            }
            if pairs.len() >= MAX_PAIRS {
                self.update(batch, &std::mem::take(&mut pairs), compared)?;
            }
        }
        if let Some(condition) = &self.delete_if {
            let mut unmatched = BooleanBufferBuilder::new(addresses.len());
            unmatched.append_n(addresses.len(), true);
            found.iter().for_each(|(row, _)| unmatched.set_bit(*row, false));
            let rows = condition.matches_among(batch, Some(&unmatched.finish()))?;
            doomed.extend(rows.set_indices().map(|row| addresses[row]));
        }
        self.outcome.deletes.add(&doomed);
        self.update(batch, &pairs, compared)
    }

    /// Records the pairs of a row of `batch` and a source row that pass the condition.
    fn update(
        &mut self,
        batch: &RecordBatch,
        pairs: &[(u32, SourceRow)],
        compared: &mut Reader,
    ) -> Result<()> {
        let mut passed = BooleanBufferBuilder::new(pairs.len());
        if let Some(condition) = &self.update_if {
            while let rest @ [_, ..] = &pairs[passed.len()..] {
                let source = compared.next(rest.iter().map(|(_, place)| *place))?;
                let rows = rest[..source.num_rows()].iter().map(|(row, _)| *row).collect();
                let sides = both_sides(condition, source, batch, &rows)?;
                passed.append_buffer(&condition.matches(&sides)?);
            }
        }
        let addresses = address::column(batch);
        for (pair, &(row, place)) in pairs.iter().enumerate() {
            if self.update_if.is_some() && !passed.get_bit(pair) {
                continue;
            }
            let address = addresses[row as usize];
            if self.outcome.updates.last().is_some_and(|(last, _)| *last == address) {
                return Err(Error::invalid(format!(
                    "ambiguous merge: more than one source row would update the row with {}",
                    self.keys.describe(place)
                )));
            }
            self.outcome.updates.push((address, place));
        }
        Ok(())
    }
}
