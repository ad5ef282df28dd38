//! Renaming, retyping and dropping columns. Only a retyped column is rewritten.

use std::collections::{HashMap, HashSet};

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use pennon_expr::cast_exactly;
use pennon_format::{Field, Schema, schema::children};

use super::{
    MetadataChanges, add_columns::with_columns, column_files::ColumnFiles, columns_where, metadata,
    rewritable,
};
use crate::{
    Error, ErrorKind, Result,
    commit::{Pending, Project},
    conform::{self, categories, pandas},
    file::Uncommitted,
    manifest::Fragment,
    query::Scan,
    snapshot::Snapshot,
};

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
    /// In place of `data_type`, a field of the new type: only a field can name an extension type,
    /// or say that a dictionary is ordered. Its name and nullability do not count.
    pub like: Option<arrow_schema::Field>,
    /// Keys of the field's metadata to set or remove.
    pub metadata: MetadataChanges,
}

impl Alteration {
    /// Changes nothing yet.
    pub fn of(path: impl Into<String>) -> Self {
        let (name, nullable, data_type, like, metadata) = Default::default();
        Self { path: path.into(), name, nullable, data_type, like, metadata }
    }

    fn new_type(&self) -> Option<arrow_schema::Field> {
        let plain = |data_type| arrow_schema::Field::new("", data_type, true);
        self.like.clone().or_else(|| self.data_type.clone().map(plain))
    }
}

pub(crate) fn alter(snapshot: &Snapshot, alterations: &[Alteration]) -> Result<Pending> {
    snapshot.manifest.check_writable()?;
    let old = &snapshot.manifest.schema;
    let resolver = old.resolver();
    let chains = alterations.iter().map(|it| changeable(resolver(&it.path)?, &it.path));
    let chains = chains.collect::<Result<Vec<_>>>()?;
    check_alterations(alterations, &chains)?;

    // Names change last, as the columns are read and converted under their old ones.
    let (mut schema, mut next_id) = (old.clone(), snapshot.manifest.next_field_id());
    let (mut retyped, mut tightened, mut names) = (HashSet::new(), HashSet::new(), Vec::new());
    let positions: HashMap<i32, usize> = old.fields.iter().map(|it| it.id).zip(0..).collect();
    for (alteration, chain) in alterations.iter().zip(&chains) {
        let (column, was) = (&chain[0].name, chain[chain.len() - 1]);
        let position = positions[&chain[0].id];
        let Some(field) = schema.fields[position].descendant_mut(was.id) else { continue };
        field.nullable = alteration.nullable.unwrap_or(field.nullable);
        if was.nullable && !field.nullable {
            tightened.insert(column);
        }
        metadata::change_field(field, &alteration.metadata, false, &alteration.path)?;
        let new =
            alteration.new_type().map(|like| retyped_field(snapshot, field, like)).transpose();
        if let Some(new) = new.map_err(|error| error.within(&alteration.path))?.flatten() {
            if chain[0].has_blobs() {
                return Err(Error::unsupported(format!(
                    "cannot retype within {column:?}, which holds blobs"
                )));
            }
            *field = new;
            next_id = field.assign_ids(next_id);
            retyped.insert(column);
        }
        names.extend(alteration.name.as_ref().map(|name| (position, field.id, name)));
    }
    let to_check = columns_where(&schema, |field| {
        tightened.contains(&field.name) && !retyped.contains(&field.name)
    });
    let under_old_names = schema.clone();
    for (position, id, name) in names {
        schema.fields[position]
            .descendant_mut(id)
            .into_iter()
            .for_each(|it| it.name.clone_from(name));
    }
    schema.check_names()?;
    pandas::carry(old, &mut schema);
    let with_nulls = check_nulls(snapshot, &to_check)?;
    let to_convert = columns_where(&under_old_names, |field| {
        retyped.contains(&field.name) || !with_nulls.is_empty() && tightened.contains(&field.name)
    });
    if to_convert.fields.is_empty() {
        let preserves_nullability = tightened.is_empty();
        return Ok(Pending::new(
            snapshot,
            Project { schema, preserves_nullability },
            Uncommitted::default(),
        ));
    }
    let fragments = if retyped.is_empty() { &with_nulls } else { &snapshot.manifest.fragments };
    with_columns(snapshot, schema, convert(snapshot, &to_convert, fragments)?, false)
}

