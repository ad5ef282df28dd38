//! What the build of every kind of segment shares: reading the rows, and writing the files.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt64Array, cast::AsArray, new_empty_array};
use arrow_schema::DataType;
use arrow_select::concat::concat_batches;
use pennon_format::{Schema, WriterOptions};
use prost::Message;
use roaring::RoaringBitmap;

use super::{IndexKind, Parameters, TextOptions, VectorPlan, inverted, vector};
use crate::{
    Error, Result,
    file::{LanceFileWriter, Uncommitted},
    manifest::{INDICES, Index, IndexDetails, IndexFile, IndexId},
    pool,
    read::{BatchBounds, Projection, ScanRequest, Stop},
    rows::address,
    snapshot::Snapshot,
};

/// How far the build of a segment has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexProgress {
    pub stage: IndexStage,
    /// A stage is first reported with none of its rows done, and last with all.
    pub rows_done: u64,
    pub rows: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexStage {
    /// The table's rows are read.
    Reading,
    /// The rows of a B-tree or a vector index are written in order.
    Writing,
}

/// All that a build needs to know but its rows.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub kind: IndexKind,
    pub name: String,
    pub field: i32,
    pub parameters: Parameters,
    /// For the kinds of vectors.
    pub vector: Option<VectorPlan>,
    /// For an index of text.
    pub text: Option<TextOptions>,
    pub memory: Option<usize>,
    pub progress: Option<Arc<dyn Fn(IndexProgress) + Send + Sync>>,
}

impl Recipe {
    /// The bytes that are sorted, or gathered into a partition of text, at once. With no more than a
    /// GiB, no batch made of them overflows Arrow's offsets.
    pub(super) fn memory_bytes(&self) -> usize {
        self.memory.unwrap_or(256 << 20).min(1 << 30)
    }
}

/// Builds a segment that covers `fragments`, and gives its entry for a manifest. But with no vector to
/// train on, it has no files and covers nothing.
pub(crate) fn new_segment(
    snapshot: &Snapshot,
    recipe: &Recipe,
    fragments: &RoaringBitmap,
) -> Result<(Index, Uncommitted)> {
    segment(snapshot, recipe, fragments, fragments)
}

/// A segment of no rows for others to follow, with what there is to learn from those of `sampled`.
pub(crate) fn new_pattern(
    snapshot: &Snapshot,
    recipe: &Recipe,
    sampled: &RoaringBitmap,
) -> Result<(Index, Uncommitted)> {
    segment(snapshot, recipe, &RoaringBitmap::new(), sampled)
}

fn segment(
    snapshot: &Snapshot,
    recipe: &Recipe,
    fragments: &RoaringBitmap,
    sampled: &RoaringBitmap,
) -> Result<(Index, Uncommitted)> {
    let (manifest, store) = (&snapshot.manifest, &snapshot.root.store);
    let (uuid, mut written) = (uuid::Uuid::new_v4(), Uncommitted::default());
    let mut index = Index {
        id: Some(IndexId::of(uuid)),
        fields: vec![recipe.field],
        name: recipe.name.clone(),
        dataset_version: manifest.version,
        ..Default::default()
    };
    let data_type = super::segment::Reach { snapshot, index: &index }.data_type()?;
    let build = Build {
        snapshot,
        recipe,
        fragments,
        sampled,
        data_type,
        folder: format!("{INDICES}/{uuid}"),
    };
    written.add_folder(store, build.folder.clone());
    let (type_url, mut version) = recipe.kind.written(manifest);
    let mut details = IndexDetails { type_url: type_url.into(), ..Default::default() };
    index.files = match (&recipe.vector, &recipe.text) {
        (Some(plan), _) => {
            let (files, own, own_version) = vector::build(&build, plan)?;
            (details.value, version) = (own.encode_to_vec().into(), own_version);
            files
        }
        (_, Some(options)) => {
            let own = inverted::Details::new(options);
            (details.value, version) =
                (own.encode_to_vec().into(), own.posting_format_version() as i32);
            inverted::build(&build, options)?
        }
        _ => recipe.kind.build(&build)?,
    };
    index.set_coverage(&RoaringBitmap::new());
    if !index.files.is_empty() {
        store.sync_dir(&build.folder)?;
        index.set_coverage(fragments);
    }
    (index.details, index.index_version) = (Some(details), Some(version));
    index.created_at = Some(chrono::Utc::now().timestamp_millis() as u64);
    Ok((index, written))
}

