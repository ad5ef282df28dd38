//! Changes to rows that a query engine has worked out: workers write them, and one commits them all.

use std::{collections::HashSet, iter::from_fn};

use arrow_array::RecordBatch;
use pennon_format::Schema;
use prost::Message;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{
    WriteOptions, add_columns, columns_where, delete, new_fragments,
    patch::{self, Patch},
    source::Uniform,
};
use crate::{
    Error, Result,
    commit::{Append, Merge, NEW_ROW, Pending, RowCounts, Update},
    conform::categories::Guard,
    error::check_count,
    file::Uncommitted,
    manifest::{DATA, DataFile, Fragment, Manifest},
    query::{Filter, Scan},
    rows::{FragmentRows, RowSet, RowSetBuilder, address},
    snapshot::{RowKeys, Snapshot},
    write::FragmentWriter,
};

/// What to do with some rows, which are named by their addresses in the version that was read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Edit {
    Delete(Vec<u64>),
    /// Whole rows take their place, at the end of the table. They keep their stable ids.
    Replace(Vec<u64>, RecordBatch),
    /// They stay where they are, with new values in [`EditOptions::set_columns`]. The addresses
    /// ascend from one to the next, and no other worker sets rows of the same fragments.
    Set(Vec<u64>, RecordBatch),
    Insert(RecordBatch),
}

/// What all the workers of one change, and its coordinator, agree on.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct EditOptions {
    /// Those that [`Edit::Set`] gives. They are written anew in each fragment that it touches.
    pub set_columns: Vec<String>,
    /// Added to the table, and null unless they are given. The edits then only set these columns, or
    /// only insert rows.
    pub new_columns: Option<arrow_schema::Schema>,
    /// Also deletes the rows that pass.
    pub delete_where: Option<Filter>,
    /// For the files. The mode, the storage options and the session are not used.
    pub write: WriteOptions,
}

/// A worker's part of a change. Serde carries it to the coordinator.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WrittenEdits(Vec<u8>);

#[derive(Message)]
struct Part {
    #[prost(bytes, tag = "1")]
    deleted: Vec<u8>,
    #[prost(bytes, tag = "2")]
    changed: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    new_fragments: Vec<Fragment>,
    /// Each has only its id and its new file.
    #[prost(message, repeated, tag = "4")]
    patched: Vec<Fragment>,
    #[prost(uint64, repeated, tag = "5")]
    origins: Vec<u64>,
    #[prost(uint64, tag = "6")]
    moved: u64,
    #[prost(uint64, tag = "7")]
    inserted: u64,
}

impl WrittenEdits {
    fn part(&self) -> Result<Part> {
        Part::decode(&self.0[..]).map_err(|_| Error::invalid("these are not a worker's edits"))
    }
}

fn packed(rows: &RowSet) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rows.to_treemap().serialize_into(&mut bytes)?;
    Ok(bytes)
}

fn unpacked(bytes: &[u8]) -> Result<RowSet> {
    let rows = RoaringTreemap::deserialize_from(bytes)?;
    let parts = rows.bitmaps().map(|(id, rows)| Ok((id, FragmentRows::of_bitmap(rows)?)));
    Ok(RowSet::of_parts(parts.collect::<Result<Vec<_>>>()?))
}

/// `base` as it is with the new columns.
fn widened(base: &Snapshot, options: &EditOptions) -> Result<Snapshot> {
    base.manifest.check_writable()?;
    let Some(columns) = &options.new_columns else { return Ok(base.clone()) };
    add_columns::new_columns(base, columns)?;
    let schema = add_columns::with_nulls(base, columns)?;
    base.table().at(Manifest { schema, ..Manifest::clone(&base.manifest) })
}

fn check_live(snapshot: &Snapshot, addresses: &[u64]) -> Result<()> {
    let live = snapshot.row_set(RowKeys::Addresses(addresses));
    let is_missing = |at: &&u64| match &live {
        Ok(live) => !live.contains(**at),
        Err(_) => (snapshot.manifest.fragment(address::fragment(**at).into()))
            .is_none_or(|own| u64::from(address::offset(**at)) >= own.physical_rows),
    };
    match addresses.iter().find(is_missing) {
        Some(at) => Err(Error::conflict(format!(
            "version {} has no row at address {at}: it may have been deleted, updated or compacted \
             since it was read. Nothing was committed; read the table again",
            snapshot.manifest.version
        ))),
        None => live.map(drop),
    }
}

