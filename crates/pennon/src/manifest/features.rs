//! Feature flags: what a reader or a writer must understand before it touches a table.

use super::{Index, Manifest};
use crate::{Error, Result};

const DELETION_FILES: u64 = 1 << 0;
const STABLE_ROW_IDS: u64 = 1 << 1;
const OBSOLETE: u64 = 1 << 2;
const CONFIG: u64 = 1 << 3;
const BASES: u64 = 1 << 4;
const NO_TRANSACTION_FILES: u64 = 1 << 5;
const COVERING_INDEX: u64 = 1 << 7;
const MIXED_FILE_VERSIONS: u64 = 1 << 8;
const REUSE_HISTORY: u64 = 1 << 10;
const LINEAGE_COLUMNS: u64 = 1 << 11;
const MANAGED_BLOBS: u64 = 1 << 14;
const LASTING_FIELD_IDS: u64 = 1 << 15;
const ZONE_SEEDS: u64 = 1 << 16;
/// For writers: row ids are stable, yet an index stores addresses, so it must never be said to
/// cover rows that have moved. A compaction of ours builds such an index again.
const ADDRESS_INDICES: u64 = 1 << 18;
const INLINE_DELETIONS: u64 = 1 << 19;

/// Worked out afresh at each commit; all others are inherited.
const DERIVED: u64 = DELETION_FILES
    | OBSOLETE
    | CONFIG
    | BASES
    | NO_TRANSACTION_FILES
    | COVERING_INDEX
    | INLINE_DELETIONS;
/// Once set, these stay, even when an older version is restored.
const STICKY: u64 =
    MIXED_FILE_VERSIONS | REUSE_HISTORY | MANAGED_BLOBS | LASTING_FIELD_IDS | ZONE_SEEDS;
const WRITABLE: u64 = DERIVED | STICKY | STABLE_ROW_IDS | ADDRESS_INDICES;
const READABLE: u64 = WRITABLE | LINEAGE_COLUMNS;

fn refuse(flags: u64, doing: &str) -> Result<()> {
    let feature = match flags.trailing_zeros() {
        64 => return Ok(()),
        6 => "data overlay files",
        9 => "fragment reuse with stable row ids",
        11 => "row ids kept in hidden columns",
        12 => "a fragment tree",
        13 => "independent covering fields",
        17 => "clustering metadata",
        20 => "retention leases",
        _ => "a feature of a newer Lance",
    };
    let bit = flags.trailing_zeros();
    Err(Error::unsupported(format!(
        "the table uses {feature} (feature flag {bit}), so Pennon cannot {doing} it; use pylance"
    )))
}

impl Manifest {
    pub(crate) fn has_stable_row_ids(&self) -> bool {
        self.head.reader_flags & STABLE_ROW_IDS != 0
    }

    pub(crate) fn has_managed_blobs(&self) -> bool {
        self.head.reader_flags & MANAGED_BLOBS != 0
    }

    pub(crate) fn has_lineage_columns(&self) -> bool {
        self.head.reader_flags & LINEAGE_COLUMNS != 0
    }

    pub(crate) fn enable_stable_row_ids(&mut self) {
        self.require(STABLE_ROW_IDS);
    }

    pub(super) fn check_readable(&self) -> Result<()> {
        refuse(self.head.reader_flags & !READABLE, "read")
    }

    /// Refuses a table that no commit of ours could keep correct. Call it before writing files.
    pub(crate) fn check_writable(&self) -> Result<()> {
        refuse(self.head.writer_flags & !WRITABLE, "change")
    }

    pub(crate) fn inherit_sticky_flags(&mut self, from: &Self) {
        self.head.reader_flags |= from.head.reader_flags & STICKY;
        self.head.writer_flags |= from.head.writer_flags & STICKY;
    }

    /// Makes the flags agree with the contents.
    pub(super) fn derive_flags(&mut self) {
        self.head.reader_flags &= !DERIVED;
        self.head.writer_flags &= !DERIVED;
        let own = self.file_version().ok();
        let mixed = self.data_files().any(|file| file.version().ok() != own);
        let managed = self.schema.metadata.get("lance.blob.managed");
        let deletions = || self.fragments.iter().filter_map(|part| part.deletion_file.as_ref());
        let needs = [
            (DELETION_FILES, deletions().next().is_some()),
            (INLINE_DELETIONS, deletions().any(|file| file.inline.is_some())),
            (BASES, !self.head.bases.is_empty()),
            (COVERING_INDEX, self.indices.iter().any(|index| !index.covering_fields.is_empty())),
            (MIXED_FILE_VERSIONS, mixed),
            (MANAGED_BLOBS, managed.is_some_and(|value| value == b"true")),
        ];
        self.require(needs.iter().filter(|(_, needed)| *needed).map(|(flag, _)| flag).sum());
        if !self.head.config.is_empty() {
            self.head.writer_flags |= CONFIG;
        }
        let holding = || self.indices.iter().filter(|it| !it.is_system()).map(Index::holds_row_ids);
        if !self.has_stable_row_ids() || holding().all(|ids| ids == Some(true)) {
            self.head.writer_flags &= !ADDRESS_INDICES;
        } else if holding().any(|ids| ids == Some(false)) {
            self.head.writer_flags |= ADDRESS_INDICES;
        }
    }

    fn require(&mut self, flags: u64) {
        self.head.reader_flags |= flags;
        self.head.writer_flags |= flags;
    }
}
