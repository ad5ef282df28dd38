//! Merging the caller's rows into a table by key.
//!
//! The source's keys are held in memory and indexed. The table's keys stream past them, and only
//! the rows that change are remembered.

mod by_key;
mod matching;
mod omissions;
mod updated;

use std::collections::HashSet;

use arrow_array::RecordBatchReader;
use pennon_expr::{ColumnPath, Expr, Scope};
use pennon_format::{Field, Schema};

use super::{
    Retries, columns_where, file_settings,
    patch::{self, Patch},
    source::{Input, Reader, Source, SourceRow, Uniform},
};
use crate::{
    Error, Result,
    commit::{Pending, RowCounts, Update},
    conform::allow_nulls,
    file::Uncommitted,
    rows::{ROW_ADDRESS, ROW_ID, ROW_OFFSET, RowSet},
    session::Session,
    snapshot::Snapshot,
    write::FragmentWriter,
};
pub(crate) use by_key::update_by_key;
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

    /// None if a condition goes by `_rowoffset`, as for a delete.
    pub(crate) fn retries_on(&self, snapshot: &Snapshot) -> Retries {
        match (&self.when_matched, &self.when_not_in_source) {
            (WhenMatched::UpdateIf(sql), _) if sql.to_lowercase().contains(ROW_OFFSET) => {
                Retries { count: 0, ..self.retries }
            }
            (_, WhenNotInSource::DeleteIf(sql)) => self.retries.for_filter(&sql.into(), snapshot),
            (_, WhenNotInSource::DeleteIfExpr(tree)) => {
                self.retries.for_filter(&tree.clone().into(), snapshot)
            }
            _ => self.retries,
        }
    }
}

/// Reads the source, and gives what works the merge out on any version.
pub(crate) fn prepare<'a, R: RecordBatchReader>(
    session: &Session,
    source: R,
    options: &'a MergeOptions,
) -> Result<impl Fn(&Snapshot) -> Result<Pending> + use<'a, R>> {
    let keeps_all = options.when_matched == WhenMatched::Keep
        && options.when_not_in_source == WhenNotInSource::Keep;
    if keeps_all && !options.insert_unmatched {
        return Err(Error::invalid("the merge is set neither to update, insert nor delete"));
    }
    let input = Input::read(session, source.schema(), source)?;
    Ok(move |snapshot: &Snapshot| {
        let on = key_columns(snapshot, &options.on)?;
        Merge::new(snapshot, &snapshot.manifest.schema, on, &input)?.run(options)
    })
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

/// The table's side of a join: a column, `_rowid` or `_rowaddr`.
pub(super) fn key_field(snapshot: &Snapshot, name: &str) -> Result<Field> {
    if let ROW_ID | ROW_ADDRESS = name {
        let field = arrow_schema::Field::new(name, arrow_schema::DataType::UInt64, true);
        return Ok(Field::from_arrow(&field, snapshot.manifest.file_version()?)?);
    }
    let name = key_columns(snapshot, &[name.to_owned()])?.remove(0);
    Ok(snapshot.manifest.schema.field(&name).cloned().expect("a key is one of the columns"))
}

/// One attempt, on one version.
struct Merge<'a> {
    snapshot: &'a Snapshot,
    on: Vec<String>,
    source: Source<'a>,
    /// The table's columns that the source has, and the others.
    given: Schema,
    omitted: Schema,
    /// What each of the input's stretches leaves out of `given`.
    gaps: Vec<Omitted>,
    /// The columns that have such gaps, made to take nulls there.
    partial: Schema,
}

impl<'a> Merge<'a> {
    /// `schema` has the columns that the source may have.
    fn new(
        snapshot: &'a Snapshot,
        schema: &Schema,
        on: Vec<String>,
        input: &'a Input,
    ) -> Result<Self> {
        let others = input.schemas.iter().filter(|other| **other != input.declared);
        let fields = [&input.declared].into_iter().chain(others).flat_map(|it| it.fields());
        let names: HashSet<&str> = fields.clone().map(|field| &**field.name()).collect();
        let has = |name: &str| names.contains(name);
        if let Some(name) = on.iter().find(|name| !has(name)) {
            return Err(Error::invalid(format!("the source lacks the key column {name:?}")));
        }
        let known = schema.by_name();
        if let Some(extra) = fields.clone().find(|field| !known.contains_key(field.name().as_str()))
        {
            let message =
                format!("the source has a column {:?}, which the table lacks", extra.name());
            return Err(Error::new(crate::ErrorKind::SchemaMismatch, message));
        }
        let given = columns_where(schema, |field| has(&field.name));
        let omitted = columns_where(schema, |field| !has(&field.name));
        input.check_categories(&given)?;
        let gaps: Vec<_> = input.schemas.iter().map(|it| Omitted::of(&given, it)).collect();
        let declared = Omitted::of(&given, &input.declared);
        let is_partial = |field: &Field| {
            !on.contains(&field.name) && gaps.iter().chain([&declared]).any(|it| it.touches(field))
        };
        let mut lenient = given.clone();
        lenient.fields.iter_mut().filter(|field| is_partial(field)).for_each(allow_nulls);
        let (source, partial) =
            (Source::new(&lenient, &on, input)?, columns_where(&lenient, is_partial));
        Ok(Self { snapshot, on, source, given, omitted, gaps, partial })
    }

    fn run(&self, options: &MergeOptions) -> Result<Pending> {
        self.snapshot.manifest.check_writable()?;
        let Outcome { updates, inserts, deletes } = self.match_rows(options)?;
        let (root, manifest) = (&self.snapshot.root, &self.snapshot.manifest);
        let mut writer =
            FragmentWriter::new(&root.store, &manifest.schema, file_settings(self.snapshot)?)?;
        let in_place = match options.rewrite {
            Rewrite::Auto => self.omitted.fields.iter().any(|field| field.has_blobs()),
            chosen => chosen == Rewrite::Columns,
        };
        let (mut update, mut written) = match in_place {
            true => self.patch_rows(&updates)?,
            false => (self.move_rows(&updates, &mut writer)?, Uncommitted::default()),
        };
        self.insert_rows(&inserts, &mut writer)?;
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

    /// For reading `columns` of the source's rows at `places`.
    fn reader<'r>(
        &'r self,
        columns: &Schema,
        places: impl Iterator<Item = SourceRow> + 'r,
    ) -> Result<Reader<'r>> {
        let names = columns.fields.iter().map(|field| field.name.as_str());
        self.source.reader(names, || Ok(places.map(Ok)))
    }

    fn insert_rows(&self, mut places: &[SourceRow], writer: &mut FragmentWriter) -> Result<()> {
        let mut reader = self.reader(&self.given, places.iter().copied())?;
        while !places.is_empty() {
            let batch = reader.next(places.iter().copied())?;
            places = &places[batch.num_rows()..];
            writer.write(&batch)?;
        }
        Ok(())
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
