//! Arrow fields to Lance's: what is stored as what, and what is refused.

use std::collections::{BTreeMap, HashSet};

use arrow_schema::{DataType, Field as ArrowField, FieldRef, Fields};

use super::{
    CATEGORIES, EXTENSION_NAME, Field, LIST_WIDTH, MAX_DEPTH, Schema, join_path, logical_type,
};
use crate::{Error, FileVersion, Result};

const RESERVED_NAMES: [&str; 5] =
    ["_rowid", "_rowaddr", "_rowoffset", "_row_created_at_version", "_row_last_updated_at_version"];

impl Schema {
    /// Numbers the fields from 0, and refuses by name what `version` cannot hold.
    pub fn from_arrow(schema: &arrow_schema::Schema, version: FileVersion) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| Field::from_arrow(field, version));
        let mut schema =
            Self { fields: fields.collect::<Result<_>>()?, metadata: as_bytes(schema.metadata()) };
        schema.check_names()?;
        schema.assign_ids(0);
        Ok(schema)
    }

    /// Like [`from_arrow`](Self::from_arrow), for a file outside any table. That may use the names
    /// which a table reserves, and a column marked as a v1 blob stays one in every version.
    pub fn of_single_file(schema: &arrow_schema::Schema, version: FileVersion) -> Result<Self> {
        let convert = |given: &FieldRef| {
            let old = Field::from_arrow(given, version.min(FileVersion::V2_1));
            old.ok().filter(Field::has_blobs).map_or_else(|| Field::from_arrow(given, version), Ok)
        };
        let fields = schema.fields().iter().map(convert).collect::<Result<_>>()?;
        let mut schema = Self { fields, metadata: as_bytes(schema.metadata()) };
        schema.check_names_beside(&[])?;
        schema.assign_ids(0);
        Ok(schema)
    }

    /// Refuses names that a table cannot have: repeated among siblings, or at the top level
    /// empty, dotted or reserved.
    pub fn check_names(&self) -> Result<()> {
        self.check_names_beside(&RESERVED_NAMES)
    }

    fn check_names_beside(&self, reserved: &[&str]) -> Result<()> {
        for Field { name, .. } in &self.fields {
            let fault = match name.as_str() {
                "" => "it is empty",
                name if name.contains('.') => "a top-level name cannot contain `.`",
                name if reserved.contains(&name) => "the name is reserved",
                _ => continue,
            };
            return Err(Error::invalid(format!("column name {name:?}: {fault}; rename it")));
        }
        let families = self.walk().map(|field| &field.children).filter(|family| family.len() > 1);
        for family in families.chain([&self.fields]) {
            let mut seen = HashSet::with_capacity(family.len());
            if let Some(Field { name, .. }) = family.iter().find(|field| !seen.insert(&field.name))
            {
                return Err(Error::invalid(format!("duplicate field name {name:?}; rename one")));
            }
        }
        Ok(())
    }
}

impl Field {
    /// The field that stores `field` in a table of `version`. Its ids are all -1.
    pub fn from_arrow(field: &ArrowField, version: FileVersion) -> Result<Self> {
        let mut conversion = Conversion { version, path: Vec::new() };
        let converted = conversion.field(field);
        converted.map_err(|error| error.within(format!("column {:?}", join_path(&conversion.path))))
    }
}

fn as_bytes<'a>(
    metadata: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> BTreeMap<String, Vec<u8>> {
    metadata.into_iter().map(|(key, value)| (key.clone(), value.clone().into_bytes())).collect()
}

struct Conversion<'a> {
    version: FileVersion,
    /// The names down to the field at hand; after an error, down to the field at fault.
    path: Vec<&'a str>,
}

impl<'a> Conversion<'a> {
    fn field(&mut self, given: &'a ArrowField) -> Result<Field> {
        if self.path.len() == MAX_DEPTH {
            self.path.truncate(1);
            return Err(Error::unsupported(format!("nesting is limited to {MAX_DEPTH} levels")));
        }
        self.path.push(given.name());
        let mut field = Field {
            id: -1,
            name: given.name().clone(),
            nullable: given.is_nullable(),
            metadata: as_bytes(given.metadata()),
            ..Field::default()
        };
        field.metadata.remove(LIST_WIDTH);
        field.metadata.remove(CATEGORIES);
        field.metadata.remove("lance:field_id");
        self.set_type(&mut field, given.data_type())?;
        declare_json(&mut field)?;
        declare_keys(&mut field);
        field.declare_blob(self.version)?;
        if field.is_packed() {
            self.check_packed(&field)?;
        }
        self.path.pop();
        Ok(field)
    }

