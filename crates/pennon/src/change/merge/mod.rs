//! Merging the caller's rows into a table by key.
//!
//! The source is held in memory and indexed. The table's keys stream past it, and only the rows
//! that change are remembered.

mod matching;
mod omissions;
mod updated;

use std::collections::HashSet;

use arrow_array::{RecordBatch, RecordBatchReader};
use pennon_expr::{ColumnPath, Expr, Scope};
use pennon_format::{Field, Schema};

use super::{
    Retries, columns_where, file_settings,
    patch::{self, Patch},
    source::{Source, SourceRow, Uniform},
};
use crate::{
    Error, Result,
    commit::{Pending, RowCounts, Update},
    conform::{allow_nulls, categories::Guard},
    file::Uncommitted,
    rows::RowSet,
    snapshot::Snapshot,
    write::FragmentWriter,
};
use matching::Outcome;
use omissions::Omitted;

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
    /// It is deleted where a SQL condition on its columns is true.
    DeleteIf(String),
    /// The same with a tree.
    DeleteIfExpr(Expr),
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

/// What [`merge_insert`](crate::Dataset::merge_insert) does.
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
    /// Finds the keys without the table's indices. The result is the same.
    pub without_indices: bool,
}

impl MergeOptions {
    /// Updates the rows that match on these columns, and inserts the rest.
    pub fn upsert(on: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let on = on.into_iter().map(Into::into).collect();
        Self { on, when_matched: WhenMatched::Update, insert_unmatched: true, ..Self::default() }
    }
}

/// Reads the source, and gives what works the merge out on any version.
pub(crate) fn prepare(
    source: impl RecordBatchReader,
    options: &MergeOptions,
) -> Result<impl Fn(&Snapshot) -> Result<Pending>> {
    let keeps_all = options.when_matched == WhenMatched::Keep
        && options.when_not_in_source == WhenNotInSource::Keep;
    if keeps_all && !options.insert_unmatched {
        return Err(Error::invalid("the merge is set neither to update, insert nor delete"));
    }
    let (schema, batches) = super::source::read_all(source)?;
    Ok(move |snapshot: &Snapshot| Merge::new(snapshot, options, &schema, &batches)?.run())
}

pub(super) fn key_columns(snapshot: &Snapshot, on: &[String]) -> Result<Vec<String>> {
    let schema = &snapshot.manifest.schema;
    let primary = schema.walk().filter(|field| field.primary_key.is_some());
    let paths = if on.is_empty() {
        primary.filter_map(|field| schema.path_of(field.id)).collect()
    } else {
        on.to_vec()
    };
    if paths.is_empty() {
        return Err(Error::invalid("the table has no primary key, so the merge needs key columns"));
    }
    let scope = Scope::new(snapshot.schema.clone());
    let column = |text: &String| match ColumnPath::find(text, &scope)?.0.parts() {
        [name] if schema.field(name).is_some_and(|field| !field.has_blobs()) => Ok(name.clone()),
        _ => Err(Error::unsupported(format!("{text:?} cannot be a key: it is nested or a blob"))),
    };
    let mut names = paths.iter().map(column).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

/// One attempt, on one version.
struct Merge<'a> {
    snapshot: &'a Snapshot,
    options: &'a MergeOptions,
    on: Vec<String>,
    source: Source,
    /// The table's columns that the source has, and the others.
    given: Schema,
    omitted: Schema,
    /// What each of the batches given leaves out of `given`.
    gaps: Vec<Omitted>,
    /// The columns that have such gaps, made to take nulls there.
    partial: Schema,
}

