//! The manifest's entries as callers see and send them. Their JSON is pylance's.

use std::collections::BTreeMap;

use pennon_format::{Field, Schema};
use serde::{Deserialize, Serialize};

use super::{DataFile, DeletionFile, Fragment, RowIds};
use crate::{Error, FileVersion, Result};

/// All that a version says of a fragment, or that a worker proposes for one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FragmentMetadata {
    /// The commit gives a new fragment its own.
    pub id: u64,
    pub files: Vec<DataFileMetadata>,
    /// Rows stored, deleted ones included.
    pub physical_rows: u64,
    pub deletion_file: Option<DeletionFileMetadata>,
    /// Its stable row ids. In a new fragment, those that its first rows had before they moved.
    pub row_id_meta: Option<RowIdSequence>,
    pub created_at_version_meta: Option<RowVersionSequence>,
    pub last_updated_at_version_meta: Option<RowVersionSequence>,
    pub metadata: BTreeMap<String, String>,
}

/// One Lance file of a fragment.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DataFileMetadata {
    /// Below `data/`.
    pub path: String,
    /// Field ids, in step with `column_indices`. A negative entry in either is no column.
    pub fields: Vec<i32>,
    pub column_indices: Vec<i32>,
    pub file_major_version: u32,
    pub file_minor_version: u32,
    pub file_size_bytes: Option<u64>,
    /// Which other place holds it, as in a shallow clone.
    pub base_id: Option<u32>,
}

/// Names the file that lists all of a fragment's deleted rows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DeletionFileMetadata {
    pub read_version: u64,
    pub id: u64,
    /// `array` or `bitmap`.
    pub file_type: String,
    pub num_deleted_rows: u64,
    pub base_id: Option<u32>,
    /// The contents, if there is no file after all.
    pub inline: Option<Vec<u8>>,
}

/// Stable row ids, as a manifest encodes them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowIdSequence {
    #[serde(rename = "Inline")]
    encoded: Vec<u8>,
}

/// A version for each row, as a manifest encodes them. A commit works them out for itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowVersionSequence {
    #[serde(rename = "inline")]
    encoded: Vec<u8>,
}

impl RowIdSequence {
    pub fn new(ids: impl IntoIterator<Item = u64>) -> Self {
        let mut all = RowIds::default();
        ids.into_iter().for_each(|id| all.push(id..id.saturating_add(1)));
        Self { encoded: all.encode().into() }
    }

    pub fn ids(&self) -> Result<Vec<u64>> {
        Ok(RowIds::of_at_most(&self.encoded, u32::MAX.into())?.iter().collect())
    }
}

impl From<&Fragment> for FragmentMetadata {
    fn from(of: &Fragment) -> Self {
        let versions = |bytes: &[u8]| RowVersionSequence { encoded: bytes.into() };
        Self {
            id: of.id,
            files: of.files.iter().map(Into::into).collect(),
            physical_rows: of.physical_rows,
            deletion_file: of.deletion_file.as_ref().map(|file| DeletionFileMetadata {
                read_version: file.read_version,
                id: file.id,
                file_type: if file.is_bitmap { "bitmap" } else { "array" }.into(),
                num_deleted_rows: file.deleted_rows,
                base_id: file.base_id,
                inline: file.inline.as_deref().map(Into::into),
            }),
            row_id_meta: of.row_ids.as_deref().map(|ids| RowIdSequence { encoded: ids.into() }),
            created_at_version_meta: of.created_versions.as_deref().map(versions),
            last_updated_at_version_meta: of.updated_versions.as_deref().map(versions),
            metadata: of.metadata.clone(),
        }
    }
}

/// Without the rows' versions, for which nobody's word is taken.
impl From<&FragmentMetadata> for Fragment {
    fn from(given: &FragmentMetadata) -> Self {
        Self {
            id: given.id,
            deletion_file: given.deletion_file.as_ref().map(|file| DeletionFile {
                is_bitmap: file.file_type == "bitmap",
                read_version: file.read_version,
                id: file.id,
                deleted_rows: file.num_deleted_rows,
                base_id: file.base_id,
                inline: file.inline.clone().map(Into::into),
                unknown: Vec::new(),
            }),
            row_ids: given.row_id_meta.as_ref().map(|ids| ids.encoded.clone().into()),
            metadata: given.metadata.clone(),
            ..Self::new(given.files.iter().map(Into::into).collect(), given.physical_rows)
        }
    }
}

