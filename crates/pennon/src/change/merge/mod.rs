//! Merging the caller's rows into a table by key.
//!
//! The source is held in memory and indexed. The table's keys stream past it, and only the rows
//! that change are remembered.

mod matching;

use std::collections::HashSet;

use arrow_array::{RecordBatch, RecordBatchReader};
use pennon_expr::{ColumnPath, Scope};
use pennon_format::Schema;

use super::{
    Changed, Retries, columns_where, count, mark,
    patch::{self, Patch},
    rewritable,
    source::{self, Place, Source},
};
use crate::{
    Dataset, Error, Result, address,
    commit::{Offsets, Operation, Update},
    write::{FragmentWriter, Uncommitted},
};
use matching::Outcome;

/// What becomes of a table row whose key is in the source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenMatched {
    #[default]
    Keep,
    /// It takes the source row's values. Two source rows for one table row are an error.
    Update,
    /// As `Update`, where a condition on `source.` and `target.` columns is true.
    UpdateIf(String),
    Delete,
    /// The merge fails.
    Fail,
}

/// What becomes of a table row whose key is not in the source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenNotInSource {
    #[default]
    Keep,
    Delete,
    /// It is deleted where a condition on its columns is true.
    DeleteIf(String),
}

/// How updated rows are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rewrite {
    /// As columns if the source omits a blob column, and otherwise as rows.
    #[default]
    Auto,
    /// Whole rows, which move to the end of the table.
    Rows,
    /// The source's columns alone, for all rows of each fragment that has a match.
    Columns,
}

/// What [`Dataset::merge_insert`] does.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// The key columns. If empty, the table's primary key.
    pub on: Vec<String>,
    pub when_matched: WhenMatched,
    /// Whether source rows whose key is not in the table are inserted.
    pub insert_unmatched: bool,
    pub when_not_in_source: WhenNotInSource,
    pub rewrite: Rewrite,
    pub retries: Retries,
}

impl MergeOptions {
    /// Updates the rows that match on these columns, and inserts the rest.
    pub fn upsert(on: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let on = on.into_iter().map(Into::into).collect();
        Self { on, when_matched: WhenMatched::Update, insert_unmatched: true, ..Self::default() }
    }
}

impl Dataset {
    /// Updates, inserts and deletes rows in one version, by matching keys with those of `source`.
    ///
    /// A key with a null in it matches nothing. The source may omit columns: updated rows keep
    /// their values there, and inserted rows get nulls.
    pub fn merge_insert(
        &self,
        source: impl RecordBatchReader,
        options: &MergeOptions,
    ) -> Result<Changed> {
        let keeps_all = options.when_matched == WhenMatched::Keep
            && options.when_not_in_source == WhenNotInSource::Keep;
        if keeps_all && !options.insert_unmatched {
            return Err(Error::invalid("the merge is set neither to update, insert nor delete"));
        }
        let (schema, batches) = source::read_all(source)?;
        options.retries.run(self, |dataset| Merge::new(dataset, options, &schema, &batches)?.run())
    }

    pub(super) fn key_columns(&self, on: &[String]) -> Result<Vec<String>> {
        let schema = &self.manifest.schema;
        let primary = schema.walk().filter(|field| field.primary_key.is_some());
        let paths = if on.is_empty() {
            primary.filter_map(|field| schema.path_of(field.id)).collect()
        } else {
            on.to_vec()
        };
        if paths.is_empty() {
            return Err(Error::invalid(
                "the table has no primary key, so the merge needs key columns",
            ));
        }
        let scope = Scope::new(self.schema());
        let column = |text: &String| match ColumnPath::find(text, &scope)?.0.parts() {
            [name] if schema.field(name).is_some_and(|field| !field.has_blobs()) => {
                Ok(name.clone())
            }
            _ => {
                Err(Error::unsupported(format!("{text:?} cannot be a key: it is nested or a blob")))
            }
        };
        let mut names = paths.iter().map(column).collect::<Result<Vec<_>>>()?;
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Ok(names)
    }
}

/// One attempt, on one version.
struct Merge<'a> {
    dataset: &'a Dataset,
    options: &'a MergeOptions,
    on: Vec<String>,
    source: Source,
    /// The table's columns that the source has, and the others.
    given: Schema,
    omitted: Schema,
}

impl<'a> Merge<'a> {
    fn new(
        dataset: &'a Dataset,
        options: &'a MergeOptions,
        input: &arrow_schema::Schema,
        batches: &[RecordBatch],
    ) -> Result<Self> {
        let on = dataset.key_columns(&options.on)?;
        let names: HashSet<&str> = input.fields().iter().map(|field| &**field.name()).collect();
        let has = |name: &str| names.contains(name);
        if let Some(name) = on.iter().find(|name| !has(name)) {
            return Err(Error::invalid(format!("the source lacks the key column {name:?}")));
        }
        let schema = &dataset.manifest.schema;
        let known = schema.by_name();
        if let Some(extra) =
            input.fields().iter().find(|field| !known.contains_key(field.name().as_str()))
        {
            let message =
                format!("the source has a column {:?}, which the table lacks", extra.name());
            return Err(Error::new(crate::ErrorKind::SchemaMismatch, message));
        }
        let given = columns_where(schema, |field| has(&field.name));
        let omitted = columns_where(schema, |field| !has(&field.name));
        Ok(Self {
            dataset,
            options,
            on,
            source: Source::new(&given, input, batches)?,
            given,
            omitted,
        })
    }