/// Writes all edits but those that set columns, which it hands on.
struct Worker<'a> {
    snapshot: &'a Snapshot,
    set: &'a Schema,
    guards: (Guard, Guard),
    uniform: Option<Uniform>,
    writer: FragmentWriter,
    deleted: RowSetBuilder,
    /// How many addresses those were given as.
    deletions: u64,
    last_set: Option<u64>,
    part: Part,
}

impl Worker<'_> {
    fn take(&mut self, edit: Edit) -> Result<Option<Patch>> {
        if let Edit::Replace(addresses, rows) | Edit::Set(addresses, rows) = &edit
            && addresses.len() != rows.num_rows()
        {
            return Err(Error::invalid("an edit needs one address for each of its rows"));
        }
        match edit {
            Edit::Delete(addresses) => self.delete(&addresses)?,
            Edit::Replace(addresses, rows) => {
                self.delete(&addresses)?;
                if self.snapshot.manifest.has_stable_row_ids() {
                    let written = self.part.moved + self.part.inserted;
                    self.part.origins.resize(written as usize, NEW_ROW);
                    self.part.origins.extend(&addresses);
                }
                self.part.moved += self.write(&rows)?;
            }
            Edit::Insert(rows) => self.part.inserted += self.write(&rows)?,
            Edit::Set(addresses, _) if addresses.is_empty() => {}
            Edit::Set(addresses, values) => return self.patch(addresses, &values).map(Some),
        }
        Ok(None)
    }

    fn delete(&mut self, addresses: &[u64]) -> Result<()> {
        check_live(self.snapshot, addresses)?;
        self.deleted.add(addresses);
        self.deletions += addresses.len() as u64;
        Ok(())
    }

    fn write(&mut self, rows: &RecordBatch) -> Result<u64> {
        self.guards.0.check(rows)?;
        self.writer.write(rows).map(|()| rows.num_rows() as u64)
    }

    fn patch(&mut self, addresses: Vec<u64>, values: &RecordBatch) -> Result<Patch> {
        for &at in &addresses {
            match self.last_set.replace(at) {
                Some(last) if last == at => {
                    return Err(Error::invalid(format!("the row at address {at} is given twice")));
                }
                Some(last) if last > at => {
                    return Err(Error::invalid("the rows to set must come by ascending address"));
                }
                _ => {}
            }
        }
        if values.num_columns() != self.set.fields.len() {
            return Err(Error::invalid("an edit must give all the columns to set, and no others"));
        }
        check_live(self.snapshot, &addresses)?;
        self.guards.1.check(values)?;
        let uniform = match &mut self.uniform {
            Some(uniform) => uniform,
            none => none.insert(Uniform::new(self.set, values.schema_ref())?),
        };
        Ok(Patch { addresses, values: uniform.convert(values)? })
    }
}

pub(crate) fn write(
    base: &Snapshot,
    edits: impl IntoIterator<Item = Result<Edit>>,
    options: &EditOptions,
) -> Result<WrittenEdits> {
    let snapshot = &widened(base, options)?;
    let (store, schema) = (&snapshot.root.store, &snapshot.manifest.schema);
    let set = &columns_where(schema, |field| options.set_columns.contains(&field.name));
    if let Some(name) = options.set_columns.iter().find(|it| !set.by_name().contains_key(&***it)) {
        return Err(Error::invalid(format!("the table has no column {name:?}")));
    }
    let settings = options.write.file_settings(
        Some(&snapshot.manifest),
        snapshot.manifest.file_version()?,
        &snapshot.permit,
    );
    let mut worker = Worker {
        snapshot,
        set,
        guards: (Guard::new(schema)?, Guard::new(set)?),
        uniform: None,
        writer: FragmentWriter::new(store, schema, settings.clone())?,
        deleted: RowSetBuilder::default(),
        deletions: 0,
        last_set: None,
        part: Part::default(),
    };
    let mut edits = edits.into_iter();
    let patches =
        from_fn(|| edits.find_map(|edit| edit.and_then(|it| worker.take(it)).transpose()));
    let (update, mut written) = patch::apply_with(snapshot, set, settings, patches.fuse())?;
    let Worker { writer, deleted, deletions, part, .. } = worker;
    let ((new_fragments, files), deleted) = (writer.finish()?, deleted.finish());
    written.merge(files);
    if deleted.len() != deletions {
        return Err(twice());
    } else if !new_fragments.is_empty() || !update.columns.is_empty() {
        store.sync_dir(DATA)?; // The coordinator may be on another machine.
    }
    let patched = |(id, file)| Fragment { id, ..Fragment::new(vec![file], 0) };
    let part = Part {
        deleted: packed(&deleted)?,
        changed: packed(&update.changed)?,
        patched: update.columns.into_iter().map(patched).collect(),
        new_fragments,
        ..part
    };
    written.keep();
    Ok(WrittenEdits(part.encode_to_vec()))
}

