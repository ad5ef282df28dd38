//! What callers are told of a table's indices.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Catalogue, IndexKind, Listed, TextOptions, inverted::Details};
use crate::{
    Error, ErrorKind, Result,
    manifest::{Index, IndexDetails, IndexFile, IndexId},
    snapshot::Snapshot,
};

/// One index of a version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IndexInfo {
    pub name: String,
    /// As pylance names it: `BTree`, `LabelList`, `Inverted`, `IVF_PQ`.
    pub type_name: String,
    /// Why Pennon does without it, if the manifest shows that it must.
    pub unusable: Option<String>,
    /// The paths of the indexed fields.
    pub columns: Vec<String>,
    /// The live rows that it covers, and those that it does not, which are scanned.
    pub indexed_rows: u64,
    pub unindexed_rows: u64,
    /// The size of its files, as far as the manifest records it.
    pub bytes: u64,
    /// The options of an index of text, as far as the manifest records them: without its own stop words.
    pub text: Option<TextOptions>,
    pub segments: Vec<IndexSegment>,
}

/// A part of an index, which covers some fragments. Serde carries one from a worker to its driver.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IndexSegment {
    /// The name of its folder in `_indices`.
    pub uuid: String,
    pub name: String,
    pub field_ids: Vec<i32>,
    /// The fields whose values it carries besides.
    pub covering_field_ids: Vec<i32>,
    /// The version of the table that it was built from.
    pub table_version: u64,
    /// Some may have left the table since.
    pub fragment_ids: Vec<u32>,
    /// The protobuf type of its `details`, which says of what kind it is.
    pub type_url: String,
    pub details: Vec<u8>,
    /// The version of that kind's format.
    pub format_version: i32,
    /// Milliseconds since 1970.
    pub created_at: Option<u64>,
    /// Which other place holds its files, as in a shallow clone.
    pub base_id: Option<u32>,
    /// The name and size of each.
    pub files: Vec<(String, u64)>,
}

impl IndexSegment {
    pub(crate) fn of(index: &Index, fragments: &roaring::RoaringBitmap) -> Result<Self> {
        let details = index.details.clone().unwrap_or_default();
        Ok(Self {
            uuid: index.uuid()?.to_string(),
            name: index.name.clone(),
            field_ids: index.fields.clone(),
            covering_field_ids: index.covering_fields.clone(),
            table_version: index.dataset_version,
            fragment_ids: fragments.iter().collect(),
            type_url: details.type_url,
            details: details.value.into(),
            format_version: index.index_version.unwrap_or(0),
            created_at: index.created_at,
            base_id: index.base_id,
            files: index.files.iter().map(|file| (file.path.clone(), file.size)).collect(),
        })
    }

    /// Its entry for a manifest.
    pub(crate) fn entry(&self) -> Result<Index> {
        let uuid = self
            .uuid
            .parse()
            .map_err(|_| Error::invalid(format!("{:?} is not the UUID of a segment", self.uuid)))?;
        let file = |(path, size): &(String, u64)| IndexFile {
            path: path.clone(),
            size: *size,
            ..Default::default()
        };
        let (type_url, value) = (self.type_url.clone(), self.details.clone().into());
        let mut index = Index {
            id: Some(IndexId::of(uuid)),
            fields: self.field_ids.clone(),
            name: self.name.clone(),
            dataset_version: self.table_version,
            details: Some(IndexDetails { type_url, value, ..Default::default() }),
            index_version: Some(self.format_version),
            created_at: self.created_at,
            base_id: self.base_id,
            files: self.files.iter().map(file).collect(),
            covering_fields: self.covering_field_ids.clone(),
            ..Default::default()
        };
        index.set_coverage(&self.fragment_ids.iter().collect());
        Ok(index)
    }
}

fn info(snapshot: &Snapshot, segments: &[&Listed]) -> Result<IndexInfo> {
    let (manifest, first) = (&snapshot.manifest, &segments[0].index);
    snapshot.check_counted()?;
    let indexed_rows = manifest.live_rows_in(&Listed::covered(segments));
    let sizes = segments.iter().flat_map(|segment| &segment.index.files).map(|file| file.size);
    let described = segments.iter().map(|it| IndexSegment::of(&it.index, &it.named));
    Ok(IndexInfo {
        name: first.name.clone(),
        type_name: first.shown_type(),
        unusable: segments.iter().find_map(|segment| segment.kind.clone().err()),
        columns: first.fields.iter().filter_map(|id| manifest.schema.path_of(*id)).collect(),
        indexed_rows,
        unindexed_rows: manifest.live_rows() - indexed_rows,
        bytes: sizes.fold(0, u64::saturating_add),
        text: (segments[0].kind == Ok(IndexKind::Inverted))
            .then(|| Details::options_of(first))
            .transpose()?
            .flatten(),
        segments: described.collect::<Result<_>>()?,
    })
}

/// It reads no file of an index.
pub(crate) fn describe(snapshot: &Snapshot) -> Result<Vec<IndexInfo>> {
    Catalogue::of(snapshot)?.indices().iter().map(|segments| info(snapshot, segments)).collect()
}

/// JSON with pylance's keys.
pub(crate) fn statistics(snapshot: &Snapshot, name: &str) -> Result<String> {
    let catalogue = Catalogue::of(snapshot)?;
    let segments = catalogue.named(name)?;
    let of_segment = |segment: &&Listed| match segment.load(snapshot) {
        Ok(loaded) => loaded.statistics(),
        // One that covers nothing may have no files.
        Err(error) if error.kind() == ErrorKind::Unsupported || segment.fragments.is_empty() => {
            Ok(json!({}))
        }
        Err(error) => Err(segment.blame(error)),
    };
    let each = segments.iter().map(of_segment).collect::<Result<Vec<_>>>()?;
    let (info, covered) = (info(snapshot, &segments)?, Listed::covered(&segments).len());
    let rows = segments.iter().map(|segment| snapshot.manifest.live_rows_in(&segment.fragments));
    let statistics = json!({
        "index_type": info.type_name,
        "name": name,
        "num_indices": segments.len(),
        "num_segments": segments.len(),
        "indices": each,
        "segments": each,
        "num_indexed_fragments": covered,
        "num_indexed_rows": info.indexed_rows,
        "num_unindexed_fragments": catalogue.fragments.len() - covered,
        "num_unindexed_rows": info.unindexed_rows,
        "num_indexed_rows_per_delta": rows.collect::<Vec<_>>(),
        "updated_at_timestamp_ms": segments.iter().filter_map(|it| it.index.created_at).max(),
    });
    Ok(statistics.to_string())
}
