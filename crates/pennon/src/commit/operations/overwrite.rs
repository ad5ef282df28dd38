//! Creating a table, or replacing its schema and rows.

use std::collections::BTreeMap;

use pennon_format::{FileVersion, Schema};

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Error, Result,
    commit::record,
    manifest::{DataFile, Fragment},
};

#[derive(Clone, Default)]
pub(crate) struct Overwrite {
    pub schema: Schema,
    pub fragments: Vec<Fragment>,
    pub file_version: FileVersion,
    /// Only a new table can turn these on.
    pub stable_row_ids: bool,
    /// Settings to add to the table's.
    pub config: BTreeMap<String, String>,
    /// Replaces the table's metadata in the same version.
    pub table_metadata: Option<BTreeMap<String, String>>,
}

impl Operation for Overwrite {
    fn kind(&self) -> OperationKind {
        OperationKind::Overwrite
    }

    fn new_files(&self) -> Vec<&DataFile> {
        self.fragments.iter().flat_map(|fragment| &fragment.files).collect()
    }

    fn rows_after(&self, _: u64) -> Option<u64> {
        None
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::AfterLosing
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        tip.all_known()?;
        match tip.saw(OperationKind::Overwrite) {
            true => Err(tip.redo("another writer overwrote the table")),
            false => Ok(()),
        }
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        let first = self.schema.walk().map(|field| field.id).min();
        if draft.next.head.max_field_id.is_some_and(|used| first <= Some(used)) {
            let feature = "field ids that are never reused (feature flag 15)";
            return Err(Error::unsupported(format!("cannot overwrite a table with {feature}")));
        }
        if self.stable_row_ids {
            draft.next.enable_stable_row_ids();
        }
        if let Some(metadata) = &self.table_metadata {
            draft.next.head.table_metadata = metadata.clone();
        }
        draft.next.head.config.extend(self.config.clone());
        draft.next.fragments.clear();
        draft.next.indices.clear();
        draft.next.set_file_version(self.file_version);
        draft.set_schema(&self.schema)?;
        draft.add(&self.fragments, &[])?;
        let record::Contents { fragments, fields, schema_metadata, .. } = draft.contents();
        let config = self.config.clone();
        Ok(Change::Overwrite(record::Overwrite { fragments, fields, schema_metadata, config }))
    }
}
