//! Renaming a table. On a disk, a table of the root moves to the folder of its new name. Any other
//! keeps its folder and gets another row in the catalog, since an object store cannot move one, and
//! branches and clones know their files by their paths.

use super::{
    DEREGISTERED, Directory, SUFFIX,
    catalog::{Kind, Object},
};
use crate::{Code, Error, Result, error::found, names};

impl Directory {
    pub(super) fn rename(&self, id: &[String], new_id: &[String]) -> Result<()> {
        let catalog = self.catalog()?;
        let (folder, row) = (self.folder_of(&catalog, id)?, catalog.get(id, Kind::Table));
        names::split(new_id)?;
        catalog.check_free(new_id, Kind::Table)?;
        if found(self.folder_of(&catalog, new_id))? {
            return Err(names::error(Code::TableAlreadyExists, new_id));
        }
        let plain =
            self.plain_folder(new_id).filter(|_| self.plain_folder(id) == Some(folder.clone()));
        if let (Some(root), Some(new_folder)) = (self.store.local_path(), plain)
            && !root.join(&new_folder).exists()
            && self.can_move(&folder)
        {
            // Between the steps the listing finds the table, under one name or the other.
            row.map_or(Ok(()), |row| self.change(|catalog| catalog.remove(row)))?;
            std::fs::rename(root.join(&folder), root.join(&new_folder)).map_err(|error| {
                Error::new(
                    Code::Internal,
                    format!("cannot rename {folder} to {new_folder}: {error}"),
                )
            })?;
            self.store.sync_dir("")?;
            let add = |_| self.change(|catalog| catalog.add(Object::table(new_id, &new_folder)));
            return row.map_or(Ok(()), add);
        } else if !self.catalogued {
            let message =
                "this table cannot leave its folder, so renaming it needs manifest_enabled=true";
            return Err(Error::new(Code::Unsupported, message));
        }
        self.change(|catalog| match row {
            Some(row) => catalog.remove(row).and_then(|()| catalog.add(row.renamed(new_id))),
            None if catalog.has_folder(&folder) => Err(names::error(Code::TableNotFound, id)),
            None => catalog.add(Object::table(new_id, &folder)),
        })?;
        // Other clients look for a name's own folder first, and must not take this one for it.
        let marker = format!("{folder}/{DEREGISTERED}");
        match self.plain_folder(new_id) {
            Some(own) if own == folder => Ok(self.store.delete(&marker)?),
            _ if folder.ends_with(SUFFIX) => Ok(self.store.put(&marker, b"renamed")?),
            _ => Ok(()),
        }
    }

    fn can_move(&self, folder: &str) -> bool {
        self.location(folder).open().is_ok_and(|table| {
            table.base_paths().is_empty()
                && table.branches().is_ok_and(|all| all.is_empty())
                && table.tags().is_ok_and(|all| all.iter().all(|tag| tag.clone_uri().is_none()))
        })
    }
}