impl From<&DataFile> for DataFileMetadata {
    fn from(file: &DataFile) -> Self {
        Self {
            path: file.path.clone(),
            fields: file.fields.clone(),
            column_indices: file.column_indices.clone(),
            file_major_version: file.major_version,
            file_minor_version: file.minor_version,
            file_size_bytes: (file.size > 0).then_some(file.size),
            base_id: file.base_id,
        }
    }
}

impl From<&DataFileMetadata> for DataFile {
    fn from(file: &DataFileMetadata) -> Self {
        Self {
            path: file.path.clone(),
            fields: file.fields.clone(),
            column_indices: file.column_indices.clone(),
            major_version: file.file_major_version,
            minor_version: file.file_minor_version,
            size: file.file_size_bytes.unwrap_or(0),
            base_id: file.base_id,
            unknown: Vec::new(),
        }
    }
}

/// A table's schema with the ids that tie its fields to stored columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LanceSchema {
    pub fields: Vec<LanceField>,
    pub metadata: BTreeMap<String, Vec<u8>>,
}

/// A field and its descendants.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LanceField {
    pub id: i32,
    pub name: String,
    /// Lance's name for the type, such as `int64` or `fixed_size_list:float:768`.
    pub logical_type: String,
    pub nullable: bool,
    pub metadata: BTreeMap<String, Vec<u8>>,
    pub children: Vec<LanceField>,
    /// The position in the unenforced primary key, from 1; or 0 to be ordered by id.
    pub primary_key: Option<u32>,
    /// The position in the unenforced clustering key, from 1.
    pub clustering_key: Option<u32>,
}

/// The two forms of a field have the same members.
macro_rules! field_as {
    ($form:ident, $field:expr, $child:expr) => {{
        let field = $field;
        $form {
            id: field.id,
            name: field.name.clone(),
            logical_type: field.logical_type.clone(),
            nullable: field.nullable,
            metadata: field.metadata.clone(),
            children: field.children.iter().map($child).collect(),
            primary_key: field.primary_key,
            clustering_key: field.clustering_key,
        }
    }};
}

fn shown(field: &Field) -> LanceField {
    field_as!(LanceField, field, shown)
}

fn stored(field: &LanceField) -> Field {
    field_as!(Field, field, stored)
}

impl LanceSchema {
    /// As a new table of that file version would have it, with ids from 0.
    pub fn from_arrow(schema: &arrow_schema::Schema, version: FileVersion) -> Result<Self> {
        Ok(Self::of(&Schema::from_arrow(schema, version)?))
    }

    pub fn to_arrow(&self) -> Result<arrow_schema::Schema> {
        Ok(self.stored().to_arrow()?)
    }

    /// The field at a dotted path.
    pub fn field(&self, path: &str, exact_case: bool) -> Option<&LanceField> {
        let (mut family, mut found) = (&self.fields, None);
        for name in pennon_format::schema::split_path(path).ok()? {
            let alike = |it: &&LanceField| !exact_case && it.name.eq_ignore_ascii_case(&name);
            let field = family.iter().find(|it| it.name == name).or(family.iter().find(alike))?;
            (family, found) = (&field.children, Some(field));
        }
        found
    }

    pub(crate) fn of(schema: &Schema) -> Self {
        Self {
            fields: schema.fields.iter().map(shown).collect(),
            metadata: schema.metadata.clone(),
        }
    }

    fn stored(&self) -> Schema {
        Schema { fields: self.fields.iter().map(stored).collect(), metadata: self.metadata.clone() }
    }

    /// The schema, if a manifest can hold it.
    pub(crate) fn checked(&self) -> Result<Schema> {
        let schema = self.stored();
        if schema.walk().any(|field| field.id < 0) {
            return Err(Error::invalid("the ids of a schema's fields cannot be negative"));
        }
        let read = Schema::from_messages(schema.to_messages(), BTreeMap::new());
        let valid = read.and_then(|read| read.check_names().and_then(|()| read.to_arrow()));
        valid.map_err(|error| Error::invalid(error.to_string()).within("the schema"))?;
        Ok(schema)
    }
}
