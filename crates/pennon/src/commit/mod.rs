//! Committing a change.

mod operation;

pub(crate) use operation::*;

use crate::Result;
use crate::manifest::{Manifest, Root};

pub(crate) fn commit(
    root: &Root,
    base: Option<&Manifest>,
    operation: Operation,
) -> Result<Manifest> {
    todo!()
}