    fn set_type(&mut self, field: &mut Field, data_type: &'a DataType) -> Result<()> {
        if let Some(name) = logical_type::name(data_type) {
            field.logical_type = name;
            return Ok(());
        }
        match data_type {
            DataType::Struct(children) => {
                field.logical_type = "struct".into();
                field.children = self.fields(children)?;
            }
            DataType::List(item) | DataType::ListView(item) => self.list(field, "list", item)?,
            DataType::LargeList(item) | DataType::LargeListView(item) => {
                self.list(field, "large_list", item)?;
            }
            DataType::FixedSizeList(item, width @ 0..) => {
                self.list(field, "list", item)?;
                let of_structs = field.children[0].is_struct() && !field.has_blobs();
                if of_structs && *width > 0 && self.version >= FileVersion::V2_2 {
                    field.logical_type = format!("fixed_size_list:struct:{width}");
                } else {
                    field.set(LIST_WIDTH, &width.to_string());
                }
            }
            DataType::Map(entries, false) => self.map(field, entries)?,
            _ => return Err(refusal(data_type)),
        }
        Ok(())
    }

    fn fields(&mut self, fields: &'a Fields) -> Result<Vec<Field>> {
        fields.iter().map(|field| self.field(field)).collect()
    }

    fn list(&mut self, field: &mut Field, name: &str, item: &'a ArrowField) -> Result<()> {
        let item = self.field(item)?;
        field.logical_type = format!("{name}{}", if item.is_struct() { ".struct" } else { "" });
        field.children = vec![item];
        Ok(())
    }

    fn map(&mut self, field: &mut Field, entries: &'a ArrowField) -> Result<()> {
        if self.version < FileVersion::V2_2 {
            return Err(Error::unsupported(format!(
                "the Map type needs file version 2.2, not {}; cast it to a list of structs",
                self.version
            )));
        }
        let mut entries = self.field(entries)?;
        if !entries.is_struct() || entries.children.len() != 2 {
            return Err(Error::invalid("a map's entries must be a struct of key and value"));
        }
        if entries.walk().any(Field::is_blob_v2) {
            return Err(Error::unsupported("a map cannot hold blobs; use a list of structs"));
        }
        entries.nullable = false;
        entries.children[0].nullable = false;
        field.logical_type = "map".into();
        field.children = vec![entries];
        Ok(())
    }

    fn check_packed(&self, field: &Field) -> Result<()> {
        for child in &field.children {
            let data_type = child.stored_type()?;
            let text =
                child.logical_type.ends_with("string") || child.logical_type.ends_with("binary");
            let whole_bytes = logical_type::fixed_width(&data_type).is_some()
                && !child.logical_type.split(':').any(|part| part == "bool" || part == "null");
            if !(whole_bytes || text && !child.is_blob() && self.version >= FileVersion::V2_2) {
                return Err(Error::unsupported(format!(
                    "a packed struct of file version {} cannot hold {:?} of type {data_type}; \
                     remove the packed marker",
                    self.version, child.name
                )));
            }
        }
        Ok(())
    }
}

fn refusal(data_type: &DataType) -> Error {
    let advice = match data_type {
        DataType::Decimal32(..) | DataType::Decimal64(..) => "cast it to decimal128",
        DataType::Dictionary(..) | DataType::RunEndEncoded(..) => "cast it to its value type",
        DataType::Map(..) => "cast it to a map without keys_sorted",
        DataType::Interval(_) => "cast it to a duration, or split it into integers",
        DataType::Union(..) => "store it as a struct",
        _ => "cast it to another type",
    };
    Error::unsupported(format!("Lance cannot hold the type {data_type}; {advice}"))
}

fn declare_json(field: &mut Field) -> Result<()> {
    match (field.setting(EXTENSION_NAME), field.logical_type.as_str()) {
        (Some("arrow.json"), "string" | "large_string") | (Some("lance.json"), "large_binary") => {
            field.logical_type = "json".into();
            field.set(EXTENSION_NAME, "lance.json");
            Ok(())
        }
        (Some(name @ ("arrow.json" | "lance.json")), other) => {
            Err(Error::invalid(format!("the extension type {name} cannot be stored as {other}")))
        }
        _ => Ok(()),
    }
}

fn declare_keys(field: &mut Field) {
    let position = |key| field.setting(key).and_then(|text| text.parse().ok());
    let clustering = position("lance-schema:unenforced-clustering-key:position");
    field.primary_key = position("lance-schema:unenforced-primary-key:position")
        .or(field.flag("lance-schema:unenforced-primary-key").then_some(0));
    field.clustering_key = clustering;
}