pub(crate) fn drop_fields(snapshot: &Snapshot, paths: &[&str]) -> Result<Pending> {
    let old = &snapshot.manifest.schema;
    let resolver = old.resolver();
    let id = |path: &&str| Ok(changeable(resolver(path)?, path)?.last().map_or(-1, |it| it.id));
    let mut schema = old.without(&paths.iter().map(id).collect::<Result<Vec<_>>>()?);
    pandas::carry(old, &mut schema);
    if schema.fields.is_empty() {
        return Err(Error::invalid("cannot drop every column of a table"));
    }
    let kept: HashSet<i32> = schema.walk().map(|field| field.id).collect();
    let is_gone = |field: &&Field| !kept.contains(&field.id);
    let is_bound = |field: &&Field| field.logical_type == "map" && !is_gone(field);
    let mut entries = old
        .walk()
        .filter(is_bound)
        .flat_map(|map| &map.children)
        .flat_map(|entries| &entries.children);
    if let Some(field) = entries.find(is_gone) {
        return Err(Error::invalid(format!("a map cannot do without its {:?}", field.name)));
    }
    Ok(Pending::new(
        snapshot,
        Project { schema, preserves_nullability: true },
        Uncommitted::default(),
    ))
}

/// A field with new ids to come, so that old data files and indices do not answer for it; or
/// `None` if `old` has that type already.
fn retyped_field(
    snapshot: &Snapshot,
    old: &Field,
    like: arrow_schema::Field,
) -> Result<Option<Field>> {
    let arrow = like.with_name(&old.name).with_nullable(old.nullable);
    if is_same_type(&arrow, &old.to_arrow()?) {
        return Ok(None);
    } else if categories::are_declared(&[arrow.clone().into()]) {
        return Err(Error::invalid(
            "a type cannot say the order of categories; add them as a new column",
        ));
    } else if has_views(arrow.data_type()) {
        return Err(Error::invalid(
            "views are stored as plain types; ask for them when reading, with output_schema",
        ));
    }
    let mut new = Field::from_arrow(&arrow, snapshot.manifest.file_version()?)?;
    let describes_type =
        |key: &str| key.starts_with("ARROW:extension:") || key.starts_with("pennon:");
    let kept = old.metadata.iter().filter(|(key, _)| !describes_type(key));
    new.metadata.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
    Ok(Some(Field { primary_key: old.primary_key, clustering_key: old.clustering_key, ..new }))
}

/// Fails if a row has a null where `columns` takes none. Returns the fragments in which only
/// a deleted row has: other readers decode those too, so they need the columns written anew.
pub(super) fn check_nulls(snapshot: &Snapshot, columns: &Schema) -> Result<Vec<Fragment>> {
    if columns.fields.is_empty() {
        return Ok(Vec::new());
    }
    let scan = Scan::of(snapshot).project(rewritable(&columns.fields));
    let check = |scan: Scan| {
        let mut batches = scan.batches()?;
        let mut conformer = conform::Conformer::new(columns, &batches.schema())?;
        batches.try_for_each(|batch| conformer.fit(&batch?).map(drop))
    };
    check(scan.clone())?;
    let mut with_nulls = Vec::new();
    for fragment in snapshot.manifest.fragments.iter().filter(|it| it.deletion_file.is_some()) {
        match check(scan.clone().fragments([fragment.short_id()]).with_deleted_rows()) {
            Err(error) if error.kind() == ErrorKind::SchemaMismatch => {
                with_nulls.push(fragment.clone())
            }
            other => other?,
        }
    }
    Ok(with_nulls)
}

