//! Replacing a small table as a whole, as a compare-and-swap on its version.

use std::collections::HashMap;

use arrow_array::RecordBatchReader;

use crate::{Dataset, Result, WriteOptions};

impl Dataset {
    /// Replaces the rows and the table metadata, as exactly the version after `base`, or as the
    /// first. It fails if any other writer committed meanwhile. For the namespace crate.
    #[doc(hidden)]
    pub fn write_next_version(
        uri: &str,
        base: Option<&Self>,
        data: impl RecordBatchReader,
        metadata: &HashMap<String, String>,
        options: &WriteOptions,
    ) -> Result<Self> {
        todo!()
    }
}
