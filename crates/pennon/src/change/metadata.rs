//! The maps of text that a table, its schema and its fields carry.

use std::collections::BTreeMap;

use pennon_format::Field;

use crate::{
    Dataset, Error, Result,
    commit::{ConfigUpdate, MapUpdate, Operation},
    write::Uncommitted,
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

/// In each update, `replace` removes the keys that are not given.
impl Dataset {
    /// The table's own metadata, which is apart from its schema's.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        self.manifest.head.table_metadata.clone()
    }

    /// The table's settings, such as `lance.compaction.target_rows_per_fragment`.
    pub fn config(&self) -> BTreeMap<String, String> {
        self.manifest.head.config.clone()
    }

    pub fn update_metadata(&self, changes: &MetadataChanges, replace: bool) -> Result<Self> {
        self.update_maps(ConfigUpdate {
            table_metadata: Some(map_update(changes, replace)),
            ..Default::default()
        })
    }

    pub fn update_config(&self, changes: &MetadataChanges, replace: bool) -> Result<Self> {
        self.update_maps(ConfigUpdate {
            config: Some(map_update(changes, replace)),
            ..Default::default()
        })
    }

    pub fn update_schema_metadata(&self, changes: &MetadataChanges, replace: bool) -> Result<Self> {
        self.update_maps(ConfigUpdate {
            schema_metadata: Some(map_update(changes, replace)),
            ..Default::default()
        })
    }

    /// `changes` is keyed by path. Keys that say how a field is stored cannot be changed.
    pub fn update_field_metadata(
        &self,
        changes: &BTreeMap<String, MetadataChanges>,
        replace: bool,
    ) -> Result<Self> {
        let mut update = ConfigUpdate::default();
        for (path, changes) in changes {
            let old = self.manifest.schema.field_by_path(path)?;
            change_field(&mut old.clone(), changes, replace, path)?;
            update.field_metadata.insert(old.id, map_update(changes, replace));
        }
        self.update_maps(update)
    }

    fn update_maps(&self, update: ConfigUpdate) -> Result<Self> {
        self.commit(Operation::UpdateConfig(update), Uncommitted::default())
    }
}
