//! Changing the maps of text that a table carries.

use std::collections::BTreeMap;

use pennon_format::Schema;

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Error, Result,
    commit::record,
    manifest::{DataFile, Manifest},
};

#[derive(Default)]
pub(crate) struct UpdateConfig {
    pub config: Option<MapUpdate>,
    pub table_metadata: Option<MapUpdate>,
    pub schema_metadata: Option<MapUpdate>,
    /// By field id.
    pub field_metadata: BTreeMap<i32, MapUpdate>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct MapUpdate {
    /// `None` removes the key.
    pub entries: Vec<(String, Option<String>)>,
    /// Empties the map first.
    pub replace: bool,
}

impl Operation for UpdateConfig {
    fn kind(&self) -> OperationKind {
        OperationKind::UpdateConfig
    }

    fn new_files(&self) -> Vec<&DataFile> {
        Vec::new()
    }

    fn rows_after(&self, rows: u64) -> Option<u64> {
        Some(rows)
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::First
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        tip.all_known()?;
        let (old, new) = (tip.base, &*tip.newest);
        let field =
            |of: &Schema, id| of.field_by_id(id).map(|f| (f.name.clone(), f.metadata.clone()));
        let met = [
            self.config.as_ref().map(|to| to.meets(&old.head.config, &new.head.config)),
            (self.table_metadata.as_ref())
                .map(|to| to.meets(&old.head.table_metadata, &new.head.table_metadata)),
            (self.schema_metadata.as_ref())
                .map(|to| to.meets(&old.schema.metadata, &new.schema.metadata)),
            Some(
                self.field_metadata
                    .keys()
                    .any(|&id| field(&old.schema, id) != field(&new.schema, id)),
            ),
        ];
        if met.contains(&Some(true)) {
            return Err(tip.fatal("another writer changed the same metadata"));
        }
        Ok(())
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        let Manifest { head, schema, .. } = &mut draft.next;
        self.config.iter().for_each(|to| to.apply(&mut head.config));
        self.table_metadata.iter().for_each(|to| to.apply(&mut head.table_metadata));
        self.schema_metadata.iter().for_each(|to| to.apply(&mut schema.metadata));
        for (&id, to) in &self.field_metadata {
            let field = schema.field_by_id_mut(id);
            to.apply(&mut field.ok_or_else(|| Error::invalid(format!("no field {id}")))?.metadata);
        }
        Ok(Change::UpdateConfig(record::UpdateConfig {
            config: self.config.as_ref().map(MapUpdate::record),
            table_metadata: self.table_metadata.as_ref().map(MapUpdate::record),
            schema_metadata: self.schema_metadata.as_ref().map(MapUpdate::record),
            field_metadata: self.field_metadata.iter().map(|(id, to)| (*id, to.record())).collect(),
            ..Default::default()
        }))
    }
}

impl MapUpdate {
    pub(crate) fn apply<V: From<String>>(&self, map: &mut BTreeMap<String, V>) {
        if self.replace {
            map.clear();
        }
        for (key, value) in &self.entries {
            match value {
                Some(value) => map.insert(key.clone(), value.clone().into()),
                None => map.remove(key),
            };
        }
    }

    /// Whether the two maps differ in something that this update sets.
    fn meets<V: PartialEq>(
        &self,
        before: &BTreeMap<String, V>,
        after: &BTreeMap<String, V>,
    ) -> bool {
        (self.replace && before != after)
            || self.entries.iter().any(|(key, _)| before.get(key) != after.get(key))
    }

    fn record(&self) -> record::Entries {
        let entries = self.entries.iter().cloned().map(|(key, value)| record::Entry { key, value });
        record::Entries { entries: entries.collect(), replace: self.replace }
    }
}
