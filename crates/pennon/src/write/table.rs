//! Creating, appending to and overwriting a table.

use std::{collections::HashSet, sync::Arc};

use arrow_array::RecordBatchReader;
use pennon_format::Schema;

use super::{FileSettings, FragmentWriter, Uncommitted, WriteMode, WriteOptions};
use crate::{
    Dataset, Error, ErrorKind, FileVersion, Result,
    blob::{Access, BlobSettings},
    commit::{Operation, Overwrite, commit},
    conform::categories::{self, Guard},
    dataset::root_of,
    manifest::{Fragment, Manifest, Root},
};

impl Dataset {
    /// Writes a stream as one new version, and returns that version. Memory does not grow with
    /// the stream. If anything fails, the table is as it was.
    pub fn write(
        uri: &str,
        mut data: impl RecordBatchReader,
        options: &WriteOptions,
    ) -> Result<Self> {
        let root = root_of(uri, &options.storage_options)?;
        let base = root.try_latest()?;
        let target = Target::new(&root, base.as_ref(), Some(&data.schema()), options)?;
        let access = Arc::new(Access::default());
        let manifest = target.write(&mut data, &access)?;
        Ok(Self::new(root, manifest)?.with_access(access))
    }

    /// Appends to this table, on top of whatever has been committed since this version, or
    /// overwrites it if that is the mode. The storage options are this dataset's.
    pub fn insert(&self, mut data: impl RecordBatchReader, options: &WriteOptions) -> Result<Self> {
        let mode = if options.mode == WriteMode::Create { WriteMode::Append } else { options.mode };
        let options = WriteOptions { mode, ..options.clone() };
        let target = Target::new(&self.root, Some(&self.manifest), Some(&data.schema()), &options)?;
        self.at(target.write(&mut data, &self.blobs)?)
    }
}

/// What a write will make of a table, settled before any file is written.
pub(super) struct Target<'a> {
    root: &'a Arc<Root>,
    base: Option<&'a Manifest>,
    options: &'a WriteOptions,
    pub schema: Schema,
    pub version: FileVersion,
}

impl<'a> Target<'a> {
    pub(super) fn new(
        root: &'a Arc<Root>,
        base: Option<&'a Manifest>,
        input: Option<&arrow_schema::Schema>,
        options: &'a WriteOptions,
    ) -> Result<Self> {
        if let Some(base) = base {
            check_existing(root, base, options)?;
        }
        let version = match (options.file_version, base) {
            (Some(version), _) => version,
            (None, Some(base)) => base.file_version()?,
            (None, None) => FileVersion::default(),
        };
        let schema = match (base, input) {
            (Some(base), _) if options.mode == WriteMode::Append => base.schema.clone(),
            (_, Some(input)) => new_schema(input, version, base)?,
            (_, None) => {
                return Err(Error::invalid("a schema is needed to create or overwrite a table"));
            }
        };
        Ok(Self { root, base, options, schema, version })
    }

    fn write(mut self, data: &mut dyn RecordBatchReader, access: &Access) -> Result<Manifest> {
        let (fragments, written) = self.write_fragments(data, access)?;
        written.settle(self.commit(fragments))
    }

    /// Whether the table keeps the schema that it has.
    pub(super) fn appends(&self) -> bool {
        self.base.is_some() && self.options.mode == WriteMode::Append
    }

    /// `access` is that of the dataset which the write will return.
    pub(super) fn write_fragments(
        &mut self,
        data: &mut dyn RecordBatchReader,
        access: &Access,
    ) -> Result<(Vec<Fragment>, Uncommitted)> {
        let given = data.schema();
        let mut batches = data.map(|batch| batch.map_err(Error::input)).peekable();
        if !self.appends() {
            categories::record_first(&mut self.schema, given.fields(), &mut batches)?;
        }
        let batches = Guard::new(&self.schema)?.over(batches);
        let settings = FileSettings {
            version: self.version,
            max_rows: self.options.max_rows_per_file,
            max_bytes: self.options.max_bytes_per_file,
            favour_size: self.options.favour_size,
            blobs: BlobSettings::new(self.options, self.base, access),
        };
        let mut schema = self.schema.clone();
        if self.version == FileVersion::V2_0 && !given.fields().is_empty() {
            // This version has no null struct, but a column that a file lacks reads as null.
            let names: HashSet<&String> = given.fields().iter().map(|field| field.name()).collect();
            let omitted = |name: &String| !names.contains(name);
            schema
                .fields
                .retain(|field| !(field.is_struct() && field.nullable && omitted(&field.name)));
        }
        FragmentWriter::new(&self.root.store, &schema, settings)?.write_all(
            &given,
            batches,
            self.options.progress.clone(),
        )
    }

    pub(super) fn commit(&self, fragments: Vec<Fragment>) -> Result<Manifest> {
        if self.base.is_some() || self.options.mode == WriteMode::Create {
            return commit(self.root, self.base, self.operation(self.base, fragments));
        }
        match commit(self.root, None, self.operation(None, fragments.clone())) {
            // Another writer created the table first, which these modes do not mind.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let base = self.root.latest()?;
                check_existing(self.root, &base, self.options)?;
                if self.options.mode == WriteMode::Append
                    && (base.schema.fields != self.schema.fields
                        || base.file_version()? != self.version)
                {
                    let uri = self.root.store.uri();
                    let message = format!(
                        "another writer just created {uri} with another schema; append again"
                    );
                    return Err(Error::new(ErrorKind::RetryableConflict, message));
                }
                commit(self.root, Some(&base), self.operation(Some(&base), fragments))
            }
            outcome => outcome,
        }
    }

    fn operation(&self, base: Option<&Manifest>, fragments: Vec<Fragment>) -> Operation {
        if base.is_some() && self.options.mode == WriteMode::Append {
            return Operation::Append { fragments };
        }
        Operation::Overwrite(self.overwrite(fragments))
    }

    pub(super) fn overwrite(&self, fragments: Vec<Fragment>) -> Overwrite {
        Overwrite {
            schema: self.schema.clone(),
            fragments,
            file_version: self.version,
            stable_row_ids: self.options.stable_row_ids,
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
    if let (WriteMode::Append, Some(asked)) = (options.mode, options.file_version)
        && let own = base.file_version()?
        && own != asked
    {
        return Err(Error::invalid(format!(
            "{uri} has file version {own}, which an append keeps; to get {asked}, overwrite it"
        )));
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
