//! Creating, appending to and overwriting a table.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use arrow_array::RecordBatchReader;
use pennon_format::{Field, FileVersion, Schema};

use super::{WriteMode, WriteOptions, given::storage};
use crate::{
    Error, ErrorKind, Result,
    commit::{Append, Operation, Overwrite, Pending, RowCounts},
    conform::categories::{self, Guard},
    file::Uncommitted,
    manifest::{Fragment, Manifest, Naming, Root},
    snapshot::{Snapshot, Table},
    write::FragmentWriter,
};

pub(crate) fn write(
    uri: &str,
    mut data: impl RecordBatchReader,
    options: &WriteOptions,
) -> Result<Pending> {
    let table = options.table(uri)?;
    let base = table.root.try_latest()?.map(Arc::new);
    Target::new(table, base, Some(&data.schema()), options.clone())?.write(&mut data)
}

pub(crate) fn insert(
    snapshot: &Snapshot,
    mut data: impl RecordBatchReader,
    options: &WriteOptions,
) -> Result<Pending> {
    let mode = if options.mode == WriteMode::Create { WriteMode::Append } else { options.mode };
    let (base, options) = (snapshot.manifest.clone(), WriteOptions { mode, ..options.clone() });
    Target::new(snapshot.table(), Some(base), Some(&data.schema()), options)?.write(&mut data)
}

/// Replaces a small table as a whole, as a compare-and-swap on its version.
pub(crate) fn swap(
    uri: &str,
    base: Option<&Snapshot>,
    mut data: impl RecordBatchReader,
    metadata: &HashMap<String, String>,
    options: &WriteOptions,
) -> Result<Pending> {
    let table = base.map_or_else(|| options.table(uri), |base| Ok(base.table()))?;
    let options = WriteOptions { mode: WriteMode::Overwrite, ..options.clone() };
    let base = base.map(|base| base.manifest.clone());
    let mut target = Target::new(table, base, Some(&data.schema()), options)?;
    let (fragments, written) = target.write_fragments(&mut data)?;
    let table_metadata = Some(metadata.clone().into_iter().collect());
    let overwrite = Overwrite { table_metadata, ..target.overwrite(fragments) };
    let mut pending = Pending::on(target.table, target.base, Box::new(overwrite), written);
    pending.terms.exclusive = true;
    Ok(pending)
}

/// What a write will make of a table, settled before any file is written.
pub(super) struct Target {
    pub table: Table,
    pub base: Option<Arc<Manifest>>,
    options: WriteOptions,
    pub schema: Schema,
    pub version: FileVersion,
}

impl Target {
    pub(super) fn new(
        table: Table,
        manifest: Option<Arc<Manifest>>,
        input: Option<&arrow_schema::Schema>,
        options: WriteOptions,
    ) -> Result<Self> {
        let base = manifest.as_deref();
        if let Some(base) = base {
            check_existing(&table.root, base, &options)?;
        }
        let version = match (options.file_version, base) {
            (Some(version), _) => version,
            (None, Some(base)) => base.file_version()?,
            (None, None) => FileVersion::default(),
        };
        let schema = match (base, input) {
            (Some(base), _) if options.mode == WriteMode::Append => {
                check_storable(&table.root, base, version)?;
                base.schema.clone()
            }
            (_, Some(input)) => new_schema(input, version, base)?,
            (_, None) => {
                return Err(Error::invalid("a schema is needed to create or overwrite a table"));
            }
        };
        Ok(Self { table, base: manifest, options, schema, version })
    }

    fn write(mut self, data: &mut dyn RecordBatchReader) -> Result<Pending> {
        let (fragments, written) = self.write_fragments(data)?;
        Ok(self.pending(fragments, written))
    }

    /// Whether the table keeps the schema that it has.
    pub(super) fn appends(&self) -> bool {
        self.base.is_some() && self.options.mode == WriteMode::Append
    }

