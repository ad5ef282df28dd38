//! Transaction records: what a commit did, in the form from which other writers find conflicts.

use std::collections::BTreeMap;

use pennon_format::schema::FieldMessage;
use prost::{Message, bytes::Bytes};

use crate::Result;
use crate::manifest::{DataFile, Fragment, Index, ManifestFile, Root, TRANSACTIONS, parts};

/// Among a transaction's properties, the key of its message.
pub const COMMIT_MESSAGE: &str = "__lance_commit_message";

#[derive(Message)]
pub(crate) struct Transaction {
    #[prost(uint64, tag = "1")]
    pub read_version: u64,
    #[prost(string, tag = "2")]
    pub uuid: String,
    #[prost(string, tag = "3")]
    pub tag: String,
    #[prost(btree_map = "string, string", tag = "4")]
    pub properties: BTreeMap<String, String>,
    #[prost(oneof = "Change", tags = "100, 101, 102, 103, 104, 105, 106, 108, 109, 110, 111, 113")]
    pub change: Option<Change>,
}

#[derive(prost::Oneof)]
pub(crate) enum Change {
    #[prost(message, tag = "100")]
    Append(Contents),
    #[prost(message, tag = "101")]
    Delete(Delete),
    #[prost(message, tag = "102")]
    Overwrite(Overwrite),
    #[prost(message, tag = "103")]
    CreateIndex(CreateIndex),
    #[prost(message, tag = "104")]
    Rewrite(Rewrite),
    #[prost(message, tag = "105")]
    Merge(Contents),
    #[prost(message, tag = "106")]
    Restore(Restore),
    #[prost(message, tag = "108")]
    Update(Update),
    #[prost(message, tag = "109")]
    Project(Project),
    #[prost(message, tag = "110")]
    UpdateConfig(UpdateConfig),
    #[prost(message, tag = "111")]
    DataReplacement(DataReplacement),
    #[prost(message, tag = "113")]
    Clone(Origin),
}

/// An append has the first member, and a merge all.
#[derive(Message)]
pub(crate) struct Contents {
    #[prost(message, repeated, tag = "1")]
    pub fragments: Vec<Fragment>,
    #[prost(message, repeated, tag = "2")]
    pub fields: Vec<FieldMessage>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    pub schema_metadata: BTreeMap<String, Vec<u8>>,
    #[prost(bool, tag = "4")]
    pub preserves_nullability: bool,
}

#[derive(Message)]
pub(crate) struct Overwrite {
    #[prost(message, repeated, tag = "1")]
    pub fragments: Vec<Fragment>,
    #[prost(message, repeated, tag = "2")]
    pub fields: Vec<FieldMessage>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    pub schema_metadata: BTreeMap<String, Vec<u8>>,
    #[prost(btree_map = "string, string", tag = "4")]
    pub config: BTreeMap<String, String>,
}

#[derive(Message)]
pub(crate) struct Delete {
    #[prost(message, repeated, tag = "1")]
    pub updated: Vec<Fragment>,
    #[prost(uint64, repeated, tag = "2")]
    pub removed: Vec<u64>,
    #[prost(string, tag = "3")]
    pub predicate: String,
}

#[derive(Message)]
pub(crate) struct CreateIndex {
    #[prost(message, repeated, tag = "1")]
    pub new: Vec<Index>,
    #[prost(message, repeated, tag = "2")]
    pub removed: Vec<Index>,
}

#[derive(Message)]
pub(crate) struct Rewrite {
    /// With `new`, the only group of an early writer.
    #[prost(message, repeated, tag = "1")]
    pub old: Vec<Fragment>,
    #[prost(message, repeated, tag = "2")]
    pub new: Vec<Fragment>,
    #[prost(message, repeated, tag = "3")]
    pub groups: Vec<Group>,
}

#[derive(Message)]
pub(crate) struct Group {
    #[prost(message, repeated, tag = "1")]
    pub old: Vec<Fragment>,
    #[prost(message, repeated, tag = "2")]
    pub new: Vec<Fragment>,
}

#[derive(Message)]
pub(crate) struct Restore {
    #[prost(uint64, tag = "1")]
    pub version: u64,
}

#[derive(Message)]
pub(crate) struct Update {
    #[prost(uint64, repeated, tag = "1")]
    pub removed: Vec<u64>,
    #[prost(message, repeated, tag = "2")]
    pub updated: Vec<Fragment>,
    #[prost(message, repeated, tag = "3")]
    pub new: Vec<Fragment>,
    #[prost(int32, repeated, tag = "4")]
    pub fields_modified: Vec<i32>,
    #[prost(bool, tag = "7")]
    pub rewrites_columns: bool,
    /// By fragment id, a Roaring bitmap of the rows whose values were replaced.
    #[prost(btree_map = "uint64, bytes", tag = "10")]
    pub changed: BTreeMap<u64, Vec<u8>>,
    /// Pennon's own: the key by which a merge found that its inserted rows were new.
    #[prost(int32, repeated, tag = "1000")]
    pub key_fields: Vec<i32>,
}