fn convert(snapshot: &Snapshot, columns: &Schema, fragments: &[Fragment]) -> Result<ColumnFiles> {
    // Whether a value may be null is for the writer to check, which can name the row.
    let mut lenient = columns.clone();
    lenient.fields.iter_mut().for_each(|field| field.nullable = true);
    let target = lenient.to_arrow()?;
    let convert = |batch: &RecordBatch| {
        let arrays = target.fields().iter().zip(&columns.fields).zip(batch.columns()).map(
            |((field, stored), array)| {
                // Blobs come as references, or as the bytes that they are being made of.
                let array = match stored.has_blobs() {
                    true => Ok(array.clone()),
                    false => cast_exactly(array, field.data_type()),
                };
                Ok((
                    field.name(),
                    array.map_err(|e| {
                        Error::from(e).within(format_args!("column {:?}", field.name()))
                    })?,
                ))
            },
        );
        Ok(RecordBatch::try_from_iter(arrays.collect::<Result<Vec<_>>>()?)?)
    };
    let scan = Scan::of(snapshot).fragments(fragments.iter().map(Fragment::short_id));
    let batches = scan.project(rewritable(&columns.fields)).batches()?;
    convert(&RecordBatch::new_empty(batches.schema()))?;
    let mut files = ColumnFiles::default();
    files.write(snapshot, columns, fragments, batches.map(|batch| convert(&batch?)))?;
    Ok(files)
}

fn is_same_type(a: &arrow_schema::Field, b: &arrow_schema::Field) -> bool {
    let extension = |field: &arrow_schema::Field| {
        let parameters = field.extension_type_metadata().unwrap_or_default();
        field.extension_type_name().map(|name| [name, parameters].map(str::to_owned))
    };
    let mut inner = children(a.data_type()).iter().zip(children(b.data_type()));
    a.data_type() == b.data_type()
        && (extension(a), a.dict_is_ordered()) == (extension(b), b.dict_is_ordered())
        && inner.all(|(a, b)| is_same_type(a, b))
}

fn has_views(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Utf8View | BinaryView | ListView(_) | LargeListView(_) => true,
        Dictionary(_, values) => has_views(values),
        other => children(other).iter().any(|child| has_views(child.data_type())),
    }
}

/// The `chain` of fields along `path`, unless it leads into something that is stored as one piece.
fn changeable<'a>(chain: Vec<&'a Field>, path: &str) -> Result<Vec<&'a Field>> {
    match chain[..chain.len() - 1].iter().find(|field| field.is_single_column()) {
        Some(whole) => Err(Error::unsupported(format!(
            "cannot change {path:?}: {:?} is stored as one column",
            whole.name
        ))),
        None => Ok(chain),
    }
}

fn check_alterations(alterations: &[Alteration], chains: &[Vec<&Field>]) -> Result<()> {
    let mut mentions = HashMap::<i32, usize>::new();
    chains.iter().flatten().for_each(|field| *mentions.entry(field.id).or_default() += 1);
    let (mut renamed, mut constrained) = (HashSet::new(), HashSet::new());
    for (alteration, chain) in alterations.iter().zip(chains) {
        let (path, field) = (&alteration.path, chain[chain.len() - 1]);
        let refuse = |why| Err(Error::invalid(format!("cannot alter {path:?}: {why}")));
        let is_map_part = match chain[..] {
            [.., map, _] if map.logical_type == "map" => true,
            [.., map, entries, _] => {
                map.logical_type == "map" && entries.children[0].id == field.id
            }
            _ => false,
        };
        if alteration.name.is_none()
            && alteration.nullable.is_none()
            && alteration.new_type().is_none()
            && alteration.metadata.is_empty()
        {
            return refuse("give a new name, nullability or type");
        } else if alteration.name.is_some() && !renamed.insert(field.id)
            || alteration.nullable.is_some() && !constrained.insert(field.id)
        {
            return refuse("two alterations give it a name, or a nullability");
        } else if alteration.new_type().is_some() && mentions[&field.id] > 1 {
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
