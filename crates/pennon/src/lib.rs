//! A small, fast implementation of the Lance table format.
//!
//! A [`Dataset`] is one version of a table. Every call is synchronous, and data goes in and
//! comes out as Arrow record batches.

mod blob;
mod change;
mod commit;
mod conform;
mod dataset;
mod error;
mod file;
mod history;
mod index;
mod interrupt;
mod lance_file;
mod manifest;
mod pool;
mod query;
mod read;
mod rows;
mod session;
mod snapshot;
mod write;

pub use blob::{BlobBuilder, BlobFile, ExternalBlobs, RowBlobs, blob_field, is_blob_field};
pub use change::{
    Alteration, CompactOptions, CompactionTask, Edit, EditOptions, FragmentEditor, Growth,
    IndexOptions, IndexPlan, IndexTask, MapChange, MergeOptions, MetadataChanges, NewColumns,
    NewFragment, OperationInfo, OptimizeOptions, Retries, Rewrite, RewriteInfo, TransactionInfo,
    UpdateInfo, UpdatedColumns, WhenMatched, WhenNotInSource, WriteMode, WriteOptions,
    WrittenEdits,
};
pub use commit::{COMMIT_MESSAGE, OperationKind};
pub use dataset::{Changed, Compacted, Dataset, IoStats, OpenOptions, Transaction, verify};
pub use error::{Error, ErrorKind, Result, panic_text};
pub use history::{
    At, BasePath, Branch, Cleaned, CleanupOptions, CleanupPlan, Damage, FileKind, Fork, Garbage,
    Tag, Thinning, Verification, VersionInfo,
};
pub use index::{
    IndexInfo, IndexKind, IndexProgress, IndexSegment, IndexStage, TextOptions, VectorOptions,
};
pub use interrupt::{CancelToken, interruptible};
pub use lance_file::{
    ColumnLayout, FileFolder, FileLayout, FileReader, FileWriter, PageLayout, WrittenFile,
    field_sizes, json_to_schema, schema_to_json,
};
pub use manifest::{
    DataFileMetadata, DeletionFileMetadata, FragmentInfo, FragmentMetadata, LanceField,
    LanceSchema, RowIdSequence, RowVersionSequence,
};
pub use pennon_expr::{ColumnPath, Expr, Literal, Operator, SqlOrExpr, col, lit};
pub use pennon_format::FileVersion;
pub use pennon_text::{Token, Tokenizer, TokenizerOptions};
pub use pennon_vector::Metric;
pub use query::{
    Batches, ColumnStorage, Delta, Filter, Match, Nearest, Query, Scan, SortKey, TEXT_QUERY_DEPTH,
    TextQuery, TextSearch,
};
pub use read::{BlobHandling, Projection};
pub use rows::{ROW_ADDRESS, ROW_CREATED_AT, ROW_ID, ROW_OFFSET, ROW_UPDATED_AT, RowSet};
pub use session::Session;
pub use snapshot::RowKeys;
pub use write::{Progress, WriteProgress, with_progress};
