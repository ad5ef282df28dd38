//! A change as plain data: what a version's record says, and what a caller may propose.

use std::collections::BTreeMap;

use pennon_format::{Schema, schema::FieldMessage};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    change::MetadataChanges,
    commit::{
        COMMIT_MESSAGE, OperationKind, Pending, Record, Terms,
        record::{self, Change},
    },
    index::IndexSegment,
    manifest::{DataFileMetadata, Fragment, FragmentMetadata, Index, LanceSchema},
    snapshot::Snapshot,
};

/// A change, and the version that it was worked out from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TransactionInfo {
    /// 0 for none, which only an append, an overwrite and a restore can do without.
    pub read_version: u64,
    pub operation: OperationInfo,
    pub uuid: String,
    pub tag: Option<String>,
    pub properties: BTreeMap<String, String>,
}

/// What a transaction does. A fragment that is in the table is given whole, as it is to become.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OperationInfo {
    Append {
        fragments: Vec<FragmentMetadata>,
    },
    Overwrite {
        new_schema: LanceSchema,
        fragments: Vec<FragmentMetadata>,
    },
    Delete {
        updated_fragments: Vec<FragmentMetadata>,
        deleted_fragment_ids: Vec<u64>,
        predicate: String,
    },
    Update(UpdateInfo),
    /// Adds columns. `fragments` are all of the table's.
    Merge {
        fragments: Vec<FragmentMetadata>,
        schema: LanceSchema,
        preserves_nullability: bool,
    },
    /// Drops or renames columns, or changes whether they may be null.
    Project {
        schema: LanceSchema,
        preserves_nullability: bool,
    },
    Restore {
        version: u64,
    },
    /// Puts the same rows into other fragments.
    Rewrite {
        groups: Vec<RewriteInfo>,
    },
    /// Fragment ids, each with a file that has new values of some columns for all its stored rows.
    DataReplacement {
        replacements: Vec<(u64, DataFileMetadata)>,
    },
    CreateIndex {
        new_indices: Vec<IndexSegment>,
        removed_indices: Vec<IndexSegment>,
    },
    UpdateConfig {
        config_updates: Option<MapChange>,
        table_metadata_updates: Option<MapChange>,
        schema_metadata_updates: Option<MapChange>,
        /// By field id.
        field_metadata_updates: BTreeMap<i32, MapChange>,
    },
    /// The first version of a clone or a branch. It can only be read.
    Clone {
        is_shallow: bool,
        ref_name: Option<String>,
        ref_version: u64,
        ref_path: String,
        branch_name: Option<String>,
    },
    /// One that is only known by name, and can only be read.
    Other {
        name: String,
    },
}

/// Deletes rows, replaces their values and adds others, in one version.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UpdateInfo {
    pub removed_fragment_ids: Vec<u64>,
    /// With more deleted rows, or with new files for some columns.
    pub updated_fragments: Vec<FragmentMetadata>,
    pub new_fragments: Vec<FragmentMetadata>,
    /// The fields that have new files. A commit sees that for itself.
    pub fields_modified: Vec<i32>,
    /// By fragment id, a Roaring bitmap of the rows whose values those files change; else all.
    pub updated_fragment_offsets: BTreeMap<u64, Vec<u8>>,
    /// The key by which new rows were found to be new. Another writer's new rows then conflict.
    pub key_fields: Vec<i32>,
}

/// Fragments that hold exactly the live rows of some others.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RewriteInfo {
    pub old_fragments: Vec<FragmentMetadata>,
    pub new_fragments: Vec<FragmentMetadata>,
}

/// A change to a map of text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MapChange {
    pub updates: MetadataChanges,
    /// Empties the map first.
    pub replace: bool,
}

impl TransactionInfo {
    pub fn new(read_version: u64, operation: OperationInfo) -> Self {
        let uuid = uuid::Uuid::new_v4().to_string();
        Self { read_version, operation, uuid, tag: None, properties: BTreeMap::new() }
    }

    pub fn message(&self) -> Option<&str> {
        self.properties.get(COMMIT_MESSAGE).map(String::as_str)
    }
}

/// The transaction that made a version, if its record was kept.
pub(crate) fn read(snapshot: &Snapshot, version: u64) -> Result<Option<TransactionInfo>> {
    let root = &snapshot.root;
    let file = match root.manifest_file(version, snapshot.manifest.file.naming)? {
        Some(file) => file,
        None => root.load(version)?.file,
    };
    let Some(bytes) = Record::bytes_of(root, &file)? else { return Ok(None) };
    let decoded = || {
        let record::Transaction { read_version, uuid, tag, properties, change } =
            Message::decode(&bytes[..])?;
        let other = || OperationInfo::Other { name: format!("{:?}", Record::decode(&bytes).kind) };
        let operation = change.map(described).transpose()?.unwrap_or_else(other);
        let tag = Some(tag).filter(|tag| !tag.is_empty());
        Ok(Some(TransactionInfo { read_version, operation, uuid, tag, properties }))
    };
    decoded().map_err(|error: Error| error.within(format_args!("the record of version {version}")))
}

