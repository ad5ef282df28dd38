//! The forms of a blob field.
//!
//! | | declared in the manifest | in a data file |
//! |---|---|---|
//! | v1 | `large_binary`, marked `lance-encoding:blob` | `struct<position, size>` |
//! | v2 | `struct<data, uri[, position, size]>`, extension `lance.blob.v2` | `struct<kind, position, size, blob_id, blob_uri>` |

use super::{EXTENSION_METADATA, EXTENSION_NAME, Field, PACKED};
use crate::{Error, FileVersion, Result};

const MARKER: &str = "lance-encoding:blob";
const MARKER_V2: &str = "lance-encoding:blob-v2";
const EXTENSION: &str = "lance.blob.v2";

type Parts = [(&'static str, &'static str)];
const VALUE: &Parts =
    &[("data", "large_binary"), ("uri", "string"), ("position", "uint64"), ("size", "uint64")];
const DESCRIPTOR_V1: &Parts = &[("position", "uint64"), ("size", "uint64")];
const DESCRIPTOR_V2: &Parts = &[
    ("kind", "uint8"),
    ("position", "uint64"),
    ("size", "uint64"),
    ("blob_id", "uint32"),
    ("blob_uri", "string"),
];

fn children(parts: &Parts, nullable: bool) -> Vec<Field> {
    let child = |&(name, logical_type): &(&str, &str)| Field {
        id: -1,
        name: name.into(),
        logical_type: logical_type.into(),
        nullable,
        ..Field::default()
    };
    parts.iter().map(child).collect()
}

impl Field {
    /// Whether this is a blob of either version, as declared or as a descriptor.
    pub fn is_blob(&self) -> bool {
        self.is_blob_v1() || self.is_blob_v2()
    }

    /// Whether this field or a descendant is a blob.
    pub fn has_blobs(&self) -> bool {
        self.walk().any(Field::is_blob)
    }

    /// True of the declared field and of its descriptor.
    pub fn is_blob_v1(&self) -> bool {
        self.logical_type == "blob"
            || self.metadata.contains_key(MARKER)
                && (self.logical_type == "large_binary" || self.has_children(DESCRIPTOR_V1))
    }

    /// True of the declared field and of its descriptor.
    pub fn is_blob_v2(&self) -> bool {
        self.is_struct()
            && (self.setting(EXTENSION_NAME) == Some(EXTENSION)
                || self.metadata.contains_key(MARKER) && self.has_children(DESCRIPTOR_V2))
    }

    /// Whether this is a blob in its [`in_file`](Self::in_file) form.
    pub fn is_blob_descriptor(&self) -> bool {
        self.metadata.contains_key(MARKER)
            && (self.has_children(DESCRIPTOR_V1) || self.has_children(DESCRIPTOR_V2))
    }

    fn has_children(&self, parts: &Parts) -> bool {
        let own = self.children.iter().map(|child| (&*child.name, &*child.logical_type));
        own.eq(parts.iter().copied())
    }

    /// The field as a data file holds it: blob columns, at any depth, become descriptor structs,
    /// whose children have the id -1.
    pub fn in_file(&self) -> Field {
        let mut field = self.clone();
        field.describe_blobs();
        field
    }

    fn describe_blobs(&mut self) {
        if self.is_blob_v2() {
            self.children = children(DESCRIPTOR_V2, false);
            self.metadata.remove(EXTENSION_NAME);
            self.metadata.remove(EXTENSION_METADATA);
            self.metadata.remove(MARKER_V2);
            self.set(PACKED, "true");
            self.set(MARKER, "true");
        } else if self.is_blob_v1() {
            self.logical_type = "struct".into();
            self.children = children(DESCRIPTOR_V1, true);
            self.set(MARKER, "true");
        } else {
            self.children.iter_mut().for_each(Field::describe_blobs);
        }
    }

    /// A file's schema gives a descriptor's children no usable ids, so they are put back here.
    pub(super) fn restore_descriptor(&mut self) {
        if self.children.is_empty() && self.is_struct() && self.metadata.contains_key(MARKER) {
            self.children = children(DESCRIPTOR_V2, false);
        }
    }

    /// Turns a user's field with any of the blob markers into the form that `version` declares.
    pub(super) fn declare_blob(&mut self, version: FileVersion) -> Result<()> {
        let v2 = self.setting(EXTENSION_NAME) == Some(EXTENSION) || self.flag(MARKER_V2);
        if !v2 && !self.flag(MARKER) {
            // Readers go by the key's presence, whatever its value.
            self.metadata.remove(MARKER);
            return Ok(());
        }
        if self.has_children(DESCRIPTOR_V1) || self.has_children(DESCRIPTOR_V2) {
            return Err(Error::invalid(
                "it holds blob descriptors, not the blobs; write the dataset itself, or scan it \
                 with blob_handling=\"all_binary\"",
            ));
        }
        let bytes = matches!(self.logical_type.as_str(), "binary" | "large_binary");
        if !bytes && !self.has_children(VALUE) && !self.has_children(&VALUE[..2]) {
            return Err(Error::invalid(format!(
                "a blob must be binary, or struct<data: large_binary, uri: string>, not {}",
                self.logical_type
            )));
        }
        if version < FileVersion::V2_2 {
            if v2 {
                return Err(Error::unsupported(format!(
                    "blob v2 needs file version 2.2, not {version}; in older versions mark a \
                     large binary column with {MARKER}=true"
                )));
            }
            self.logical_type = "large_binary".into();
            self.children.clear();
            return Ok(());
        }
        if bytes {
            self.logical_type = "struct".into();
            self.children = children(&VALUE[..2], true);
        }
        self.metadata.remove(MARKER);
        self.set(EXTENSION_NAME, EXTENSION);
        Ok(())
    }
}
