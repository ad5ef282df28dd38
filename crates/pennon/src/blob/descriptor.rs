//! What a data file records of a blob, as a value and as an Arrow array.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, StringArray, StructArray, UInt8Array, UInt32Array, UInt64Array,
    cast::AsArray,
    types::{UInt8Type, UInt32Type, UInt64Type},
};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use pennon_format::Field;

use crate::{Error, Result};

/// Where a blob's bytes are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// In the data file, as every v1 blob is.
    #[default]
    Inline,
    /// In a part of the sidecar `id`.
    Packed,
    /// In the whole of the sidecar `id`.
    Dedicated,
    /// At `uri`, which is relative to the base `id` unless that is 0. Size 0 is the whole file.
    External,
    /// At `uri` under the root of the data file's table.
    Managed,
    /// At `uri` under the base `id`.
    ManagedInBase,
}

impl Kind {
    pub fn from_number(number: u8) -> Result<Self> {
        use Kind::*;
        let kinds = [Inline, Packed, Dedicated, External, Managed, ManagedInBase];
        let unknown = || Error::unsupported(format!("blobs of kind {number} are not supported"));
        kinds.get(usize::from(number)).copied().ok_or_else(unknown)
    }

    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::ManagedInBase)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Descriptor {
    pub kind: Kind,
    pub position: u64,
    pub size: u64,
    pub id: u32,
    pub uri: String,
}

impl Descriptor {
    /// Whether the table holds any bytes for this blob.
    pub fn has_stored_bytes(&self) -> bool {
        self.kind != Kind::External && self.size > 0
    }

    /// The descriptor at `slot` of an array of either version; `None` for a null blob.
    pub fn at(array: &ArrayRef, slot: usize) -> Result<Option<Self>> {
        let array = array.as_struct();
        let number = |column: &ArrayRef| column.as_primitive::<UInt64Type>().value(slot);
        Ok(match array.columns() {
            _ if array.is_null(slot) => None,
            [position, size] => {
                Some(Self { position: number(position), size: number(size), ..Self::default() })
            }
            [kind, position, size, id, uri] => Some(Self {
                kind: Kind::from_number(kind.as_primitive::<UInt8Type>().value(slot))?,
                position: number(position),
                size: number(size),
                id: id.as_primitive::<UInt32Type>().value(slot),
                uri: uri.as_string::<i32>().value(slot).into(),
            }),
            _ => return Err(Error::invalid("only whole blobs can be read, not their parts")),
        })
    }

    /// An array of the type that a file holds for the blob `field`.
    pub fn array(field: &Field, all: &[Self], nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let DataType::Struct(fields) = field.in_file().stored_type()? else {
            return Err(Error::invalid(format!("{:?} is not a blob column", field.name)));
        };
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(UInt64Array::from_iter_values(all.iter().map(|one| one.position))),
            Arc::new(UInt64Array::from_iter_values(all.iter().map(|one| one.size))),
        ];
        if field.is_blob_v2() {
            let kinds = UInt8Array::from_iter_values(all.iter().map(|one| one.kind as u8));
            columns.insert(0, Arc::new(kinds));
            columns.push(Arc::new(UInt32Array::from_iter_values(all.iter().map(|one| one.id))));
            columns.push(Arc::new(StringArray::from_iter_values(all.iter().map(|one| &one.uri))));
        }
        Ok(Arc::new(StructArray::try_new(fields, columns, nulls)?))
    }
}
