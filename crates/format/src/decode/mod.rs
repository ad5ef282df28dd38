//! From a field's columns to an Arrow array. Values go to a [`Sink`] per leaf, and levels become
//! the validity and offsets of a [`Node`] per field.

mod categories;
mod column;
mod decoder;
pub(crate) mod scratch;
mod sink;
mod strings;
mod tree;
mod unravel;
mod validity;

pub(crate) use categories::{Categories, SMALL_DICTIONARY_BYTES, key_capacity};
pub(crate) use column::width_of;
pub use column::{Column, Rows};
pub use decoder::Decoder;
pub(crate) use sink::{Items, Sink};
pub(crate) use strings::{StringItems, Strings};
pub(crate) use unravel::{Leaf, Node, NodeKind, positions};
pub(crate) use validity::Validity;
