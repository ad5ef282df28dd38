//! Lance files by themselves, outside any table; and what a table's files say of its fields.

mod field_sizes;
mod folder;
mod reader;
mod writer;

pub use field_sizes::field_sizes;
pub use folder::FileFolder;
pub use pennon_format::{ColumnLayout, FileLayout, PageLayout};
pub use reader::FileReader;
pub use writer::{FileWriter, WrittenFile};

use crate::Result;

/// `schema` in the JSON of pylance's `schema_to_json`.
pub fn schema_to_json(schema: &arrow_schema::Schema) -> Result<String> {
    Ok(pennon_format::schema::to_json(schema)?)
}

/// Reads what [`schema_to_json`] gives.
pub fn json_to_schema(text: &str) -> Result<arrow_schema::Schema> {
    Ok(pennon_format::schema::from_json(text)?)
}
