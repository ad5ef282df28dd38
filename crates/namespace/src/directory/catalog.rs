//! The catalog of a directory namespace: a Lance table with one row per table and namespace.
//!
//! An `object_id` is an identifier's names joined by `$`. Once a name holds `$` or `%`, those are
//! written `%24` and `%25` in every row, and feature flag 1 says so. Each change rewrites the
//! table as exactly the next version, and starts again if another writer got there first.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchIterator, StringArray, UInt64Array, cast::AsArray,
    new_null_array,
};
use arrow_schema::{DataType, Field, Schema};
use pennon::{
    Dataset,
    ErrorKind::{AlreadyExists, Conflict, NotFound, RetryableConflict},
    WriteOptions,
};
use pennon_store::Store;

use crate::{Code, Error, Location, Properties, Result, names};

pub const FOLDER: &str = "__manifest";
const READER_FLAGS: &str = "lance.namespace.manifest.reader_feature_flags";
const WRITER_FLAGS: &str = "lance.namespace.manifest.writer_feature_flags";
const ESCAPED_IDS: u64 = 1;
const COLUMNS: [&str; 4] = ["object_id", "object_type", "location", "metadata"];
/// Each lost race is another writer's progress, so this is a bound on the crowd.
const ATTEMPTS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Table,
    Namespace,
}

impl Kind {
    fn name(self) -> &'static str {
        if self == Self::Table { "table" } else { "namespace" }
    }
}

#[derive(Clone)]
pub struct Object {
    id: Vec<String>,
    kind: String,
    location: Option<String>,
    metadata: Option<String>,
    /// The row it was read from, whose other columns are carried over.
    row: Option<u64>,
}

impl Object {
    fn new(id: &[String], kind: Kind) -> Self {
        Self { id: id.into(), kind: kind.name().into(), location: None, metadata: None, row: None }
    }

    pub fn table(id: &[String], folder: &str) -> Self {
        Self { location: Some(folder.into()), ..Self::new(id, Kind::Table) }
    }

    pub fn namespace(id: &[String], properties: &Properties) -> Self {
        let metadata = (!properties.is_empty()).then(|| serde_json::json!(properties).to_string());
        Self { metadata, ..Self::new(id, Kind::Namespace) }
    }

    pub fn renamed(&self, id: &[String]) -> Self {
        Self { id: id.into(), ..self.clone() }
    }

    /// A table's folder, which must lie below `root` and apart from the catalog.
    pub fn folder(&self, root: &Store) -> Result<String> {
        let folder = self.location.as_deref().unwrap_or_default().trim_end_matches('/');
        if matches!(folder.split('/').next(), Some("" | FOLDER)) || root.child(folder).is_err() {
            return Err(damaged(format!(
                "it puts table {:?} at {folder:?}, which is no table folder below the root",
                self.id.join(".")
            )));
        }
        Ok(folder.into())
    }

    pub fn properties(&self) -> Result<Properties> {
        serde_json::from_str(self.metadata.as_deref().unwrap_or("{}")).map_err(|_| {
            damaged(format!("the properties of {:?} are not JSON text", self.id.join(".")))
        })
    }
}

#[derive(Default)]
pub struct Catalog {
    objects: Vec<Object>,
    /// The version read, and its rows.
    base: Option<(Dataset, RecordBatch)>,
    metadata: Properties,
}

impl Catalog {
    pub fn read(location: &Location) -> Result<Self> {
        let table = match location.open() {
            Err(error) if error.kind() == NotFound => return Ok(Self::default()),
            opened => opened?,
        };
        let metadata: Properties = table.metadata().into_iter().collect();
        let is_escaped = flags(&metadata, READER_FLAGS)? == ESCAPED_IDS;
        let batches = table.scan().collect()?;
        let rows =
            arrow_select::concat::concat_batches(&table.schema(), &batches).map_err(damaged)?;
        let column = |name: &str| {
            let column = rows.column_by_name(name).and_then(|column| column.as_string_opt::<i32>());
            column.ok_or_else(|| damaged(format!("it has no text column {name:?}")))
        };
        let [ids, kinds, locations, properties] = COLUMNS.map(column);
        let (ids, kinds, locations, properties) = (ids?, kinds?, locations?, properties?);
        let text =
            |column: &StringArray, row| column.is_valid(row).then(|| column.value(row).into());
        let name = |name: &str| match is_escaped {
            true => name.replace("%24", "$").replace("%25", "%"),
            false => name.to_string(),
        };
        let object = |row| Object {
            id: ids.value(row).split('$').map(name).collect(),
            kind: kinds.value(row).into(),
            location: text(locations, row),
            metadata: text(properties, row),
            row: Some(row as u64),
        };
        let objects = (0..rows.num_rows()).map(object).collect();
        Ok(Self { objects, base: Some((table, rows)), metadata })
    }

