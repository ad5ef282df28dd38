//! The join of a merge: which rows are updated, inserted and deleted.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StructArray, UInt32Array};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{Field, Schema};
use arrow_select::take::take;
use pennon_expr::{BoundExpr, ColumnPath, Scope, lit};

use super::{Merge, WhenMatched, WhenNotInSource};
use crate::{
    Error, ErrorKind, Result, blob,
    change::{
        keys::{KeyIndex, Keys},
        source::SourceRow,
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
    keys: &'a Keys<'a>,
    index: KeyIndex<'a>,
    update_if: Option<BoundExpr>,
    delete_if: Option<BoundExpr>,
    /// Whether the table has each source row's key.
    matched: Vec<bool>,
    outcome: Outcome,
}

impl Merge<'_> {
    pub(super) fn match_rows(&self) -> Result<Outcome> {
        let readable = blob::change_scope(self.snapshot)?;
        let update_if = match &self.options.when_matched {
            WhenMatched::UpdateIf(sql) => {
                let sides = [(SOURCE, self.source.columns.schema()), (TARGET, readable.schema())];
                let sides =
                    sides.map(|(name, side)| Field::new_struct(name, side.fields().clone(), false));
                let scope = Scope::new(Arc::new(Schema::new(sides.to_vec())));
                Some(BoundExpr::condition([sql], &blob::with_true_sizes(self.snapshot, scope))?)
            }
            _ => None,
        };
        let delete_if = match &self.options.when_not_in_source {
            WhenNotInSource::Keep => None,
            WhenNotInSource::Delete => Some(BoundExpr::condition([lit(true)], &readable)?),
            WhenNotInSource::DeleteIfExpr(tree) => {
                Some(BoundExpr::condition([tree.clone()], &readable)?)
            }
            WhenNotInSource::DeleteIf(sql) => Some(BoundExpr::condition([sql], &readable)?),
        };
        let keys = Keys::new(&self.source, &self.on)?;
        let index = keys.index(false);
        let matched = vec![false; index.places.len()];
        let mut join = Join {
            merge: self,
            keys: &keys,
            index,
            update_if,
            delete_if,
            matched,
            outcome: Outcome::default(),
        };
        for batch in join.scan()? {
            join.probe(&batch?)?;
        }
        if self.options.insert_unmatched {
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

fn side(columns: Vec<(&str, ArrayRef)>, rows: usize) -> Result<ArrayRef> {
    Ok(Arc::new(match columns.is_empty() {
        true => StructArray::new_empty_fields(rows, None),
        false => StructArray::try_from(columns)?,
    }))
}

impl Join<'_> {
    fn scan(&self) -> Result<Batches> {
        let compared = self.update_if.iter().flat_map(|condition| columns_of(condition, TARGET));
        let tested = self.delete_if.iter().flat_map(BoundExpr::columns).map(ColumnPath::root);
        let names =
            distinct(self.merge.on.iter().map(String::as_str).chain(compared).chain(tested));
        let scan =
            Scan::of(self.merge.snapshot).project(Projection::columns(names).with_row_address());
        let scan = scan.use_indices(!self.merge.options.without_indices);
        let rows = self.merge.snapshot.manifest.live_rows();
        match self.delete_if.is_none().then(|| self.keys.filter(rows)).flatten() {
            Some(filter) => scan.batches_that_may_match(filter),
            None => scan.batches(),
        }
    }

    fn probe(&mut self, batch: &RecordBatch) -> Result<()> {
        let (found, addresses) = (self.index.find(batch)?, address::column(batch));
        let (mut pairs, mut doomed) = (Vec::new(), Vec::new());
        for &(row, first) in &found {
            if !self.matched[first] {
                self.index.with_key_of(first).for_each(|number| self.matched[number] = true);
            }
            match self.merge.options.when_matched {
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
                self.update(batch, &std::mem::take(&mut pairs))?;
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
        self.update(batch, &pairs)
    }

    /// Records the pairs of a row of `batch` and a source row that pass the condition.
    fn update(&mut self, batch: &RecordBatch, pairs: &[(u32, SourceRow)]) -> Result<()> {
        let mut passed = BooleanBufferBuilder::new(pairs.len());
        if let Some(condition) = &self.update_if {
            for run in self.merge.source.runs(pairs, |(_, place)| *place) {
                passed.append_buffer(&condition.matches(&self.both_sides(condition, batch, run)?)?);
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

    fn both_sides(
        &self,
        condition: &BoundExpr,
        batch: &RecordBatch,
        pairs: &[(u32, SourceRow)],
    ) -> Result<RecordBatch> {
        let (rows, places): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let rows = UInt32Array::from(rows);
        let target = columns_of(condition, TARGET)
            .into_iter()
            .map(|name| Ok((name, take(&batch[name], &rows, None)?)));
        let target = side(target.collect::<Result<_>>()?, pairs.len())?;
        let source =
            side(self.merge.source.gather(columns_of(condition, SOURCE), &places)?, pairs.len())?;
        Ok(RecordBatch::try_from_iter([(SOURCE, source), (TARGET, target)])?)
    }
}