/// A change for someone else to commit, unless it is none.
pub(crate) fn hand_over(change: Pending) -> Result<Option<TransactionInfo>> {
    if change.kind() == Some(OperationKind::Rewrite) {
        return Err(Error::unsupported("to hand a compaction over, plan it and run its tasks"));
    }
    let (version, Terms { properties, .. }) = (change.read_version(), change.terms.clone());
    let operation = change.into_record()?.map(described).transpose()?;
    let info = |operation| TransactionInfo::new(version.unwrap_or(0), operation);
    Ok(operation.map(|operation| TransactionInfo { properties, ..info(operation) }))
}

fn described(change: Change) -> Result<OperationInfo> {
    let all = |fragments: &[Fragment]| fragments.iter().map(Into::into).collect();
    let schema = |fields: Vec<FieldMessage>, metadata| {
        Schema::from_messages(fields, metadata).map(|schema| LanceSchema::of(&schema))
    };
    let segments = |indices: &[Index]| -> Result<Vec<_>> {
        indices.iter().map(|it| IndexSegment::of(it, &it.coverage()?.unwrap_or_default())).collect()
    };
    Ok(match change {
        Change::Append(it) => OperationInfo::Append { fragments: all(&it.fragments) },
        Change::Overwrite(it) => OperationInfo::Overwrite {
            new_schema: schema(it.fields, it.schema_metadata)?,
            fragments: all(&it.fragments),
        },
        Change::Delete(it) => OperationInfo::Delete {
            updated_fragments: all(&it.updated),
            deleted_fragment_ids: it.removed,
            predicate: it.predicate,
        },
        Change::Update(it) => OperationInfo::Update(UpdateInfo {
            removed_fragment_ids: it.removed,
            updated_fragments: all(&it.updated),
            new_fragments: all(&it.new),
            fields_modified: it.fields_modified,
            updated_fragment_offsets: it.changed,
            key_fields: it.key_fields,
        }),
        Change::Merge(it) => OperationInfo::Merge {
            fragments: all(&it.fragments),
            schema: schema(it.fields, it.schema_metadata)?,
            preserves_nullability: it.preserves_nullability,
        },
        Change::Project(it) => OperationInfo::Project {
            schema: schema(it.fields, BTreeMap::new())?,
            preserves_nullability: it.preserves_nullability,
        },
        Change::Restore(it) => OperationInfo::Restore { version: it.version },
        Change::Rewrite(record::Rewrite { old, new, groups }) => {
            let early = (!old.is_empty()).then_some(record::Group { old, new });
            let group = |it: record::Group| RewriteInfo {
                old_fragments: all(&it.old),
                new_fragments: all(&it.new),
            };
            OperationInfo::Rewrite { groups: groups.into_iter().chain(early).map(group).collect() }
        }
        Change::DataReplacement(it) => OperationInfo::DataReplacement {
            replacements: it
                .replacements
                .iter()
                .map(|it| (it.fragment, (&it.file).into()))
                .collect(),
        },
        Change::CreateIndex(it) => OperationInfo::CreateIndex {
            new_indices: segments(&it.new)?,
            removed_indices: segments(&it.removed)?,
        },
        Change::UpdateConfig(it) => maps(it),
        Change::Clone(it) => OperationInfo::Clone {
            is_shallow: it.is_shallow,
            ref_name: it.source_branch,
            ref_version: it.source_version,
            ref_path: it.source_uri,
            branch_name: it.branch,
        },
    })
}

fn maps(record: record::UpdateConfig) -> OperationInfo {
    let map = |record::Entries { entries, replace }| MapChange {
        updates: entries.into_iter().map(|entry| (entry.key, entry.value)).collect(),
        replace,
    };
    let set = record.set_keys.into_iter().map(|(key, value)| (key, Some(value)));
    let removed = record.removed_keys.into_iter().map(|key| (key, None));
    let early = MapChange { updates: set.chain(removed).collect(), replace: false };
    let fields = record.field_metadata.into_iter().map(|(id, entries)| (id, map(entries)));
    OperationInfo::UpdateConfig {
        config_updates: record.config.map(map).or((!early.updates.is_empty()).then_some(early)),
        table_metadata_updates: record.table_metadata.map(map),
        schema_metadata_updates: record.schema_metadata.map(map),
        field_metadata_updates: fields.collect(),
    }
}
