//! Renaming, retyping and dropping columns. Only a retyped column is rewritten.

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use pennon_expr::cast_exactly;
use pennon_format::{Field, Schema};

use super::{column_files::ColumnFiles, columns_where, rewritable};
use crate::{Dataset, Error, Result, commit::Operation, conform, write::Uncommitted};

/// A change to one column or nested field. What is `None` stays as it is.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Alteration {
    pub path: String,
    pub name: Option<String>,
    /// `false` fails if a row is null there.
    pub nullable: Option<bool>,
    /// Fails if a value would change, except that floats may lose precision. Indices on the
    /// field are dropped.
    pub data_type: Option<DataType>,
}

impl Alteration {
    /// Changes nothing yet.
    pub fn of(path: impl Into<String>) -> Self {
        Self { path: path.into(), name: None, nullable: None, data_type: None }
    }
}

impl Dataset {
    /// Makes all the alterations in one version. Their paths are those of this version.
    pub fn alter_columns(&self, alterations: &[Alteration]) -> Result<Self> {
        self.manifest.check_writable()?;
        let old = &self.manifest.schema;
        let chains = alterations.iter().map(|alteration| changeable(old, &alteration.path));
        let chains = chains.collect::<Result<Vec<_>>>()?;
        check_alterations(alterations, &chains)?;

        // Names change last, as the columns are read and converted under their old ones.
        let (mut schema, mut next_id) = (old.clone(), self.manifest.next_field_id());
        let (mut retyped, mut tightened, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for (alteration, chain) in alterations.iter().zip(&chains) {
            let (column, was) = (&chain[0].name, chain[chain.len() - 1]);
            let Some(field) = schema.field_by_id_mut(was.id) else { continue };
            field.nullable = alteration.nullable.unwrap_or(was.nullable);
            if was.nullable && !field.nullable {
                tightened.push(column);
            }
            if let Some(data_type) = &alteration.data_type
                && data_type != was.to_arrow()?.data_type()
            {
                if chain[0].has_blobs() {
                    return Err(Error::unsupported(format!(
                        "cannot retype within {column:?}, which holds blobs"
                    )));
                }
                *field = self.retyped(field, data_type)?;
                next_id = field.assign_ids(next_id);
                retyped.push(column);
            }
            names.extend(alteration.name.as_ref().map(|name| (field.id, name)));
        }
        let to_check = columns_where(&schema, |field| {
            tightened.contains(&&field.name) && !retyped.contains(&&field.name)
        });
        let to_convert = columns_where(&schema, |field| retyped.contains(&&field.name));
        for (id, name) in names {
            schema.field_by_id_mut(id).into_iter().for_each(|field| field.name.clone_from(name));
        }
        schema.check_names()?;
        self.check_nulls(&to_check)?;
        let preserves_nullability = tightened.is_empty();
        match retyped.is_empty() {
            true => self.commit(
                Operation::Project { schema, preserves_nullability },
                Uncommitted::default(),
            ),
            false => self.commit_columns(schema, self.convert(&to_convert)?, false),
        }
    }

    /// Drops columns or nested fields. Their bytes stay until compaction and cleanup.
    pub fn drop_columns(&self, paths: &[&str]) -> Result<Self> {
        let old = &self.manifest.schema;
        let id = |path: &&str| Ok(changeable(old, path)?.last().map_or(-1, |field| field.id));
        let schema = old.without(&paths.iter().map(id).collect::<Result<Vec<_>>>()?);
        if schema.fields.is_empty() {
            return Err(Error::invalid("cannot drop every column of a table"));
        }
        let is_gone = |field: &&Field| schema.field_by_id(field.id).is_none();
        let is_bound = |field: &&Field| field.logical_type == "map" && !is_gone(field);
        let mut entries = old
            .walk()
            .filter(is_bound)
            .flat_map(|map| &map.children)
            .flat_map(|entries| &entries.children);
        if let Some(field) = entries.find(is_gone) {
            return Err(Error::invalid(format!("a map cannot do without its {:?}", field.name)));
        }
        self.commit(
            Operation::Project { schema, preserves_nullability: true },
            Uncommitted::default(),
        )
    }

    /// A field with new ids to come, so that old data files and indices do not answer for it.
    fn retyped(&self, old: &Field, data_type: &DataType) -> Result<Field> {
        let arrow = arrow_schema::Field::new(&old.name, data_type.clone(), old.nullable);
        let mut new = Field::from_arrow(&arrow, self.file_version()?)?;
        let describes_type =
            |key: &str| key.starts_with("ARROW:extension:") || key.starts_with("pennon:");
        let kept = old.metadata.iter().filter(|(key, _)| !describes_type(key));
        new.metadata.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
        Ok(Field { primary_key: old.primary_key, clustering_key: old.clustering_key, ..new })
    }

    fn check_nulls(&self, columns: &Schema) -> Result<()> {
        if columns.fields.is_empty() {
            return Ok(());
        }
        let mut batches = self.scan().project(rewritable(&columns.fields)).batches()?;
        let mut conformer = conform::Conformer::new(columns, &batches.schema())?;
        batches.try_for_each(|batch| conformer.fit(&batch?).map(drop))
    }

    fn convert(&self, columns: &Schema) -> Result<ColumnFiles> {
        // Whether a value may be null is for the writer to check, which can name the row.
        let mut lenient = columns.clone();
        lenient.fields.iter_mut().for_each(|field| field.nullable = true);
        let target = lenient.to_arrow()?;
        let convert = |batch: &RecordBatch| {
            let arrays = target.fields().iter().zip(batch.columns()).map(|(field, array)| {
                let array = cast_exactly(array, field.data_type());
                Ok((
                    field.name(),
                    array.map_err(|e| {
                        Error::from(e).within(format_args!("column {:?}", field.name()))
                    })?,
                ))
            });
            Ok(RecordBatch::try_from_iter(arrays.collect::<Result<Vec<_>>>()?)?)
        };
        let batches = self.scan().project(rewritable(&columns.fields)).batches()?;
        convert(&RecordBatch::new_empty(batches.schema()))?;
        let mut files = ColumnFiles::default();
        files.write(
            self,
            columns,
            &self.manifest.fragments,
            batches.map(|batch| convert(&batch?)),
        )?;
        Ok(files)
    }
}

/// The fields along `path`, unless it leads into something that is stored as one piece.
fn changeable<'a>(schema: &'a Schema, path: &str) -> Result<Vec<&'a Field>> {
    let chain = schema.resolve(path)?;
    match chain[..chain.len() - 1].iter().find(|field| field.is_single_column()) {
        Some(whole) => Err(Error::unsupported(format!(
            "cannot change {path:?}: {:?} is stored as one column",
            whole.name
        ))),
        None => Ok(chain),
    }
}

fn check_alterations(alterations: &[Alteration], chains: &[Vec<&Field>]) -> Result<()> {
    for (index, (alteration, chain)) in alterations.iter().zip(chains).enumerate() {
        let (path, field) = (&alteration.path, chain[chain.len() - 1]);
        let refuse = |why| Err(Error::invalid(format!("cannot alter {path:?}: {why}")));
        let mut others =
            chains.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, chain)| chain);
        let is_map_part = match chain[..] {
            [.., map, _] if map.logical_type == "map" => true,
            [.., map, entries, _] => {
                map.logical_type == "map" && entries.children[0].id == field.id
            }
            _ => false,
        };
        if alteration.name.is_none()
            && alteration.nullable.is_none()
            && alteration.data_type.is_none()
        {
            return refuse("give a new name, nullability or type");
        } else if alteration.data_type.is_some()
            && others.any(|chain| chain.iter().any(|f| f.id == field.id))
        {
            return refuse(
                "it is retyped, so no other alteration may name it or a field within it",
            );
        } else if alteration.nullable == Some(true)
            && (is_map_part || field.walk().any(|f| f.primary_key.is_some()))
        {
            return refuse("a key cannot be nullable");
        }
    }
    Ok(())
}
