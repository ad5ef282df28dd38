//! Fragments that many workers write, and one coordinator commits.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use arrow_array::RecordBatchReader;
use pennon_format::FileVersion;
use prost::Message;

use super::{WriteOptions, insert::Target};
use crate::{
    Error, ErrorKind, Result,
    commit::Pending,
    file::Uncommitted,
    manifest::{DATA, Fragment, FragmentInfo, Manifest, Root},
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
    pub fn info(&self) -> FragmentInfo {
        FragmentInfo::of(&self.0.fragment)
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

pub(crate) fn write(
    uri: &str,
    mut data: impl RecordBatchReader,
    options: &WriteOptions,
) -> Result<Vec<NewFragment>> {
    let table = options.table(uri)?;
    let root = table.root.clone();
    let base = root.try_latest()?;
    let mut target = Target::new(table, base.map(Arc::new), Some(&data.schema()), options.clone())?;
    let (fragments, written) = target.write_fragments(&mut data)?;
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
        NewFragment(Written { fragment, shapes: shapes.clone(), categories: categories.clone() })
    };
    Ok(fragments.into_iter().map(new).collect())
}

pub(crate) fn gather(
    uri: &str,
    fragments: Vec<NewFragment>,
    schema: Option<&arrow_schema::Schema>,
    read_version: Option<u64>,
    options: &WriteOptions,
) -> Result<Pending> {
    let table = options.table(uri)?;
    let root = table.root.clone();
    let base =
        read_version.map_or_else(|| root.try_latest(), |version| root.load(version).map(Some))?;
    let mut target = Target::new(table, base.map(Arc::new), schema, options.clone())?;
    let fields = &target.schema.fields;
    let shapes = fields.iter().map(shape).collect();
    let required: HashSet<_> = fields.iter().filter(|field| !field.nullable).map(shape).collect();
    fragments.iter().try_for_each(|fragment| fragment.check(&shapes, &required, target.version))?;
    if !target.appends() {
        adopt_categories(&mut target.schema, &fragments)?;
    }
    let fragments: Vec<_> = fragments.into_iter().map(|new| new.0.fragment).collect();
    check_files(&root, &fragments)?;
    Ok(target.pending(fragments, Uncommitted::default()))
}

pub(crate) fn discard(uri: &str, fragments: &[NewFragment], options: &WriteOptions) -> Result<()> {
    let root = options.table(uri)?.root;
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
