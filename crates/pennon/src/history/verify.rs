//! Reading all of a table, every version of it, to find what is damaged.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use pennon_format::schema::join_path;
use pennon_format::{Field, FileReader};
use pennon_store::Store;

use super::{At, branches, refs::Family, succession, tags};
use crate::{
    Error, ErrorKind, Result, blob,
    commit::{OperationKind, Record},
    error::check_count,
    file::{FileSource, check_rows},
    index::{Catalogue, IndexKind},
    manifest::{Fragment, Index, Manifest, Root},
    query::{Batches, Scan},
    read::Projection,
    snapshot::{Snapshot, Table},
};

/// The findings of [`verify`](crate::verify).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// Each fault once, however many versions it touches.
    pub damage: Vec<Damage>,
    pub latest_version: u64,
    /// The newest version that can be read whole. [`restore`](crate::Dataset::restore) makes it
    /// the latest.
    pub newest_intact: Option<u64>,
}

/// One fault in a table.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The newest version that it touches, unless it is in a tag or a branch's own file.
    pub version: Option<u64>,
    /// Names the file and, where known, the column.
    pub message: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.version {
            Some(version) => write!(f, "version {version}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

pub(crate) fn verify(mut table: Table, at: &At) -> Result<Verification> {
    if let At::Branch { name, .. } = at {
        let branch = Family::around(&table.root).find(name.as_deref())?;
        table = table.beside(branch);
    }
    Checker::new(table).run()
}

pub(crate) fn validate(snapshot: &Snapshot) -> Result<()> {
    let found = verify(snapshot.table(), &At::Latest)?;
    if found.damage.is_empty() {
        return Ok(());
    }
    let list: String = found.damage.iter().map(|damage| format!("\n  {damage}")).collect();
    let intact = match found.newest_intact {
        Some(version) => format!("the newest intact version is {version}"),
        None => "no version is intact".into(),
    };
    Err(Error::corrupt(format!("{} is damaged; {intact}{list}", snapshot.root.store.uri())))
}

struct Checker {
    table: Table,
    root: Arc<Root>,
    damage: Vec<Damage>,
    reported: HashSet<String>,
    /// Whether each thing already checked was intact. Versions share most of their files.
    verdicts: HashMap<String, bool>,
    /// The version checked last, and the ids of its damaged fragments.
    previous: Option<(Snapshot, HashSet<u64>)>,
    version: Option<u64>,
    /// The first thing met that could not be checked, for want of a feature.
    unchecked: Option<Error>,
}

impl Checker {
    fn new(table: Table) -> Self {
        let root = table.root.clone();
        let (damage, reported, verdicts) = Default::default();
        Self {
            table,
            root,
            damage,
            reported,
            verdicts,
            previous: None,
            version: None,
            unchecked: None,
        }
    }

    fn run(mut self) -> Result<Verification> {
        let root = self.root.clone();
        let mut versions = root.list_versions()?;
        versions.reverse();
        let (latest_version, _) = *versions.first().ok_or_else(|| root.no_table())?;
        // `fresh_start` is the oldest version so far that owes nothing to the one before it.
        let (mut newest_intact, mut fresh_start) = (None, u64::MAX);
        for (version, manifest) in root.manifests(&versions) {
            if let (Ok(before), Some((after, _))) = (&manifest, &self.previous) {
                let after = after.manifest.clone();
                let kind =
                    Record::of(&root, &after.file)?.map_or(OperationKind::Unknown, |it| it.kind);
                if matches!(kind, OperationKind::Overwrite | OperationKind::Restore) {
                    fresh_start = after.version;
                } else if !self.note(succession::check(before, &after, kind))? {
                    // Later versions have inherited its rows.
                    newest_intact = newest_intact.filter(|&newest| newest >= fresh_start);
                }
            }
            self.version = Some(version);
            let intact = match manifest.and_then(|manifest| self.table.afresh().at(manifest)) {
                Ok(snapshot) => self.check_version(snapshot)?,
                Err(error) => self.note(Err(error))?,
            };
            newest_intact = newest_intact.or(intact.then_some(version));
        }
        self.version = None;
        let family = Family::around(&root);
        for branch in branches::each(&family)? {
            self.note(branch.map(drop))?;
        }
        for tag in tags::each(&family)? {
            self.note(tag.and_then(|tag| {
                if tag.branch != family.own
                    || versions.iter().any(|(known, _)| *known == tag.version)
                {
                    return Ok(());
                }
                root.load(tag.version).map(drop).map_err(|e| e.within(format!("tag {}", tag.name)))
            }))?;
        }
        match self.unchecked {
            Some(error) if self.damage.is_empty() => Err(error),
            _ => Ok(Verification { damage: self.damage, latest_version, newest_intact }),
        }
    }

    /// Records a failure as damage, and says whether there was none.
    fn note(&mut self, outcome: Result<()>) -> Result<bool> {
        match outcome {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let place = self.version.map_or("a tag".into(), |it| format!("version {it}"));
                self.unchecked.get_or_insert(error.within(place + " cannot be verified"));
                Ok(false)
            }
            Err(error) if !error.is_damage() => Err(error),
            Err(error) => {
                if self.reported.insert(error.to_string()) {
                    self.damage.push(Damage { version: self.version, message: error.to_string() });
                }
                Ok(false)
            }
        }
    }

    fn once(&mut self, key: String, check: impl FnOnce(&mut Self) -> Result<bool>) -> Result<bool> {
        if let Some(&intact) = self.verdicts.get(&key) {
            return Ok(intact);
        }
        let intact = check(self)?;
        self.verdicts.insert(key, intact);
        Ok(intact)
    }

    fn check_version(&mut self, snapshot: Snapshot) -> Result<bool> {
        let manifest = &*snapshot.manifest;
        if !self.note(manifest.data_files().try_for_each(|file| file.version().map(drop)))? {
            return Ok(false);
        }
        let previous = self.previous.take();
        let previous = previous.filter(|(last, _)| last.manifest.schema == manifest.schema);
        let mut damaged = HashSet::new();
        for fragment in &manifest.fragments {
            let intact = match &previous {
                Some((last, damaged)) if last.manifest.fragment(fragment.id) == Some(fragment) => {
                    !damaged.contains(&fragment.id)
                }
                _ => self.check_fragment(&snapshot, fragment)?,
            };
            damaged.extend((!intact).then_some(fragment.id));
        }
        let mut intact = damaged.is_empty();
        for index in &manifest.indices {
            let key = format!("index {:?}", index.id);
            intact &= self.once(key, |checker| checker.check_index(&snapshot, index))?;
        }
        self.previous = Some((snapshot, damaged));
        Ok(intact)
    }

    fn check_fragment(&mut self, snapshot: &Snapshot, fragment: &Fragment) -> Result<bool> {
        let manifest = &*snapshot.manifest;
        let mut intact = self.note(check_entry(manifest, fragment))?;
        // A scan compares the rows that it finds live with the manifest's count.
        let live = Scan::of(snapshot).project(Projection::none()).fragments([fragment.short_id()]);
        intact &= self.note(live.batches().and_then(count).map(drop))?;
        for file in &fragment.files {
            let ids: HashSet<_> = file.fields.iter().collect();
            let held = |column: &&Field| column.walk().any(|field| ids.contains(&field.id));
            let columns: Vec<_> = manifest.schema.fields.iter().filter(held).collect();
            let live: Vec<_> = columns.iter().flat_map(|it| it.walk()).map(|it| it.id).collect();
            let (size, rows) = (file.size, fragment.physical_rows);
            intact &= self.once(format!("{file:?} {rows} {live:?}"), |checker| {
                let place = checker.root.data_file(manifest, file);
                let opened = place.and_then(|(store, path)| open(&store, &path, size, Some(rows)));
                let Ok(faults) = opened else { return checker.note(opened.map(drop)) };
                // A fault that a column shows is named better there.
                Ok(checker.check_columns(snapshot, fragment, &columns)?
                    && checker.note_all(faults)?)
            })?;
        }
        Ok(intact)
    }

    fn note_all(&mut self, faults: Vec<Error>) -> Result<bool> {
        faults.into_iter().try_fold(true, |_, fault| self.note(Err(fault)))
    }

    fn check_columns(
        &mut self,
        snapshot: &Snapshot,
        of: &Fragment,
        columns: &[&Field],
    ) -> Result<bool> {
        let read = |columns: &[&Field]| {
            let names = columns.iter().map(|column| join_path(&[&column.name]));
            let scan =
                Scan::of(snapshot).project(Projection::columns(names)).fragments([of.short_id()]);
            let rows = count(scan.with_deleted_rows().batches()?)?;
            check_count(format_args!("fragment {}", of.id), rows, of.physical_rows)
        };
        if let Err(error) = read(columns) {
            let faults: Vec<_> =
                columns.chunks(1).filter_map(|column| read(column).err()).collect();
            return self.note_all(if faults.is_empty() { vec![error] } else { faults });
        }
        let has_blobs = columns.iter().any(|column| column.has_blobs());
        let position = snapshot.manifest.position(of.id).filter(|_| has_blobs);
        self.note_all(position.map_or(Vec::new(), |position| blob::verify(snapshot, position)))
    }

    fn check_index(&mut self, snapshot: &Snapshot, index: &Index) -> Result<bool> {
        let manifest = &*snapshot.manifest;
        let is_known = IndexKind::of(index, manifest).is_ok();
        let mut intact = self.note(index.coverage().map(drop))?;
        // The oldest vector indices have one file, which is of another format.
        let is_lance = |path: &str| {
            path.ends_with(".lance") || path.ends_with(".idx") && index.files.len() > 1
        };
        for file in &index.files {
            let opened =
                self.root.index_file(manifest, index, &file.path).and_then(|(store, path)| {
                    match is_known && is_lance(&file.path) {
                        true => open(&store, &path, file.size, None),
                        false => check_size(&store, &path, file.size).map(|_| Vec::new()),
                    }
                });
            intact &= self.note_all(opened.unwrap_or_else(|error| vec![error]))?;
        }
        let catalogue = Catalogue::of(snapshot)?;
        let listed = catalogue.segments.iter().find(|it| intact && it.index.id == index.id);
        match listed.map_or(Ok(()), |listed| listed.warm(snapshot)) {
            // Reads do without such a segment.
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(intact),
            read => Ok(self.note(read)? && intact),
        }
    }
}

fn count(batches: Batches) -> Result<u64> {
    batches.map(|batch| Ok(batch?.num_rows() as u64)).sum()
}

/// What the manifest says of a fragment must agree with itself.
fn check_entry(manifest: &Manifest, fragment: &Fragment) -> Result<()> {
    let mut fields = HashSet::new();
    let mut stored = fragment.files.iter().flat_map(|file| &file.fields).filter(|id| **id >= 0);
    if let Some(field) = stored.find(|&&id| !fields.insert(id)) {
        return Err(Error::corrupt(format!("fragment {} stores field {field} twice", fragment.id)));
    }
    if fragment.row_ids.is_some() || !manifest.has_lineage_columns() {
        manifest.row_ids(fragment)?;
    }
    if !manifest.has_lineage_columns() {
        manifest.created_versions(fragment)?;
        manifest.updated_versions(fragment)?;
    }
    Ok(())
}

fn check_size(store: &Store, path: &str, recorded: u64) -> Result<u64> {
    let size = store.head(path)?.size;
    if recorded != 0 && size != recorded {
        let message = format!("the file has {size} bytes, but the manifest says {recorded}");
        return Err(Error::corrupt(message).within(store.locate(path)));
    }
    Ok(size)
}

/// Fails if a Lance file cannot be opened, and otherwise lists its checksums that fail.
fn open(store: &Store, path: &str, size: u64, rows: Option<u64>) -> Result<Vec<Error>> {
    let located = |error: Error| error.within(store.locate(path));
    let size = check_size(store, path, size)?;
    let source = FileSource::new(Arc::new(store.file(path, Some(size))?));
    let reader =
        FileReader::open(&source, size, 64 << 10).map_err(|error| located(error.into()))?;
    rows.map_or(Ok(()), |rows| check_rows(&reader, rows)).map_err(located)?;
    Ok(reader.verify(&source).into_iter().map(|error| located(error.into())).collect())
}
