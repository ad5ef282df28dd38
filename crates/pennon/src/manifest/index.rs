//! What a manifest says of its indices.

use prost::bytes::Bytes;
use roaring::RoaringBitmap;

use super::{Manifest, lossless::lossless};
use crate::{Error, Result};

lossless! {
    /// One segment of an index. The segments of an index share its name.
    pub(crate) struct Index {
        1 => pub id: Option<IndexId>,
        2 => pub fields: Vec<i32>,
        3 => pub name: String,
        4 => pub dataset_version: u64,
        5 => pub fragment_bitmap: Bytes,
        6 => pub details: Option<IndexDetails>,
        7 => pub index_version: Option<i32>,
        /// Milliseconds since the epoch.
        8 => pub created_at: Option<u64>,
        9 => pub base_id: Option<u32>,
        10 => pub files: Vec<IndexFile>,
        11 => pub covering_fields: Vec<i32>,
    }
}

lossless! {
    pub(crate) struct IndexId {
        1 => pub uuid: Bytes,
    }
}

lossless! {
    /// A `google.protobuf.Any`, whose type says what kind of index this is.
    pub(crate) struct IndexDetails {
        1 => pub type_url: String,
        2 => pub value: Bytes,
    }
}

lossless! {
    pub(crate) struct IndexFile {
        1 => pub path: String,
        2 => pub size: u64,
    }
}

impl Index {
    /// The `type_url` of a zone map's details.
    pub(crate) const ZONE_MAP: &str = "/lance.table.ZoneMapIndexDetails";

    pub(crate) fn is_zone_map(&self) -> bool {
        self.details.as_ref().is_some_and(|of| of.type_url.eq_ignore_ascii_case(Self::ZONE_MAP))
    }

    /// Names the segment's folder in `_indices`.
    pub(crate) fn uuid(&self) -> Result<uuid::Uuid> {
        let bytes = self.id.as_ref().map_or(&[][..], |id| &id.uuid);
        uuid::Uuid::from_slice(bytes)
            .map_err(|_| Error::corrupt(format!("index {:?} has no valid id", self.name)))
    }

    /// The fragments that the segment answers for. The oldest indices do not say.
    pub(crate) fn coverage(&self) -> Result<Option<RoaringBitmap>> {
        if self.fragment_bitmap.is_empty() {
            return Ok(None);
        }
        RoaringBitmap::deserialize_from(&self.fragment_bitmap[..]).map(Some).map_err(|error| {
            Error::corrupt(format!("the fragments of index {:?}: {error}", self.name))
        })
    }

    pub(crate) fn set_coverage(&mut self, fragments: &RoaringBitmap) {
        self.fragment_bitmap = super::deletions::bitmap_bytes(fragments).into();
    }
}

/// Entries that are not indices, but state with rules of its own.
const SYSTEM: [(&str, &str); 2] = [
    ("__lance_frag_reuse", "a compaction whose index remapping was deferred"),
    ("__lance_mem_wal", "a write-ahead log"),
];

impl Manifest {
    /// Refuses a table whose fragments cannot be compacted, nor its indexed columns rewritten,
    /// without making its indices wrong. Call it before writing files.
    pub(crate) fn check_rewritable(&self) -> Result<()> {
        match SYSTEM.iter().find(|(name, _)| self.indices.iter().any(|index| index.name == *name)) {
            Some((name, what)) => Err(Error::unsupported(format!(
                "the table has {what} ({name}), which Pennon cannot keep correct through this \
                 change; make it with pylance"
            ))),
            None => Ok(()),
        }
    }
}