    /// Applies `edit` to the latest contents, and commits the result.
    pub fn change(location: &Location, edit: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let mut catalog = Self::read(location)?;
            flags(&catalog.metadata, WRITER_FLAGS)?;
            edit(&mut catalog)?;
            match catalog.write(location) {
                Err(e) if matches!(e.kind(), Conflict | RetryableConflict | AlreadyExists) => {}
                written => return Ok(written?),
            }
        }
        let message = format!("other writers kept changing {}: try again", location.uri);
        Err(Error::new(Code::ConcurrentModification, message))
    }

    fn write(mut self, location: &Location) -> pennon::Result<()> {
        if self.objects.iter().flat_map(|object| &object.id).any(|name| name.contains(['$', '%'])) {
            let flagged = [READER_FLAGS, WRITER_FLAGS].map(|k| (k.into(), ESCAPED_IDS.to_string()));
            self.metadata.extend(flagged);
        }
        let old = self.base.as_ref().map(|(_, rows)| rows);
        let schema = old.map_or_else(|| Arc::new(schema()), RecordBatch::schema);
        let objects = || self.objects.iter();
        let kept: UInt64Array = objects().map(|object| object.row).collect();
        let column = |(index, field): (usize, &Arc<Field>)| -> pennon::Result<ArrayRef> {
            let text: StringArray = match (COLUMNS.iter().position(|c| c == field.name()), old) {
                (Some(0), _) => objects().map(|object| Some(escaped(&object.id))).collect(),
                (Some(1), _) => objects().map(|object| Some(&object.kind)).collect(),
                (Some(2), _) => objects().map(|object| object.location.as_ref()).collect(),
                (Some(_), _) => objects().map(|object| object.metadata.as_ref()).collect(),
                (None, Some(old)) if old.num_rows() > 0 => {
                    return Ok(arrow_select::take::take(old.column(index), &kept, None)?);
                }
                (None, _) => return Ok(new_null_array(field.data_type(), kept.len())),
            };
            Ok(Arc::new(text))
        };
        let columns = schema.fields().iter().enumerate().map(column);
        let batch = RecordBatch::try_new(schema.clone(), columns.collect::<pennon::Result<_>>()?);
        let mut options = WriteOptions::default();
        options.storage_options = location.storage_options.clone();
        let base = self.base.as_ref().map(|(table, _)| table);
        let rows = RecordBatchIterator::new([batch], schema);
        Dataset::write_next_version(&location.uri, base, rows, &self.metadata, &options).map(drop)
    }

    pub fn get(&self, id: &[String], kind: Kind) -> Option<&Object> {
        self.objects.iter().find(|object| object.id == id && object.kind == kind.name())
    }

    /// Whether it is the folder of some table's row.
    pub fn has_folder(&self, folder: &str) -> bool {
        let mut folders = self.objects.iter().filter_map(|object| object.location.as_deref());
        folders.any(|own| own.trim_end_matches('/') == folder)
    }

    /// The row of a namespace that must exist. The root has none.
    pub fn namespace(&self, id: &[String]) -> Result<Option<&Object>> {
        names::check(id)?;
        match self.get(id, Kind::Namespace) {
            None if !id.is_empty() => Err(names::error(Code::NamespaceNotFound, id)),
            row => Ok(row),
        }
    }

    pub fn children(&self, id: &[String], kind: Kind) -> Result<BTreeSet<String>> {
        self.namespace(id)?;
        let of_kind = self.objects.iter().filter(|object| object.kind == kind.name());
        let split = of_kind.filter_map(|object| object.id.split_last());
        Ok(split.filter(|(_, parent)| *parent == id).map(|(name, _)| name.clone()).collect())
    }

    /// Checks that `id` has a parent, and names neither a table nor a namespace.
    pub fn check_free(&self, id: &[String], kind: Kind) -> Result<()> {
        let taken = match kind {
            Kind::Table => Code::TableAlreadyExists,
            Kind::Namespace => Code::NamespaceAlreadyExists,
        };
        let Some((_, parent)) = id.split_last() else { return Err(names::error(taken, id)) };
        self.namespace(parent)?;
        match self.objects.iter().find(|object| object.id == id) {
            Some(other) if other.kind == kind.name() => Err(names::error(taken, id)),
            Some(other) => {
                Err(Error::new(taken, format!("{:?} already names a {}", id.join("."), other.kind)))
            }
            None => Ok(()),
        }
    }

    pub fn add(&mut self, object: Object) -> Result<()> {
        let kind = if object.location.is_some() { Kind::Table } else { Kind::Namespace };
        self.check_free(&object.id, kind)?;
        self.objects.push(object);
        Ok(())
    }

    /// Removes the row of `object`, unless it has children or has been replaced meanwhile.
    pub fn remove(&mut self, object: &Object) -> Result<()> {
        let id = &object.id;
        let inside = |other: &Object| other.id.len() > id.len() && other.id.starts_with(id);
        if object.location.is_none() && self.objects.iter().any(inside) {
            return Err(names::error(Code::NamespaceNotEmpty, id));
        }
        let same = |other: &Object| other.id == *id && other.location == object.location;
        let row = self.objects.iter().position(same);
        self.objects.remove(row.ok_or_else(|| names::error(Code::TableNotFound, id))?);
        Ok(())
    }
}

/// An identifier as its `object_id`.
pub fn escaped(id: &[String]) -> String {
    let names: Vec<_> =
        id.iter().map(|name| name.replace('%', "%25").replace('$', "%24")).collect();
    names.join("$")
}

fn schema() -> Schema {
    let text = |name, nullable| Field::new(name, DataType::Utf8, nullable);
    let key = HashMap::from([(
        "lance-schema:unenforced-primary-key:position".to_string(),
        "0".to_string(),
    )]);
    Schema::new(vec![
        text(COLUMNS[0], false).with_metadata(key),
        text(COLUMNS[1], false),
        text(COLUMNS[2], true),
        text(COLUMNS[3], true),
        Field::new_list("base_objects", text(COLUMNS[0], true), true),
    ])
}

/// The feature flags under `key`, if all are known.
fn flags(metadata: &Properties, key: &str) -> Result<u64> {
    let text = metadata.get(key).map_or("0", String::as_str);
    text.parse().ok().filter(|flags| flags & !ESCAPED_IDS == 0).ok_or_else(|| {
        let message = format!("the namespace needs a newer Pennon: its {key} is {text:?}");
        Error::new(Code::Unsupported, message)
    })
}

fn damaged(problem: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, format!("the namespace's {FOLDER} table is damaged: {problem}"))
}