/// One segment while it is being built.
pub(super) struct Build<'a> {
    pub snapshot: &'a Snapshot,
    pub recipe: &'a Recipe,
    pub fragments: &'a RoaringBitmap,
    /// Those that it is trained on.
    pub sampled: &'a RoaringBitmap,
    /// Of the indexed field.
    pub data_type: DataType,
    folder: String,
}

/// Values of the indexed field, and the addresses of their rows.
pub(super) type Indexed = (ArrayRef, UInt64Array);

/// The columns that say where a zone is, in physical rows.
pub(super) const ZONE_PLACE: [&str; 3] = ["fragment_id", "zone_start", "zone_length"];

/// A column of a file: its name, its values, and whether they may be null.
pub(super) type NewColumn = (&'static str, ArrayRef, bool);

/// A file of the segment that is being written.
pub(super) struct NewFile {
    name: String,
    pub writer: LanceFileWriter,
}

impl NewFile {
    pub(super) fn finish(self) -> Result<IndexFile> {
        let size = self.writer.close()?.finish()?;
        Ok(IndexFile { path: self.name, size, ..Default::default() })
    }
}

impl Build<'_> {
    pub(super) fn create(
        &self,
        name: &str,
        columns: &arrow_schema::Schema,
        keys: &[(&str, String)],
    ) -> Result<NewFile> {
        let version = self.snapshot.manifest.file_version()?;
        // A file of an index may have names that a table may not, such as `_rowid`.
        let numbered = columns.fields().iter().enumerate();
        let numbered = numbered.map(|(at, field)| field.as_ref().clone().with_name(at.to_string()));
        let mut schema =
            Schema::from_arrow(&arrow_schema::Schema::new(Vec::from_iter(numbered)), version)?;
        schema
            .fields
            .iter_mut()
            .zip(columns.fields())
            .for_each(|(own, it)| own.name = it.name().clone());
        schema
            .metadata
            .extend(keys.iter().map(|(key, value)| ((*key).into(), value.clone().into())));
        let (path, options) =
            (format!("{}/{name}", self.folder), WriterOptions { version, favour_size: false });
        let writer = LanceFileWriter::new(&self.snapshot.root.store, &path, &schema, options)?;
        Ok(NewFile { name: name.into(), writer })
    }

    /// Reports the start of a stage, and gives what reports each number of rows more.
    pub(super) fn stage(&self, stage: IndexStage, rows: u64) -> impl FnMut(usize) + use<> {
        let (progress, mut rows_done) = (self.recipe.progress.clone(), 0);
        let mut advance = move |more: usize| {
            rows_done += more as u64;
            progress.iter().for_each(|report| report(IndexProgress { stage, rows_done, rows }));
        };
        advance(0);
        advance
    }

    pub(super) fn live_rows(&self) -> u64 {
        self.snapshot.manifest.live_rows_in(self.fragments)
    }

    /// The live rows, in the table's order.
    pub(super) fn rows(&self) -> Result<impl Iterator<Item = Result<Indexed>> + use<>> {
        self.scan(false, BatchBounds::default())
    }

    fn column(&self) -> Result<Projection> {
        let path = self.snapshot.manifest.schema.path_of(self.recipe.field);
        let path = path.ok_or_else(|| Error::invalid("the indexed field is not in the table"))?;
        // Text may lie within lists.
        Ok(if self.recipe.text.is_some() { Projection::fields } else { Projection::columns }([
            path,
        ]))
    }

    /// The indexed field, and the ids of rows, which indices of vectors and text hold even where they
    /// are stable.
    pub(super) fn column_and_ids(&self) -> Result<Projection> {
        Ok(self.column()?.with_row_id())
    }

    /// Those of the live rows, in batches of about so many bytes.
    pub(super) fn with_ids(
        &self,
        bytes: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        self.batches(self.column_and_ids()?, false, BatchBounds { rows: None, bytes: Some(bytes) })
    }

    fn batches(
        &self,
        projection: Projection,
        with_deleted: bool,
        bounds: BatchBounds,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let Self { snapshot, fragments, .. } = *self;
        let manifest = &snapshot.manifest;
        let stops = manifest.positions_of(fragments).into_iter();
        let stops: Vec<_> = stops.map(|position| Stop::whole(snapshot, position)).collect();
        let request = ScanRequest::of(snapshot, &projection, stops)?;
        let rows = if with_deleted { manifest.rows_in(fragments) } else { self.live_rows() };
        let mut advance = self.stage(IndexStage::Reading, rows);
        let batches = ScanRequest { with_deleted, bounds, ..request }.start();
        Ok(batches.inspect(move |batch| batch.iter().for_each(|batch| advance(batch.num_rows()))))
    }

    fn scan(
        &self,
        with_deleted: bool,
        bounds: BatchBounds,
    ) -> Result<impl Iterator<Item = Result<Indexed>> + use<>> {
        let (projection, data_type) = (self.column()?.with_row_address(), self.data_type.clone());
        Ok(self.batches(projection, with_deleted, bounds)?.map(move |batch| {
            let batch = batch?;
            // A fixed-size list may be stored as a plain one.
            Ok((
                arrow_cast::cast(batch.column(0), &data_type)?,
                batch.column(1).as_primitive().clone(),
            ))
        }))
    }

    /// Writes a file with a row for each zone of at most `rows` physical rows. `describe` is given
    /// a zone's values and the columns of its place, and gives its row. Deleted rows count: they
    /// only make a zone match more.
    pub(super) fn write_zones(
        &self,
        name: &'static str,
        keys: &[(&str, String)],
        rows: u64,
        describe: impl Fn(&ArrayRef, [NewColumn; 3]) -> Result<Vec<NewColumn>> + Clone + Send + 'static,
    ) -> Result<Vec<IndexFile>> {
        let zone = move |values: &ArrayRef, first: u64| {
            let (fragment, start) =
                (address::fragment(first).into(), address::offset(first).into());
            let numbers = [fragment, start, values.len() as u64];
            let column = |at: usize| -> NewColumn {
                (ZONE_PLACE[at], Arc::new(UInt64Array::from(vec![numbers[at]])), false)
            };
            let columns = describe(values, std::array::from_fn(column))?;
            Ok::<_, Error>(RecordBatch::try_from_iter_with_nullable(columns)?)
        };
        let layout = zone(&new_empty_array(&self.data_type), 0)?.schema();
        let mut file = self.create(name, &layout, keys)?;
        let zones = move |(values, addresses): Indexed| {
            let number =
                |at: &u64| (address::fragment(*at), u64::from(address::offset(*at)) / rows);
            let (mut zones, mut done) = (Vec::new(), 0);
            for own in addresses.values().chunk_by(|a, b| number(a) == number(b)) {
                zones.push(zone(&values.slice(done, own.len()), own[0])?);
                done += own.len();
            }
            Ok(concat_batches(&layout, &zones)?)
        };
        let bounds =
            BatchBounds { rows: Some(8192u64.next_multiple_of(rows) as usize), bytes: None };
        pool::stream(self.scan(true, bounds)?, zones).try_for_each(|it| file.writer.push(&it?))?;
        Ok(vec![file.finish()?])
    }
}