    pub(super) fn write_fragments(
        &mut self,
        data: &mut dyn RecordBatchReader,
    ) -> Result<(Vec<Fragment>, Uncommitted)> {
        let given = data.schema();
        let mut batches = data.map(|batch| batch.map_err(Error::input)).peekable();
        if !self.appends() {
            categories::record_first(&mut self.schema, given.fields(), &mut batches)?;
        }
        let batches = Guard::new(&self.schema)?.over(batches);
        let settings =
            self.options.file_settings(self.base.as_deref(), self.version, &self.table.permit);
        let mut schema = self.schema.clone();
        if self.version == FileVersion::V2_0 && !given.fields().is_empty() {
            // This version has no null struct, but a column that a file lacks reads as null.
            let names: HashSet<&String> = given.fields().iter().map(|field| field.name()).collect();
            let omitted = |name: &String| !names.contains(name);
            schema
                .fields
                .retain(|field| !(field.is_struct() && field.nullable && omitted(&field.name)));
        }
        FragmentWriter::new(&self.table.root.store, &schema, settings)?.write_all(
            &given,
            batches,
            self.options.progress.clone(),
        )
    }

    pub(super) fn pending(self, fragments: Vec<Fragment>, written: Uncommitted) -> Pending {
        let inserted = fragments.iter().map(|fragment| fragment.physical_rows).sum();
        let operation = self.operation(self.appends(), fragments.clone());
        let pending = Pending::on(self.table.clone(), self.base.clone(), operation, written);
        let mut pending = pending.counting(RowCounts { inserted, ..RowCounts::default() });
        pending.terms.properties = self.options.properties.clone();
        if self.options.plain_manifest_names {
            pending.terms.naming = Naming::V1;
        }
        match self.options.mode {
            WriteMode::Create => pending,
            _ => pending.or_if_created(Box::new(move |made| self.onto(made, fragments))),
        }
    }

    /// Another writer has created the table first, which an append or an overwrite does not mind.
    fn onto(&self, made: &Manifest, fragments: Vec<Fragment>) -> Result<Box<dyn Operation>> {
        check_existing(&self.table.root, made, &self.options)?;
        let appends = self.options.mode == WriteMode::Append;
        if appends && made.schema.fields != self.schema.fields {
            let uri = self.table.root.store.uri();
            let message =
                format!("another writer just created {uri} with another schema; append again");
            return Err(Error::new(ErrorKind::RetryableConflict, message));
        }
        Ok(self.operation(appends, fragments))
    }

    fn operation(&self, appends: bool, fragments: Vec<Fragment>) -> Box<dyn Operation> {
        if appends { Box::new(Append { fragments }) } else { Box::new(self.overwrite(fragments)) }
    }

    fn overwrite(&self, fragments: Vec<Fragment>) -> Overwrite {
        Overwrite {
            schema: self.schema.clone(),
            fragments,
            file_version: self.version,
            stable_row_ids: self.options.stable_row_ids,
            config: if self.base.is_none() { self.options.config.clone() } else { BTreeMap::new() },
            ..Overwrite::default()
        }
    }
}

fn check_existing(root: &Root, base: &Manifest, options: &WriteOptions) -> Result<()> {
    let uri = root.store.uri();
    if options.mode == WriteMode::Create {
        let message = format!("a table already exists at {uri}; append to it or overwrite it");
        return Err(Error::new(ErrorKind::AlreadyExists, message));
    }
    base.check_writable()?;
    if options.stable_row_ids && !base.has_stable_row_ids() {
        return Err(Error::invalid(format!(
            "{uri} has no stable row ids, which only a new table can get"
        )));
    }
    Ok(())
}

/// Fails unless files of `version` hold the table's columns just as its own do.
fn check_storable(root: &Root, base: &Manifest, version: FileVersion) -> Result<()> {
    let own = base.file_version()?;
    for field in base.schema.fields.iter().filter(|_| own != version) {
        let other = Field::from_arrow(&field.to_arrow()?, version);
        if !other.is_ok_and(|other| other.walk().map(storage).eq(field.walk().map(storage))) {
            return Err(Error::invalid(format!(
                "{} has file version {own}, and {version} cannot hold its column {:?} alike; \
                 append in {own}, or overwrite the table",
                root.store.uri(),
                field.name
            )));
        }
    }
    Ok(())
}

fn new_schema(
    input: &arrow_schema::Schema,
    version: FileVersion,
    base: Option<&Manifest>,
) -> Result<Schema> {
    if input.fields().is_empty() {
        return Err(Error::invalid("a table needs at least one column"));
    }
    let mut schema = Schema::from_arrow(input, version)?;
    // A table that records its highest field id has promised never to use one again.
    if let Some(base) = base.filter(|base| base.head.max_field_id.is_some()) {
        schema.assign_ids(base.next_field_id());
    }
    Ok(schema)
}
