//! The maps of text that a table, its schema and its fields carry.

use std::collections::BTreeMap;

use pennon_format::Field;

use super::given::MapChange;
use crate::{
    Error, Result,
    commit::{MapUpdate, Pending, UpdateConfig},
    file::Uncommitted,
    snapshot::Snapshot,
};

/// Keys to set, or with `None` to remove.
pub type MetadataChanges = BTreeMap<String, Option<String>>;

fn map_update(changes: &MetadataChanges, replace: bool) -> MapUpdate {
    MapUpdate { entries: changes.clone().into_iter().collect(), replace }
}

/// Changes a field's metadata, unless that changes how its values are read.
pub(super) fn change_field(
    field: &mut Field,
    changes: &MetadataChanges,
    replace: bool,
    path: &str,
) -> Result<()> {
    let storage = |f: &Field| {
        let marks = (f.is_blob_v1(), f.is_blob_v2(), f.is_packed(), f.is_json(), f.list_width());
        Ok::<_, Error>((
            marks,
            f.categories().map(str::to_owned),
            f.to_arrow()?.data_type().clone(),
        ))
    };
    let before = storage(field)?;
    map_update(changes, replace).apply(&mut field.metadata);
    if storage(field)? != before {
        let message =
            format!("the new metadata of {path:?} would change how its stored values are read");
        return Err(Error::invalid(message));
    }
    Ok(())
}

/// The maps that a table has one of.
#[derive(Clone, Copy)]
pub(crate) enum Map {
    Table,
    Config,
    Schema,
}

pub(crate) fn update_map(
    snapshot: &Snapshot,
    map: Map,
    changes: &MetadataChanges,
    replace: bool,
) -> Pending {
    let mut update = UpdateConfig::default();
    *match map {
        Map::Table => &mut update.table_metadata,
        Map::Config => &mut update.config,
        Map::Schema => &mut update.schema_metadata,
    } = Some(map_update(changes, replace));
    Pending::new(snapshot, update, Uncommitted::default())
}

pub(crate) fn update_fields(
    snapshot: &Snapshot,
    changes: &BTreeMap<String, MetadataChanges>,
    replace: bool,
) -> Result<Pending> {
    let mut update = UpdateConfig::default();
    for (path, changes) in changes {
        let old = snapshot.manifest.schema.field_by_path(path)?;
        change_field(&mut old.clone(), changes, replace, path)?;
        update.field_metadata.insert(old.id, map_update(changes, replace));
    }
    Ok(Pending::new(snapshot, update, Uncommitted::default()))
}

/// Changes the table's settings, its metadata, its schema's and its fields' in one version.
pub(super) fn update_all(
    snapshot: &Snapshot,
    maps: [&Option<MapChange>; 3],
    fields: &BTreeMap<i32, MapChange>,
) -> Result<Pending> {
    let of = |change: &MapChange| map_update(&change.updates, change.replace);
    let [config, table_metadata, schema_metadata] = maps.map(|change| change.as_ref().map(of));
    for (&id, MapChange { updates, replace }) in fields {
        let old = snapshot.manifest.schema.field_by_id(id);
        let old = old.ok_or_else(|| Error::invalid(format!("the table has no field {id}")))?;
        change_field(&mut old.clone(), updates, *replace, &old.name)?;
    }
    let field_metadata = fields.iter().map(|(id, change)| (*id, of(change))).collect();
    let update = UpdateConfig { config, table_metadata, schema_metadata, field_metadata };
    Ok(Pending::new(snapshot, update, Uncommitted::default()))
}
