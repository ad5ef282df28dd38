//! Work that many machines share: fragments and rows changed apart, and compaction in parts.

use super::Dataset;
use crate::{
    Result,
    change::{
        CompactOptions, CompactionTask, Edit, EditOptions, FragmentEditor, RewriteInfo,
        WrittenEdits, compact, edits, given,
    },
    manifest::{FragmentMetadata, LanceSchema},
};

impl Dataset {
    /// The schema with its fields' ids.
    pub fn lance_schema(&self) -> LanceSchema {
        LanceSchema::of(&self.snapshot.manifest.schema)
    }

    /// The highest id that a field has, or that a data file still holds.
    pub fn max_field_id(&self) -> i32 {
        self.snapshot.manifest.next_field_id() - 1
    }

    /// All that this version says of a fragment, if it has that.
    pub fn fragment_metadata(&self, id: u32) -> Result<Option<FragmentMetadata>> {
        self.snapshot.check_counted()?;
        Ok(self.snapshot.manifest.fragment(id.into()).map(Into::into))
    }

    /// A fragment for one worker to change.
    pub fn edit_fragment(&self, id: u32) -> Result<FragmentEditor> {
        FragmentEditor::new(&self.snapshot, id)
    }

    /// A worker's part of a change to rows: files, and no commit. The parts are committed together by
    /// [`Transaction::of_edits`](crate::Transaction::of_edits).
    pub fn write_edits(
        &self,
        edits: impl IntoIterator<Item = Result<Edit>>,
        options: &EditOptions,
    ) -> Result<WrittenEdits> {
        edits::write(&self.snapshot, edits, options)
    }

    /// As [`discard_fragments`](Self::discard_fragments), for edits that will never be committed.
    pub fn discard_edits(&self, written: &[WrittenEdits]) -> Result<()> {
        edits::discard(&self.snapshot, written)
    }

    /// A new fragment of one Lance file below `data/`, whose columns the table has by name.
    pub fn fragment_of_file(&self, path: &str, base_id: Option<u32>) -> Result<FragmentMetadata> {
        Ok((&given::fragment_of_file(&self.snapshot, path, base_id)?).into())
    }

    /// What [`compact_files`](Self::compact_files) would do, as tasks that need not all be run.
    pub fn plan_compaction(&self, options: &CompactOptions) -> Result<Vec<CompactionTask>> {
        compact::plan(&self.snapshot, options)
    }

    /// Writes a task's files, on any version of the table. The result is one group of a
    /// [`Rewrite`](crate::OperationInfo::Rewrite) whose read version is the task's.
    pub fn run_compaction_task(&self, task: &CompactionTask) -> Result<RewriteInfo> {
        compact::run_task(&self.snapshot, task)
    }
}
