//! Describing how a table's columns are stored.

use std::collections::BTreeSet;

use crate::{Dataset, Projection, Result, interrupt};

/// How one top-level column is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnStorage {
    pub name: String,
    /// The size of its pages, and of the blobs that the table stores for it.
    pub bytes: u64,
    /// The distinct layouts and codecs of its pages.
    pub encodings: Vec<String>,
    /// The most pages that it, or a field inside it, has in one file.
    pub pages: usize,
}

impl Dataset {
    /// The size and encodings of each column, from every data file's metadata and descriptors.
    pub fn column_storage(&self) -> Result<Vec<ColumnStorage>> {
        let plan = self.plan(&Projection::all())?;
        let mut totals = vec![(0u64, BTreeSet::new(), 0); plan.inputs.stored.len()];
        let positions: Vec<_> = (0..self.manifest.fragments.len()).collect();
        for group in positions.chunks(self.fragments_at_once()) {
            interrupt::check()?;
            for bound in self.bind(&plan.inputs, group, false)? {
                for (home, (bytes, encodings, pages)) in bound.homes.iter().zip(&mut totals) {
                    for part in home.parts() {
                        *bytes = bytes.saturating_add(part.column.stored_bytes());
                        encodings.extend(part.column.encodings());
                        *pages = part.column.pages().max(*pages);
                    }
                }
                self.release(self.manifest.fragments[bound.fragment].id);
            }
        }
        for ((bytes, ..), field) in totals.iter_mut().zip(&self.manifest.schema.fields) {
            *bytes = bytes.saturating_add(crate::blob::stored_bytes(self, field)?);
        }
        let columns =
            plan.inputs.stored.iter().zip(totals).map(|(stored, (bytes, encodings, pages))| {
                let (name, encodings) =
                    (stored.field.name.clone(), encodings.into_iter().collect());
                ColumnStorage { name, bytes, encodings, pages }
            });
        Ok(columns.collect())
    }
}
