//! ALTER TABLE: columns added, renamed, widened and dropped, comments, and properties.

use arrow_schema::{DataType, Field, Schema};
use pennon::{Alteration, Dataset, MetadataChanges, Result, is_blob_field};
use pennon_format::schema::{item, join_path};
use serde::Deserialize;

use crate::{
    declare::{self, Declarations},
    invalid, properties, settings,
    spark_types::{self, COMMENT},
    table::Snapshot,
    unsupported,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub enum ColumnChange {
    Add(NewField),
    Rename { path: Vec<String>, name: String },
    SetNullable { path: Vec<String>, nullable: bool },
    SetComment { path: Vec<String>, comment: String },
    SetType { path: Vec<String>, field: String },
    Drop { path: Vec<String> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewField {
    parent: Vec<String>,
    field: String,
}

/// Makes one commit, or none.
pub fn apply(
    snapshot: &Snapshot,
    columns: Vec<ColumnChange>,
    properties: &MetadataChanges,
) -> Result<()> {
    let dataset = snapshot.open()?;
    let (mut add, mut comments, mut others, mut drop) = (vec![], vec![], vec![], vec![]);
    let alteration_of = |path: &[String]| stored_path(&dataset, path).map(Alteration::of);
    for change in columns {
        match change {
            ColumnChange::Add(field) => add.push(field),
            ColumnChange::Rename { path, name } => {
                let mut alteration = alteration_of(&path)?;
                alteration.name = Some(name);
                others.push(alteration);
            }
            ColumnChange::SetNullable { path, nullable } => {
                let mut alteration = alteration_of(&path)?;
                alteration.nullable = Some(nullable);
                others.push(alteration);
            }
            ColumnChange::SetComment { path, comment } => {
                let mut alteration = alteration_of(&path)?;
                alteration.metadata.insert(COMMENT.into(), Some(comment));
                comments.push(alteration);
            }
            ColumnChange::SetType { path, field } => {
                let (mut chain, mut new) =
                    (resolve(&dataset, &path)?, widened(&dataset, &path, &field)?);
                // A vector's items are no field of their own.
                while let [.., outer, _] = &chain[..]
                    && let DataType::FixedSizeList(item, width) = outer.data_type()
                {
                    new = DataType::FixedSizeList(
                        Field::clone(item).with_data_type(new).into(),
                        *width,
                    );
                    chain.pop();
                }
                let mut alteration = alteration_of(&path[..chain.len()])?;
                alteration.data_type = Some(new);
                others.push(alteration);
            }
            ColumnChange::Drop { path } => drop.push(path),
        }
    }
    let alterations: Vec<_> = comments.into_iter().chain(others).collect();
    match (&add[..], &alterations[..], &drop[..], properties.is_empty()) {
        ([], [], [], true) => return Ok(()),
        ([], [], [], false) => return set_properties(&dataset, properties),
        (added, [], [], true) => dataset.add_null_columns(&new_columns(&dataset, added)?)?,
        ([], altered, [], true) => dataset.alter_columns(altered)?,
        ([], [], dropped, true) => {
            let paths = dropped.iter().map(|path| stored_path(&dataset, path));
            let paths = paths.collect::<Result<Vec<_>>>()?;
            dataset.drop_columns(&paths.iter().map(String::as_str).collect::<Vec<_>>())?
        }
        ([_, ..], _, [_, ..], _) => {
            return Err(unsupported("REPLACE COLUMNS is not supported; use REPLACE TABLE"));
        }
        _ => {
            return Err(unsupported(
                "one commit cannot hold these changes; add, alter and drop columns and set \
                 properties one after the other",
            ));
        }
    };
    Ok(())
}

/// The fields along one of Spark's paths, in which the item of every list is called `element`.
fn resolve(dataset: &Dataset, path: &[String]) -> Result<Vec<Field>> {
    let mut parent = DataType::Struct(dataset.schema().fields().clone());
    let mut fields = Vec::new();
    for name in path {
        let field = match &parent {
            DataType::Struct(fields) => fields.find(name).map(|(_, field)| field),
            other => item(other),
        };
        let field = field.filter(|_| !fields.last().is_some_and(is_blob_field)).cloned();
        let field = field.ok_or_else(|| unsupported(format!("{path:?} cannot be altered")))?;
        parent = field.data_type().clone();
        fields.push(Field::clone(&field));
    }
    Ok(fields)
}

fn stored_path(dataset: &Dataset, path: &[String]) -> Result<String> {
    Ok(join_path(&resolve(dataset, path)?.iter().map(Field::name).collect::<Vec<_>>()))
}

/// The type to store for a wider one of Spark's. Spark allows more, but converts by rules of its own.
fn widened(dataset: &Dataset, path: &[String], field: &str) -> Result<DataType> {
    let old = resolve(dataset, path)?.pop().ok_or_else(|| invalid("a path is empty"))?;
    let fields =
        Declarations::among([]).apply(&spark_types::parse(field)?, "", dataset.file_version()?)?;
    match (old.data_type(), fields[0].data_type()) {
        (DataType::Null, new) | (DataType::Date32, new @ DataType::Timestamp(_, None)) => {
            Ok(new.clone())
        }
        (old, new) if old.is_numeric() && new.is_numeric() || old == new => Ok(new.clone()),
        (old, new) => Err(unsupported(format!(
            "a column of {old} cannot be widened to {new}; make another with ADD COLUMNS ... FROM"
        ))),
    }
}

/// A column is declared a vector or a blob by a property that was set before it is added.
fn new_columns(dataset: &Dataset, added: &[NewField]) -> Result<Schema> {
    let mut declarations = Declarations::among(dataset.schema().metadata());
    let mut columns = Vec::<Field>::new();
    for NewField { parent, field } in added {
        let path: String = parent.iter().map(|name| name.to_lowercase() + ".").collect();
        let fields =
            declarations.apply(&spark_types::parse(field)?, &path, dataset.file_version()?)?;
        let mut added = Field::clone(&fields[0]);
        for outer in resolve(dataset, parent)?.into_iter().rev() {
            let holder = match outer.data_type() {
                DataType::Struct(_) => DataType::Struct(vec![added].into()),
                DataType::List(_) => DataType::List(added.into()),
                DataType::LargeList(_) => DataType::LargeList(added.into()),
                other => {
                    return Err(unsupported(format!("a field cannot be added inside {other}")));
                }
            };
            added = outer.with_data_type(holder);
        }
        match columns.iter_mut().find(|column| column.name() == added.name()) {
            Some(column) => column.try_merge(&added)?,
            None => columns.push(added),
        }
    }
    Ok(Schema::new(columns))
}

fn set_properties(dataset: &Dataset, changes: &MetadataChanges) -> Result<()> {
    if let Some(key) = changes.keys().find(|key| declare::FIXED_AT_CREATION.contains(&key.as_str()))
    {
        return Err(unsupported(format!("{key} can be set only when a table is created")));
    }
    let set = changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    for (key, value) in set.clone() {
        properties::check(key)?;
        settings::configure(&mut Default::default(), key, value)?;
    }
    Declarations::among(set).confirm(dataset.schema().fields(), "")?;
    let (shown, schema) = (properties::of(dataset), dataset.schema());
    let is_fixed = |key: &&String| shown.contains_key(*key) && declare::split(key).is_some();
    if let Some((key, _)) = changes.iter().find(|(key, value)| {
        value.is_none() && is_fixed(key) && !schema.metadata().contains_key(key)
    }) {
        return Err(unsupported(format!("{key} says how a column is stored, and cannot be unset")));
    }
    dataset.update_schema_metadata(changes, false).map(drop)
}
