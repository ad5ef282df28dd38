//! Row counts that a writer left out. Protobuf reads a missing number as 0, which would make a
//! table look empty.

use super::{Fragment, Manifest, Root};
use crate::{Error, Result, file::rows_in_file};

impl Root {
    /// Fills in the counts from the files, except for those in a format that cannot be read.
    pub(super) fn complete_counts(&self, manifest: &mut Manifest) -> Result<()> {
        for at in 0..manifest.fragments.len() {
            let fragment = &manifest.fragments[at];
            if manifest.check_counts_of(fragment).is_err() {
                continue;
            }
            if let (0, Some(file)) = (fragment.physical_rows, fragment.files.first()) {
                let (store, path) = self.data_file(manifest, file)?;
                manifest.fragments[at].physical_rows = rows_in_file(store, path)?;
            }
            let fragment = &manifest.fragments[at];
            if fragment.deletion_file.is_some() && fragment.deleted_rows() == 0 {
                let count = self.deletions(manifest, fragment)?.len();
                let file = &mut manifest.fragments[at].deletion_file;
                file.iter_mut().for_each(|file| file.deleted_rows = count);
            }
            manifest.fragments[at].check_counts()?;
        }
        Ok(())
    }
}

impl Manifest {
    /// Fails, naming their format, if only files that cannot be read know the number of rows.
    pub(crate) fn check_counted(&self) -> Result<()> {
        self.fragments.iter().try_for_each(|fragment| self.check_counts_of(fragment))
    }

    /// Writers from before they signed their manifests left the counts out, or got them wrong.
    fn check_counts_of(&self, fragment: &Fragment) -> Result<()> {
        match fragment.files.first() {
            Some(file) if fragment.physical_rows == 0 || self.head.writer.is_none() => {
                file.version().map(drop)
            }
            _ => Ok(()),
        }
    }
}

impl Fragment {
    /// What all other code takes for granted.
    pub(super) fn check_counts(&self) -> Result<()> {
        let fault = if self.physical_rows > u32::MAX.into() {
            "has more rows than 32 bits can address"
        } else if self.deleted_rows() > self.physical_rows {
            "has more deleted rows than rows"
        } else {
            return Ok(());
        };
        Err(Error::corrupt(format!("fragment {} {fault}", self.id)))
    }
}