fn twice() -> Error {
    Error::invalid("one change cannot edit a row twice")
}

/// All that the workers have done, as one update.
fn joined(base: &Snapshot, written: &[WrittenEdits]) -> Result<Update> {
    let (mut all, mut deleted, mut changed) = (Update::default(), Vec::new(), Vec::new());
    let mut patched = HashSet::new();
    for part in written {
        let part = part.part()?;
        let rows = part.new_fragments.iter().map(|new| new.physical_rows).sum();
        check_count("a worker's new fragments", rows, part.moved + part.inserted)?;
        if !part.origins.is_empty() {
            all.origins.resize((all.moved + all.inserted) as usize, NEW_ROW);
            all.origins.extend(part.origins);
        }
        (all.moved, all.inserted) = (all.moved + part.moved, all.inserted + part.inserted);
        all.new_fragments.extend(part.new_fragments);
        deleted.push(unpacked(&part.deleted)?);
        changed.push(unpacked(&part.changed)?);
        for Fragment { id, files, .. } in part.patched {
            if !patched.insert(id) || base.manifest.fragment(id).is_none() {
                return Err(Error::invalid(format!(
                    "one worker must set the rows of fragment {id}"
                )));
            }
            all.columns.extend(files.into_iter().map(|file| (id, file)));
        }
    }
    let deletions: u64 = deleted.iter().map(RowSet::len).sum();
    (all.deleted, all.changed) = (RowSet::union(deleted), RowSet::union(changed));
    let is_once = all.deleted.len() == deletions;
    if is_once && (&all.deleted & &all.changed).is_empty() { Ok(all) } else { Err(twice()) }
}

/// The workers' files are never removed.
pub(crate) fn gather(
    base: &Snapshot,
    written: &[WrittenEdits],
    options: &EditOptions,
) -> Result<Pending> {
    let (mut update, schema) =
        (joined(base, written)?, widened(base, options)?.manifest.schema.clone());
    if let Some(filter) = &options.delete_where {
        let passing = Scan::of(base).filter(filter.clone()).true_blob_sizes().row_set()?;
        update.deleted = &update.deleted | &(&passing - &update.changed);
    }
    let counts = RowCounts {
        inserted: update.inserted,
        updated: update.moved + update.changed.len(),
        deleted: update.deleted.len().saturating_sub(update.moved),
    };
    let pending = if options.new_columns.is_some() {
        with_new_columns(base, schema, update)?
    } else if update.new_fragments.is_empty() && update.columns.is_empty() {
        delete::of(base, update.deleted)
    } else {
        // Any column may be why the rows were taken for new ones.
        update.key_fields.extend(schema.walk().map(|it| it.id).filter(|_| update.inserted > 0));
        Pending::new(base, update, Uncommitted::default())
    };
    Ok(pending.counting(counts))
}

/// Lance has no one operation for columns and rows, so for rows this commits the columns.
fn with_new_columns(base: &Snapshot, schema: Schema, update: Update) -> Result<Pending> {
    let Update { deleted, new_fragments: fragments, columns: files, .. } = update;
    let is_old = |id: &i32| base.manifest.schema.walk().any(|field| field.id == *id);
    let sets_old = files.iter().any(|(_, file): &(_, DataFile)| file.fields.iter().any(is_old));
    if !deleted.is_empty() || sets_old || !files.is_empty() && !fragments.is_empty() {
        return Err(Error::unsupported(
            "edits that add columns only set those, or only insert rows",
        ));
    }
    let merge = Merge { schema, files, preserves_nullability: true };
    let columns = Pending::new(base, merge, Uncommitted::default());
    match fragments.is_empty() {
        true => Ok(columns),
        false => Ok(Pending::new(&columns.commit()?, Append { fragments }, Uncommitted::default())),
    }
}

pub(crate) fn discard(base: &Snapshot, written: &[WrittenEdits]) -> Result<()> {
    let parts = written.iter().map(WrittenEdits::part).collect::<Result<Vec<_>>>()?;
    let fragments = parts.iter().flat_map(|part| part.new_fragments.iter().chain(&part.patched));
    new_fragments::remove_files(&base.root, fragments)
}