#[derive(Message)]
pub(crate) struct DataReplacement {
    #[prost(message, repeated, tag = "1")]
    pub replacements: Vec<Replacement>,
}

#[derive(Message)]
pub(crate) struct Replacement {
    #[prost(uint64, tag = "1")]
    pub fragment: u64,
    #[prost(message, required, tag = "2")]
    pub file: DataFile,
}

/// What a clone or a branch was made from.
#[derive(Message)]
pub(crate) struct Origin {
    #[prost(bool, tag = "1")]
    pub is_shallow: bool,
    #[prost(string, optional, tag = "2")]
    pub source_branch: Option<String>,
    #[prost(uint64, tag = "3")]
    pub source_version: u64,
    #[prost(string, tag = "4")]
    pub source_uri: String,
    #[prost(string, optional, tag = "5")]
    pub branch: Option<String>,
}

#[derive(Message)]
pub(crate) struct Project {
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<FieldMessage>,
    #[prost(bool, tag = "2")]
    pub preserves_nullability: bool,
}

#[derive(Message)]
pub(crate) struct UpdateConfig {
    /// With `removed_keys`, how early writers recorded `config`.
    #[prost(btree_map = "string, string", tag = "1")]
    pub set_keys: BTreeMap<String, String>,
    #[prost(string, repeated, tag = "2")]
    pub removed_keys: Vec<String>,
    #[prost(message, optional, tag = "6")]
    pub config: Option<Entries>,
    #[prost(message, optional, tag = "7")]
    pub table_metadata: Option<Entries>,
    #[prost(message, optional, tag = "8")]
    pub schema_metadata: Option<Entries>,
    #[prost(btree_map = "int32, message", tag = "9")]
    pub field_metadata: BTreeMap<i32, Entries>,
}

#[derive(PartialEq, Message)]
pub(crate) struct Entries {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Entry>,
    #[prost(bool, tag = "2")]
    pub replace: bool,
}

#[derive(PartialEq, Message)]
pub(crate) struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, optional, tag = "2")]
    pub value: Option<String>,
}

/// Every operation that Lance has, in the order of its field number from 100.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OperationKind {
    Append,
    Delete,
    Overwrite,
    CreateIndex,
    Rewrite,
    Merge,
    Restore,
    ReserveFragments,
    Update,
    Project,
    UpdateConfig,
    DataReplacement,
    UpdateMemWalState,
    Clone,
    UpdateBases,
    Unknown,
}

/// What is read of any writer's transaction. The rest is learnt by comparing manifests.
pub(crate) struct Record {
    pub kind: OperationKind,
    pub restores: Option<u64>,
    pub message: Option<String>,
}

/// A transaction, as far as it can be read without its operation.
#[derive(Message)]
struct Notes {
    #[prost(btree_map = "string, string", tag = "4")]
    properties: BTreeMap<String, String>,
}

impl Record {
    /// The record of the change that made a version, if it was kept.
    pub(crate) fn of(root: &Root, version: &ManifestFile) -> Result<Option<Self>> {
        Ok(Self::bytes_of(root, version)?.map(|bytes| Self::decode(&bytes)))
    }

    pub(crate) fn bytes_of(root: &Root, version: &ManifestFile) -> Result<Option<Bytes>> {
        let place = version.transaction()?;
        match place.inline {
            None if !place.file.is_empty() => Self::bytes_in(root, &place.file),
            inline => Ok(inline),
        }
    }

    /// The record in the file `name` of `_transactions`, if it is there.
    pub(crate) fn read(root: &Root, name: &str) -> Result<Option<Self>> {
        Ok(Self::bytes_in(root, name)?.map(|bytes| Self::decode(&bytes)))
    }

    fn bytes_in(root: &Root, name: &str) -> Result<Option<Bytes>> {
        match Root::read_small(&root.store, &[format!("{TRANSACTIONS}/{name}")]).remove(0) {
            Err(error) if error.kind() == crate::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Self {
        let kind = Self::kind(bytes).unwrap_or(OperationKind::Unknown);
        let whole =
            (kind == OperationKind::Restore).then(|| Transaction::decode(bytes).ok()?.change);
        let restores = match whole.flatten() {
            Some(Change::Restore(Restore { version })) => Some(version),
            _ => None,
        };
        let message =
            Notes::decode(bytes).ok().and_then(|mut it| it.properties.remove(COMMIT_MESSAGE));
        Self { kind, restores, message }
    }

    fn kind(bytes: &[u8]) -> Option<OperationKind> {
        use OperationKind::*;
        #[rustfmt::skip]
        const KINDS: [OperationKind; 15] = [
            Append, Delete, Overwrite, CreateIndex, Rewrite, Merge, Restore, ReserveFragments, Update,
            Project, UpdateConfig, DataReplacement, UpdateMemWalState, Clone, UpdateBases,
        ];
        let number = parts(bytes).find_map(|(tag, _)| tag.checked_sub(100))?;
        KINDS.get(number as usize).copied()
    }
}
