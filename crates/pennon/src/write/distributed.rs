//! Fragments that many workers write, and one coordinator commits.

use std::collections::{BTreeMap, HashSet};

use arrow_array::RecordBatchReader;
use prost::Message;

use super::{WriteOptions, table::Target};
use crate::{
    Dataset, Error, ErrorKind, FileVersion, Result,
    dataset::root_of,
    manifest::{DATA, Fragment, Manifest, Root},
    pool::Pool,
};

/// A fragment whose files are written, but which is in no version yet.
#[derive(Debug, Clone)]
pub struct NewFragment(Written);

#[derive(Clone, Message)]
struct Written {
    #[prost(message, required, tag = "1")]
    fragment: Fragment,
    /// The [`shape`] of each top-level field that the files were written for.
    #[prost(fixed32, repeated, tag = "2")]
    shapes: Vec<u32>,
    /// By field id, the order that the worker found for each ordered dictionary of a new table.
    #[prost(btree_map = "int32, string", tag = "3")]
    categories: BTreeMap<i32, String>,
}

/// A digest of all that ties stored values to a field: ids, names and types.
fn shape(field: &pennon_format::Field) -> u32 {
    let text =
        field.walk().map(|f| format!("{} {:?} {} {};", f.id, f.name, f.logical_type, f.nullable));
    pennon_format::checksum(text.collect::<String>().as_bytes())
}

impl NewFragment {
    /// The number of rows in it.
    pub fn rows(&self) -> u64 {
        self.0.fragment.physical_rows
    }

    /// Its files and their size. It gets its id when it is committed.
    pub fn info(&self) -> crate::FragmentInfo {
        crate::FragmentInfo::of(&self.0.fragment)
    }

    /// A form in which to send it to the coordinator.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }

    /// Reads what [`NewFragment::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let is_whole =
            |written: &Written| !written.fragment.files.is_empty() && !written.shapes.is_empty();
        let written = Written::decode(bytes).ok().filter(is_whole);
        written
            .map(Self)
            .ok_or_else(|| Error::invalid("these bytes do not describe a new fragment"))
    }

    /// Columns may have been added since the fragment was written; none may have changed.
    fn check(
        &self,
        shapes: &HashSet<u32>,
        required: &HashSet<u32>,
        version: FileVersion,
    ) -> Result<()> {
        let Written { fragment, shapes: own, .. } = &self.0;
        for file in &fragment.files {
            let fits = own.iter().all(|shape| shapes.contains(shape))
                && required.is_subset(&own.iter().copied().collect());
            if !fits || file.version()? != version {
                let message = format!(
                    "{} was written for another schema or file version than is being committed; \
                     give the workers and the coordinator the same schema and options",
                    file.path
                );
                return Err(Error::new(ErrorKind::SchemaMismatch, message));
            }
        }
        Ok(())
    }
}

impl Dataset {
    /// A worker's half of a write: data files, and no commit. The table need not exist yet.
    pub fn write_fragments(
        uri: &str,
        mut data: impl RecordBatchReader,
        options: &WriteOptions,
    ) -> Result<Vec<NewFragment>> {
        let root = root_of(uri, &options.storage_options)?;
        let base = root.try_latest()?;
        let mut target = Target::new(&root, base.as_ref(), Some(&data.schema()), options)?;
        let (fragments, written) = target.write_fragments(&mut data, &Default::default())?;
        // The coordinator may be on another machine, and cannot sync this one's directory.
        if !fragments.is_empty() {
            root.store.sync_dir(DATA)?;
        }
        written.keep();
        let shapes: Vec<_> = target.schema.fields.iter().map(shape).collect();
        let ordered = target.schema.walk().filter(|_| !target.appends());
        let categories: BTreeMap<_, _> =
            ordered.filter_map(|field| Some((field.id, field.categories()?.to_owned()))).collect();
        let new = |fragment| {
            NewFragment(Written {
                fragment,
                shapes: shapes.clone(),
                categories: categories.clone(),
            })
        };
        Ok(fragments.into_iter().map(new).collect())
    }

    /// The coordinator's half: one version that holds all `fragments`, in that order.
    ///
    /// Give it the workers' options. `schema` is needed unless appending to a table that exists.
    /// `read_version` is the version that the job began from, for finding conflicts; by default
    /// the latest. After an error the fragments' files are still there.
    pub fn commit_fragments(
        uri: &str,
        fragments: Vec<NewFragment>,
        schema: Option<&arrow_schema::Schema>,
        read_version: Option<u64>,
        options: &WriteOptions,
    ) -> Result<Self> {
        let root = root_of(uri, &options.storage_options)?;
        let base = read_version
            .map_or_else(|| root.try_latest(), |version| root.load(version).map(Some))?;
        let mut target = Target::new(&root, base.as_ref(), schema, options)?;
        let fields = &target.schema.fields;
        let shapes = fields.iter().map(shape).collect();
        let required: HashSet<_> =
            fields.iter().filter(|field| !field.nullable).map(shape).collect();
        fragments
            .iter()
            .try_for_each(|fragment| fragment.check(&shapes, &required, target.version))?;
        if !target.appends() {
            adopt_categories(&mut target.schema, &fragments)?;
        }
        let fragments: Vec<_> = fragments.into_iter().map(|new| new.0.fragment).collect();
        check_files(&root, &fragments)?;
        let manifest = target.commit(fragments)?;
        Self::new(root, manifest)
    }

    /// Removes the files of fragments that will never be committed. Those that the latest
    /// version holds are left alone. After a commit whose outcome is unknown, do not call this:
    /// leave the files to cleanup.
    pub fn discard_fragments(
        uri: &str,
        fragments: &[NewFragment],
        options: &WriteOptions,
    ) -> Result<()> {
        let root = root_of(uri, &options.storage_options)?;
        let latest = root.try_latest()?.unwrap_or_default();
        let committed: HashSet<_> = latest.data_files().map(|file| &file.path).collect();
        for file in fragments.iter().flat_map(|new| &new.0.fragment.files) {
            if !committed.contains(&file.path) {
                let (store, path) = root.resolve(&latest, None, DATA, &file.path)?;
                store.delete(&path)?;
                // Blobs that lie outside the file are in a folder of its name.
                path.strip_suffix(".lance")
                    .filter(|stem| !stem.ends_with('/'))
                    .map_or(Ok(()), |stem| store.delete_dir(stem))?;
            }
        }
        Ok(())
    }
}

fn adopt_categories(schema: &mut pennon_format::Schema, fragments: &[NewFragment]) -> Result<()> {
    for (&id, order) in fragments.iter().flat_map(|new| &new.0.categories) {
        let Some(field) = schema.field_by_id_mut(id) else { continue };
        if field.categories().is_some_and(|known| known != order) {
            let message = format!(
                "the workers wrote {:?} with different ordered categories; give them all the same",
                field.name
            );
            return Err(Error::new(ErrorKind::SchemaMismatch, message));
        }
        field.metadata.insert(pennon_format::schema::CATEGORIES.into(), order.clone().into());
    }
    Ok(())
}

/// Each new file must be there whole.
fn check_files(root: &Root, fragments: &[Fragment]) -> Result<()> {
    let without_bases = Manifest::default();
    let check = |file| {
        let (store, path) = root.data_file(&without_bases, file)?;
        match store.head(&path)?.size {
            size if size == file.size => Ok(()),
            _ => Err(Error::corrupt("it is not of the size written").within(store.locate(&path))),
        }
    };
    Pool::Waiting.map(fragments.iter().flat_map(|fragment| &fragment.files), check).map(drop)
}
