//! Replacing a small table as a whole, as a compare-and-swap on its version.

use std::collections::HashMap;

use arrow_array::RecordBatchReader;

use super::table::Target;
use crate::{
    Dataset, Result, WriteMode, WriteOptions,
    commit::{Operation, Overwrite, commit},
    dataset::root_of,
};

impl Dataset {
    /// Replaces the rows and the table metadata, as exactly the version after `base`, or as the
    /// first. It fails if any other writer committed meanwhile. For the namespace crate.
    #[doc(hidden)]
    pub fn write_next_version(
        uri: &str,
        base: Option<&Self>,
        mut data: impl RecordBatchReader,
        metadata: &HashMap<String, String>,
        options: &WriteOptions,
    ) -> Result<Self> {
        let root = base
            .map_or_else(|| root_of(uri, &options.storage_options), |base| Ok(base.root.clone()))?;
        let base = base.map(|base| &*base.manifest);
        let options = WriteOptions { mode: WriteMode::Overwrite, ..options.clone() };
        let mut target = Target::new(&root, base, Some(&data.schema()), &options)?;
        let (fragments, written) = target.write_fragments(&mut data, &Default::default())?;
        let table_metadata = Some(metadata.clone().into_iter().collect());
        let overwrite =
            Overwrite { exclusive: true, table_metadata, ..target.overwrite(fragments) };
        let manifest = written.settle(commit(&root, base, Operation::Overwrite(overwrite)))?;
        Self::new(root, manifest)
    }
}