impl<'a> Merge<'a> {
    fn new(
        snapshot: &'a Snapshot,
        options: &'a MergeOptions,
        input: &arrow_schema::Schema,
        batches: &[RecordBatch],
    ) -> Result<Self> {
        let on = key_columns(snapshot, &options.on)?;
        let others = batches.iter().map(|batch| batch.schema_ref().as_ref());
        let schemas = [input].into_iter().chain(others.filter(|other| *other != input));
        let fields = schemas.flat_map(|schema| schema.fields());
        let names: HashSet<&str> = fields.clone().map(|field| &**field.name()).collect();
        let has = |name: &str| names.contains(name);
        if let Some(name) = on.iter().find(|name| !has(name)) {
            return Err(Error::invalid(format!("the source lacks the key column {name:?}")));
        }
        let schema = &snapshot.manifest.schema;
        let known = schema.by_name();
        if let Some(extra) = fields.clone().find(|field| !known.contains_key(field.name().as_str()))
        {
            let message =
                format!("the source has a column {:?}, which the table lacks", extra.name());
            return Err(Error::new(crate::ErrorKind::SchemaMismatch, message));
        }
        let given = columns_where(schema, |field| has(&field.name));
        let omitted = columns_where(schema, |field| !has(&field.name));
        let mut guard = Guard::new(&given)?;
        batches.iter().try_for_each(|batch| guard.check(batch))?;
        let gaps: Vec<_> =
            batches.iter().map(|batch| Omitted::of(&given, batch.schema_ref())).collect();
        let declared = Omitted::of(&given, input);
        let is_partial = |field: &Field| {
            !on.contains(&field.name) && gaps.iter().chain([&declared]).any(|it| it.touches(field))
        };
        let mut lenient = given.clone();
        lenient.fields.iter_mut().filter(|field| is_partial(field)).for_each(allow_nulls);
        let (source, partial) =
            (Source::new(&lenient, input, batches)?, columns_where(&lenient, is_partial));
        Ok(Self { snapshot, options, on, source, given, omitted, gaps, partial })
    }

    fn run(&self) -> Result<Pending> {
        self.snapshot.manifest.check_writable()?;
        let Outcome { updates, inserts, deletes } = self.match_rows()?;
        let (root, manifest) = (&self.snapshot.root, &self.snapshot.manifest);
        let mut writer =
            FragmentWriter::new(&root.store, &manifest.schema, file_settings(self.snapshot)?)?;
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
        let deletes = deletes.finish();
        update.deleted = &update.deleted | &deletes;
        let (inserted, updated) = (inserts.len() as u64, updates.len() as u64);
        let counts = RowCounts { inserted, updated, deleted: deletes.len() };
        Ok(Pending::new(self.snapshot, update, written).counting(counts))
    }

    fn gather(&self, columns: &Schema, places: &[SourceRow]) -> Result<RecordBatch> {
        let names = columns.fields.iter().map(|field| field.name.as_str());
        Ok(RecordBatch::try_from_iter(self.source.gather(names, places)?)?)
    }

    fn patch_rows(&self, updates: &[(u64, SourceRow)]) -> Result<(Update, Uncommitted)> {
        let columns = columns_where(&self.given, |field| !self.on.contains(&field.name));
        let updates = if columns.fields.is_empty() { &[] } else { updates };
        let patches = self.updated(updates, &columns, &[])?.map(|patch| match patch? {
            patch if self.partial.fields.is_empty() => Ok(patch),
            // Back from the types that take nulls.
            Patch { addresses, values } => {
                let values = Uniform::new(&columns, values.schema_ref())?.convert(&values)?;
                Ok(Patch { addresses, values })
            }
        });
        patch::apply(self.snapshot, &columns, patches)
    }

    fn move_rows(
        &self,
        updates: &[(u64, SourceRow)],
        writer: &mut FragmentWriter,
    ) -> Result<Update> {
        for patch in self.updated(updates, &self.given, &self.omitted.fields)? {
            writer.write(&patch?.values)?;
        }
        let addresses: Vec<u64> = updates.iter().map(|(address, _)| *address).collect();
        let moved: RowSet = addresses.iter().copied().collect();
        let origins =
            if self.snapshot.manifest.has_stable_row_ids() { addresses } else { Vec::new() };
        Ok(Update { moved: moved.len(), deleted: moved, origins, ..Update::default() })
    }
}
