//! Deleting a whole table, and nothing that merely lies at a mistyped path.

use super::{
    clone::{is_refusal, real_uri},
    refs::{Family, Kind},
    tags,
};
use crate::manifest::{Manifest, Naming, Root, VERSIONS};
use crate::{Error, ErrorKind, Result, snapshot::permit::real_place};

/// A namespace's marks on the folder of a table that is declared, or no longer listed.
const MARKS: [&str; 2] = [".lance-reserved", ".lance-deregistered"];

pub(crate) fn drop_table(given: &Root) -> Result<()> {
    let root = Root { store: real_place(&given.store, given.store.uri())? };
    let (store, uri) = (&root.store, given.store.uri());
    let refusal = |why: String| Err(Error::invalid(format!("{uri} was not dropped: {why}")));
    let names = store.list_names("")?;
    if names.is_empty() && store.list_dirs("")?.is_empty() {
        return match store.local_path().is_some_and(|path| path.is_dir()) {
            true => Ok(()),
            false => Err(root.no_table()),
        };
    }
    let (versions, family) = (root.list_versions()?, Family::around(&root));
    let (is_table, newest) = newest_readable(&root, &versions)?;
    if !is_table && !names.iter().any(|name| MARKS.contains(&name.as_str())) {
        return refusal(format!("it is not a table, having no readable manifest in {VERSIONS}"));
    } else if let Some(name) = &family.own {
        let main = family.main.store.uri();
        return refusal(format!("it is the branch {name:?} of {main}; delete it as a branch"));
    }
    let files: Vec<_> = store.list("")?.into_iter().map(|entry| entry.path).collect();
    if let Some(inner) = files.iter().find_map(|path| other_table(path)) {
        return refusal(format!("it holds another table, {inner}; drop or move that first"));
    }
    for tag in tags::each(&family)?.into_iter().flatten() {
        if let Some(clone) = tag.clone_uri().filter(|clone| may_borrow(&root, clone)) {
            return refusal(format!(
                "the shallow clone {clone} reads its files; drop that, or delete the tag {:?}",
                tag.name
            ));
        }
    }

    // With the mark, a drop that is cut short can be repeated. A full disk must not prevent one.
    _ = store.put(MARKS[0], b"reserved").and_then(|()| store.sync_dir(""));
    let paths: Vec<_> = versions.iter().map(|(version, naming)| naming.path(*version)).collect();
    // No older version may come to be the latest.
    for some in
        paths.split_last().iter().flat_map(|(last, older)| [*older, std::slice::from_ref(*last)])
    {
        root.remove_versions(some)?;
    }
    store.delete_many(&Vec::from_iter(files.iter().filter(|path| *path != MARKS[0])))?;
    store.delete_dir("")?;
    if given.store.local_path().is_some_and(|path| path.is_symlink()) {
        given.store.delete_dir("")?;
    }
    if let Some((above, _)) = store.parent() {
        above.sync_dir("")?;
    }
    newest.map_or(Ok(()), |manifest| release_sources(&root, &manifest))
}

/// Whether any manifest is sound, and the newest that can be decoded.
fn newest_readable(root: &Root, versions: &[(u64, Naming)]) -> Result<(bool, Option<Manifest>)> {
    for (_, manifest) in root.manifests(&Vec::from_iter(versions.iter().rev().copied())) {
        match manifest {
            Ok(manifest) => return Ok((true, Some(manifest))),
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok((true, None)),
            Err(error) if error.is_damage() => {}
            Err(error) => return Err(error),
        }
    }
    Ok((false, None))
}

/// The folder of the table that `path` is a manifest of, unless it is this one or a branch.
fn other_table(path: &str) -> Option<&str> {
    let (folder, name) = path.rsplit_once(&format!("/{VERSIONS}/"))?;
    Naming::parse(name).and((folder.split('/').next() != Some(Root::TREE)).then_some(folder))
}

/// Whether the table at `clone` has `source`, or a branch of it, for a base, or cannot be asked.
fn may_borrow(source: &Root, clone: &str) -> bool {
    let ask = || {
        let clone = Root { store: source.store.open_other(clone)? };
        let Some(manifest) = clone.try_latest()? else { return Ok(false) };
        let mut mains = sources(&clone, &manifest).map(|family| real_uri(&family.main));
        Ok::<_, Error>(mains.any(|main| main.is_ok_and(|main| main == source.store.uri())))
    };
    ask().unwrap_or(true)
}

/// The tables that a clone may have files in.
fn sources<'a>(clone: &'a Root, manifest: &'a Manifest) -> impl Iterator<Item = Family> + 'a {
    let tables = manifest.head.bases.iter().filter(|base| base.is_table);
    let stores = tables.filter_map(|base| clone.base(manifest, base.id).ok());
    stores.map(|(store, _)| Family::around(&Root { store }))
}

/// Deletes the tags that were made for a clone.
fn release_sources(clone: &Root, manifest: &Manifest) -> Result<()> {
    let release = |source: &Family| {
        let tags = tags::each(source)?.into_iter().flatten();
        let mut own = tags.filter(|tag| tag.clone_uri() == Some(clone.store.uri()));
        own.try_for_each(|tag| source.remove(Kind::Tag, &tag.name))
    };
    sources(clone, manifest).try_for_each(|source| match release(&source) {
        Err(error) if !is_refusal(&error) => Err(error.within(format_args!(
            "{} was dropped, but its tag in {} may be left",
            clone.store.uri(),
            source.main.store.uri()
        ))),
        _ => Ok(()),
    })
}
