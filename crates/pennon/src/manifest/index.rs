//! What a manifest says of its indices, and of the fragments and fields that they are of.

use std::collections::{BTreeSet, HashSet};

use pennon_format::Field;
use prost::bytes::Bytes;
use roaring::RoaringBitmap;

use super::{Fragment, Manifest, lossless::lossless};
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

impl IndexId {
    pub(crate) fn of(uuid: uuid::Uuid) -> Self {
        Self { uuid: uuid.as_bytes().to_vec().into(), ..Self::default() }
    }
}

impl Index {
    /// The name of the entry that says where compactions have moved rows.
    pub(crate) const REUSE: &str = "__lance_frag_reuse";

    pub(crate) fn is_system(&self) -> bool {
        SYSTEM.iter().any(|(name, _)| self.name == *name)
    }

    /// `BTree` for `/lance.table.BTreeIndexDetails`. Releases of Lance differ in the package.
    pub(crate) fn type_name_of(type_url: &str) -> &str {
        let name = type_url.rsplit(['.', '/']).next().unwrap_or_default();
        let split = name.split_at_checked(name.len().saturating_sub("IndexDetails".len()));
        split.filter(|(_, end)| end.eq_ignore_ascii_case("IndexDetails")).map_or(name, |it| it.0)
    }

    /// Empty for the oldest indices. Case does not matter.
    pub(crate) fn type_name(&self) -> &str {
        self.details.as_ref().map_or("", |details| Self::type_name_of(&details.type_url))
    }

    /// That name as pylance shows it, which for vectors tells how they are stored.
    pub(crate) fn shown_type(&self) -> String {
        let details = self.details.as_ref().map_or(&[][..], |details| &details.value);
        let has = |field| super::parts(details).any(|(own, _)| own == field);
        let codes = [(4, "PQ"), (5, "SQ"), (6, "RQ"), (8, "FLAT")].into_iter().find(|it| has(it.0));
        match (self.type_name(), codes) {
            ("Vector", Some((_, codes))) if has(3) => format!("IVF_HNSW_{codes}"),
            ("Vector", Some((_, codes))) => format!("IVF_{codes}"),
            ("", _) => "Unknown".into(),
            (name, _) => name.into(),
        }
    }

    /// Whether, in a table with stable row ids, it holds those and not addresses, if that is known.
    pub(crate) fn holds_row_ids(&self) -> Option<bool> {
        let version = self.index_version.unwrap_or(0);
        Some(match self.type_name().to_ascii_lowercase().as_str() {
            "btree" | "bitmap" | "ngram" => version < 1,
            "labellist" => version < 2,
            "zonemap" | "bloomfilter" => false,
            "inverted" | "vector" => true,
            _ => return None,
        })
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
    (Index::REUSE, "a compaction whose index remapping was deferred"),
    ("__lance_mem_wal", "a write-ahead log"),
];

impl Manifest {
    /// Where those of the fragments with these ids that it has stand, ascending.
    pub(crate) fn positions_of(&self, ids: impl IntoIterator<Item = u32>) -> Vec<usize> {
        let mut positions: Vec<_> =
            ids.into_iter().filter_map(|id| self.position(id.into())).collect();
        positions.sort_unstable();
        positions
    }

    pub(crate) fn fragments_among(&self, ids: &RoaringBitmap) -> impl Iterator<Item = &Fragment> {
        ids.iter().filter_map(|id| self.fragment(id.into()))
    }

    /// The physical rows of those fragments.
    pub(crate) fn rows_in(&self, ids: &RoaringBitmap) -> u64 {
        self.fragments_among(ids).map(|fragment| fragment.physical_rows).sum()
    }

    pub(crate) fn live_rows_in(&self, ids: &RoaringBitmap) -> u64 {
        self.fragments_among(ids).map(Fragment::live_rows).sum()
    }

    /// Whether the numbers in `index` are stable row ids, and so outlast a move of their rows.
    pub(crate) fn holds_stable_ids(&self, index: &Index) -> bool {
        self.has_stable_row_ids() && index.holds_row_ids() == Some(true)
    }

    /// The fields that lead to the one with this id, and that one.
    pub(crate) fn field_chain(&self, id: i32) -> Option<Vec<&Field>> {
        let (mut chain, mut family) = (Vec::new(), &self.schema.fields);
        while chain.last().is_none_or(|last: &&Field| last.id != id) {
            let field = family.iter().find(|field| field.walk().any(|below| below.id == id))?;
            chain.push(field);
            family = &field.children;
        }
        Some(chain)
    }

    /// The fields whose values an index depends on: its own, those within, and those around.
    pub(crate) fn dependencies(&self, index: &Index) -> HashSet<i32> {
        let own = index.fields.iter().chain(&index.covering_fields);
        let chains = own.filter_map(|id| self.field_chain(*id));
        let with_inner = |chain: Vec<&'_ Field>| {
            let within = chain[chain.len() - 1].walk();
            within.chain(chain).map(|field| field.id).collect::<Vec<_>>()
        };
        chains.flat_map(with_inner).collect()
    }

    /// Those of the fragments that `index`, which was built from `old`, covers, and in which this
    /// version has the same values at the same offsets.
    pub(crate) fn still_covered(&self, index: &Index, old: &Self) -> Result<RoaringBitmap> {
        let fields = old.dependencies(index);
        let stored = |of: &Self, id: u32| {
            let fragment = of.fragment(id.into())?;
            let held = fragment.files.iter().flat_map(|file| {
                let own = file.fields.iter().filter(|id| fields.contains(id));
                own.map(|id| (*id, file.path.clone()))
            });
            Some((fragment.physical_rows, held.collect::<BTreeSet<_>>()))
        };
        let is_same = |id: &u32| stored(self, *id).is_some_and(|now| Some(now) == stored(old, *id));
        Ok(index.coverage()?.unwrap_or_default().iter().filter(is_same).collect())
    }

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
