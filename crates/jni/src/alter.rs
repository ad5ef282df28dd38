//! ALTER TABLE: columns added, renamed and dropped, comments, and properties.

use std::collections::BTreeMap;

use arrow_schema::{Field, Schema};
use pennon::{Alteration, Dataset, MetadataChanges, Result};
use pennon_format::schema::join_path;
use serde::Deserialize;

use crate::{
    declare::{self, Declarations},
    spark_types::{self, COMMENT},
    table::Snapshot,
    unsupported,
};

#[derive(Deserialize)]
struct Added {
    parent: Vec<String>,
    field: String,
}

#[derive(Deserialize)]
struct Altered {
    path: Vec<String>,
    name: Option<String>,
    nullable: Option<bool>,
}

#[derive(Deserialize)]
struct Commented {
    path: Vec<String>,
    comment: String,
}

#[derive(Deserialize)]
pub struct Changes {
    snapshot: Snapshot,
    add: Vec<Added>,
    alter: Vec<Altered>,
    drop: Vec<Vec<String>>,
    comment: Vec<Commented>,
    properties: MetadataChanges,
}

pub fn apply(changes: Changes) -> Result<()> {
    let mut dataset = changes.snapshot.open()?;
    if !changes.add.is_empty() && !changes.drop.is_empty() {
        return Err(unsupported("REPLACE COLUMNS is not supported; use REPLACE TABLE"));
    }
    if !changes.add.is_empty() {
        dataset = dataset.add_null_columns(&new_columns(&dataset, &changes.add)?)?;
    }
    if !changes.comment.is_empty() {
        let comments = changes.comment.into_iter().map(|Commented { path, comment }| {
            (stored_path(&dataset, &path), BTreeMap::from([(COMMENT.into(), Some(comment))]))
        });
        dataset = dataset.update_field_metadata(&comments.collect(), false)?;
    }
    if !changes.alter.is_empty() {
        let alterations = changes.alter.into_iter().map(|Altered { path, name, nullable }| {
            let mut alteration = Alteration::of(stored_path(&dataset, &path));
            (alteration.name, alteration.nullable) = (name, nullable);
            alteration
        });
        dataset = dataset.alter_columns(&alterations.collect::<Vec<_>>())?;
    }
    if !changes.drop.is_empty() {
        let paths: Vec<_> = changes.drop.iter().map(|path| stored_path(&dataset, path)).collect();
        dataset = dataset.drop_columns(&paths.iter().map(String::as_str).collect::<Vec<_>>())?;
    }
    if !changes.properties.is_empty() {
        set_properties(&dataset, &changes.properties)?;
    }
    Ok(())
}

/// Spark calls the item of every list `element`.
fn stored_path(dataset: &Dataset, path: &[String]) -> String {
    let mut parent = Some(Field::new_struct("", dataset.schema().fields().clone(), false));
    let names = path.iter().map(|name| {
        parent = parent.take().and_then(|parent| match parent.data_type() {
            arrow_schema::DataType::Struct(fields) => Some(Field::clone(fields.find(name)?.1)),
            other => Some(Field::clone(spark_types::item(other)?)),
        });
        parent.as_ref().map_or(name, Field::name).clone()
    });
    join_path(&names.collect::<Vec<_>>())
}

/// A column is declared a vector or a blob by a property that was set before it is added.
fn new_columns(dataset: &Dataset, added: &[Added]) -> Result<Schema> {
    let mut declarations = Declarations::among(dataset.schema().metadata());
    let mut columns = Vec::new();
    for Added { parent, field } in added {
        if !parent.is_empty() {
            return Err(unsupported("a field cannot be added inside a column; add a new column"));
        }
        let fields =
            declarations.apply(&spark_types::parse(field)?, "", dataset.file_version()?)?;
        columns.extend(fields.iter().cloned());
    }
    Ok(Schema::new(columns))
}

fn set_properties(dataset: &Dataset, changes: &MetadataChanges) -> Result<()> {
    if let Some(key) = changes.keys().find(|key| declare::FIXED_AT_CREATION.contains(&key.as_str()))
    {
        return Err(unsupported(format!("{key} can be set only when a table is created")));
    }
    let set = changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    Declarations::among(set).confirm(dataset.schema().fields(), "")?;
    dataset.update_schema_metadata(changes, false).map(drop)
}