    fn run(&self) -> Result<Changed> {
        let Outcome { updates, inserts, deletes } = self.match_rows()?;
        let Dataset { root, manifest, .. } = self.dataset;
        let mut writer =
            FragmentWriter::new(&root.store, &manifest.schema, self.dataset.file_settings()?)?;
        let in_place = match self.options.rewrite {
            Rewrite::Auto => self.omitted.fields.iter().any(|field| field.has_blobs()),
            chosen => chosen == Rewrite::Columns,
        };
        let (mut update, mut written) = match in_place {
            true => self.patch_rows(&updates)?,
            false => (self.move_rows(&updates, &mut writer)?, Uncommitted::default()),
        };
        for places in self.source.runs(&inserts, |place| *place) {
            writer.write(&self.gather(&self.given, places)?)?;
        }
        let (new_fragments, new_files) = writer.finish()?;
        written.merge(new_files);
        (update.new_fragments, update.inserted) = (new_fragments, inserts.len() as u64);
        if !inserts.is_empty() {
            let keys = self.on.iter().filter_map(|name| manifest.schema.field(name));
            update.key_fields = keys.flat_map(|field| field.walk()).map(|field| field.id).collect();
        }
        let deleted = count(&deletes);
        for (fragment, offsets) in deletes {
            *update.deleted.entry(fragment).or_default() |= offsets;
        }
        let dataset = self.dataset.commit(Operation::Update(update), written)?;
        Ok(Changed {
            dataset,
            inserted: inserts.len() as u64,
            updated: updates.len() as u64,
            deleted,
        })
    }

    fn gather(&self, columns: &Schema, places: &[Place]) -> Result<RecordBatch> {
        let names = columns.fields.iter().map(|field| field.name.as_str());
        Ok(RecordBatch::try_from_iter(self.source.gather(names, places)?)?)
    }

    fn patch_rows(&self, updates: &[(u64, Place)]) -> Result<(Update, Uncommitted)> {
        let columns = columns_where(&self.given, |field| !self.on.contains(&field.name));
        let updates = if columns.fields.is_empty() { &[] } else { updates };
        let patches = self.source.runs(updates, |(_, place)| *place).map(|updates| {
            let (addresses, places): (_, Vec<_>) = updates.iter().copied().unzip();
            Ok(Patch { addresses, values: self.gather(&columns, &places)? })
        });
        patch::apply(self.dataset, &columns, patches)
    }

    fn move_rows(&self, updates: &[(u64, Place)], writer: &mut FragmentWriter) -> Result<Update> {
        let addresses: Vec<u64> = updates.iter().map(|(address, _)| *address).collect();
        let mut moved = Offsets::new();
        mark(&mut moved, &addresses);
        if self.omitted.fields.is_empty() {
            self.write_updated(updates, None, writer)?;
        } else {
            let (scan, mut rest) = (self.dataset.scan().only(moved.clone()), updates);
            for old in
                scan.project(rewritable(&self.omitted.fields).with_row_address()).batches()?
            {
                let old = old?;
                let own = rest
                    .split_off(..old.num_rows())
                    .filter(|own| own.iter().map(|(address, _)| address).eq(address::column(&old)));
                let lost = || Error::corrupt("the rows that a merge matched cannot be found again");
                self.write_updated(own.ok_or_else(lost)?, Some(old), writer)?;
            }
        }
        let origins = if self.dataset.has_stable_row_ids() { addresses } else { Vec::new() };
        Ok(Update { moved: count(&moved), deleted: moved, origins, ..Update::default() })
    }

    /// Writes the source's rows for `updates`, beside the omitted columns of the `old` ones.
    fn write_updated(
        &self,
        updates: &[(u64, Place)],
        old: Option<RecordBatch>,
        writer: &mut FragmentWriter,
    ) -> Result<()> {
        let mut done = 0;
        for run in self.source.runs(updates, |(_, place)| *place) {
            let places: Vec<_> = run.iter().map(|(_, place)| *place).collect();
            let names = self.given.fields.iter().map(|field| field.name.as_str());
            let kept = self.omitted.fields.iter().zip(old.iter().flat_map(RecordBatch::columns));
            let kept = kept.map(|(field, old)| (field.name.as_str(), old.slice(done, run.len())));
            let columns = self.source.gather(names, &places)?.into_iter().chain(kept);
            writer.write(&RecordBatch::try_from_iter(columns)?)?;
            done += run.len();
        }
        Ok(())
    }
}
