//! The changes that can be committed, as the code that prepares them describes them.

use std::collections::BTreeMap;

use pennon_format::Schema;
use roaring::RoaringBitmap;

use crate::FileVersion;
use crate::manifest::{DataFile, Fragment, Index};

/// Row offsets by fragment id.
pub(crate) type Offsets = BTreeMap<u64, RoaringBitmap>;

/// One change to a table. Its data files are written and synced; the commit numbers new
/// fragments, writes deletion files, and keeps row ids, row versions and indices right.
#[derive(Debug, Clone)]
pub(crate) enum Operation {
    Append {
        fragments: Vec<Fragment>,
    },
    Overwrite(Overwrite),
    /// `rows` are only those newly deleted.
    Delete {
        rows: Offsets,
        predicate: String,
    },
    Update(Update),
    /// Adds or retypes columns. Files are given by fragment id, and may be none.
    /// `preserves_nullability` says that rows written under the old schema fit the new one.
    Merge {
        schema: Schema,
        files: BTreeMap<u64, DataFile>,
        preserves_nullability: bool,
    },
    /// Drops or renames columns, or changes whether they may be null.
    Project {
        schema: Schema,
        preserves_nullability: bool,
    },
    /// Compaction. Rows keep their order unless an index covers a fragment that would move.
    Rewrite {
        groups: Vec<RewriteGroup>,
    },
    /// Adds an index, in place of any of the same name.
    CreateIndex {
        index: Index,
    },
    Restore {
        version: u64,
    },
    UpdateConfig(ConfigUpdate),
}

/// Creates a table, or replaces its schema and rows.
#[derive(Debug, Clone, Default)]
pub(crate) struct Overwrite {
    pub schema: Schema,
    pub fragments: Vec<Fragment>,
    pub file_version: FileVersion,
    /// Only a new table can turn these on.
    pub stable_row_ids: bool,
    /// Fails as a retryable conflict if any other writer has committed meanwhile.
    pub exclusive: bool,
    /// Replaces the table's metadata in the same version.
    pub table_metadata: Option<BTreeMap<String, String>>,
}

/// Changes rows, either by moving them to new fragments or by replacing columns in place.
#[derive(Debug, Clone, Default)]
pub(crate) struct Update {
    /// The rows newly deleted, moved ones included.
    pub deleted: Offsets,
    pub new_fragments: Vec<Fragment>,
    /// How many rows those must hold: ones of `deleted` that have moved, and ones that are new.
    pub moved: u64,
    pub inserted: u64,
    /// For each row of `new_fragments`, the address it moved from; rows past the end are
    /// inserted. Only tables with stable row ids need it.
    pub origins: Vec<u64>,
    /// By fragment id, a file with new values of some columns, for every physical row.
    pub columns: BTreeMap<u64, DataFile>,
    /// The rows whose values `columns` changes.
    pub changed: Offsets,
    /// The key's field ids, if rows are inserted because no row had their key. Such a change
    /// is redone after another that may have added the same keys.
    pub key_fields: Vec<i32>,
}

/// Fragments that hold exactly the live rows of some others, in the same order.
#[derive(Debug, Clone)]
pub(crate) struct RewriteGroup {
    /// Fragment ids, ascending.
    pub old: Vec<u64>,
    pub new: Vec<Fragment>,
}

/// Changes to the maps of text that a table carries.
#[derive(Debug, Clone, Default)]
pub(crate) struct ConfigUpdate {
    pub config: Option<MapUpdate>,
    pub table_metadata: Option<MapUpdate>,
    pub schema_metadata: Option<MapUpdate>,
    /// By field id.
    pub field_metadata: BTreeMap<i32, MapUpdate>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct MapUpdate {
    /// `None` removes the key.
    pub entries: Vec<(String, Option<String>)>,
    /// Empties the map first.
    pub replace: bool,
}

impl Operation {
    /// The fragments of rows that the operation has written.
    pub(super) fn new_fragments(&self) -> Vec<&Fragment> {
        match self {
            Self::Append { fragments }
            | Self::Overwrite(Overwrite { fragments, .. })
            | Self::Update(Update { new_fragments: fragments, .. }) => fragments.iter().collect(),
            Self::Rewrite { groups } => groups.iter().flat_map(|group| &group.new).collect(),
            _ => Vec::new(),
        }
    }

    /// How many rows a table of `rows` must have afterwards, unless its contents are replaced.
    pub(super) fn rows_after(&self, rows: u64) -> Option<u64> {
        let count = |rows: &Offsets| rows.values().map(RoaringBitmap::len).sum::<u64>();
        let (added, removed) = match self {
            Self::Overwrite(_) | Self::Restore { .. } => return None,
            Self::Append { fragments } => (fragments.iter().map(|new| new.physical_rows).sum(), 0),
            Self::Delete { rows, .. } => (0, count(rows)),
            Self::Update(update) => (update.moved + update.inserted, count(&update.deleted)),
            Self::Merge { .. }
            | Self::Project { .. }
            | Self::Rewrite { .. }
            | Self::CreateIndex { .. }
            | Self::UpdateConfig(_) => (0, 0),
        };
        Some((rows + added).saturating_sub(removed))
    }

    /// Every data file that the operation has written.
    pub(super) fn new_files(&self) -> impl Iterator<Item = &DataFile> {
        let columns = match self {
            Self::Update(update) => update.columns.values().collect(),
            Self::Merge { files, .. } => files.values().collect(),
            _ => Vec::new(),
        };
        self.new_fragments().into_iter().flat_map(|fragment| &fragment.files).chain(columns)
    }
}

impl MapUpdate {
    pub(crate) fn apply<V: From<String>>(&self, map: &mut BTreeMap<String, V>) {
        if self.replace {
            map.clear();
        }
        for (key, value) in &self.entries {
            match value {
                Some(value) => map.insert(key.clone(), value.clone().into()),
                None => map.remove(key),
            };
        }
    }

    /// Whether the two maps differ in something that this update sets.
    pub(super) fn meets<V: PartialEq>(
        &self,
        before: &BTreeMap<String, V>,
        after: &BTreeMap<String, V>,
    ) -> bool {
        (self.replace && before != after)
            || self.entries.iter().any(|(key, _)| before.get(key) != after.get(key))
    }
}
