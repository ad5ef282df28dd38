//! Data files that a caller names, compared with what they really hold.

use std::collections::{BTreeMap, HashMap, HashSet};

use pennon_format::{Field, FileVersion, Schema, schema::CATEGORIES};

use super::fields::{Chain, chains, is_stored_alike};
use crate::{
    Error, ErrorKind, Result,
    change::{alter_columns::check_nulls, columns_where},
    conform::allow_nulls,
    file::{OpenFile, SharedFile},
    interrupt,
    manifest::{DataFile, Fragment, Manifest},
    snapshot::{Snapshot, Table},
};

/// How many files are open at once.
const ROUND: usize = 128;

/// Checks files for the table that `base` is to become.
pub(super) struct Inspection<'a> {
    table: &'a Table,
    base: &'a Manifest,
    schema: &'a Schema,
    expected: HashMap<i32, Chain<'a>>,
    /// The columns that take no nulls somewhere, and whose files do not vouch for that.
    pub doubtful: HashSet<i32>,
    /// By field id, the order that the files have for categories whose order the schema lacks.
    categories: BTreeMap<i32, String>,
}

fn by_id(schema: &Schema) -> HashMap<i32, Chain<'_>> {
    chains(schema).into_iter().map(|chain| (chain[chain.len() - 1].id, chain)).collect()
}

/// The field of each of a file's columns, with those that it lies within.
fn columns(schema: &Schema, version: FileVersion) -> Vec<Chain<'_>> {
    let mut all = chains(schema);
    all.retain(|chain| version == FileVersion::V2_0 || chain[chain.len() - 1].is_single_column());
    all
}

/// The names that tell one field from another. Those of lists' items do not.
fn names<'a>(chain: &Chain<'a>) -> Vec<&'a str> {
    let inner = chain.windows(2).filter(|pair| pair[0].is_struct()).map(|pair| pair[1]);
    [chain[0]].into_iter().chain(inner).map(|field| &*field.name).collect()
}

fn misfit(path: &str, why: impl std::fmt::Display) -> Error {
    let message = format!(
        "{path} was written for another schema than is being committed: {why}; give the workers \
         and the coordinator the same schema and options"
    );
    Error::new(ErrorKind::SchemaMismatch, message)
}

fn open(
    table: &Table,
    base: &Manifest,
    files: &[&DataFile],
) -> Result<Vec<std::sync::Arc<OpenFile>>> {
    let located = files.iter().map(|file| {
        let place = table.root.data_file(base, file);
        let (store, path) = place.map_err(|error| Error::invalid(error.to_string()))?;
        Ok((SharedFile::new(store, path, None), file.fields.len()))
    });
    OpenFile::open_all(located.collect::<Result<_>>()?)
}

impl<'a> Inspection<'a> {
    pub(super) fn new(table: &'a Table, base: &'a Manifest, schema: &'a Schema) -> Self {
        let (doubtful, categories) = Default::default();
        Self { table, base, schema, expected: by_id(schema), doubtful, categories }
    }

    /// Checks fragments that are new, and fills in the counts and sizes that they leave out.
    pub(super) fn new_fragments(&mut self, fragments: &mut [Fragment]) -> Result<()> {
        let mut files = Vec::new();
        for fragment in fragments.iter_mut() {
            if fragment.files.is_empty() || fragment.deletion_file.is_some() {
                return Err(Error::invalid(
                    "a new fragment needs a data file, and cannot have a deletion file: to keep \
                     deleted rows out, commit a Delete or a Merge",
                ));
            }
            check_distinct(&fragment.files)?;
            if fragment.physical_rows == 0 {
                let first = open(self.table, self.base, &[&fragment.files[0]])?;
                fragment.physical_rows = first[0].reader.rows();
            }
            files.extend(fragment.files.iter_mut().map(|file| (file, fragment.physical_rows)));
        }
        self.files(files)?;
        self.check_required(fragments.iter().zip(0..).map(|(it, id)| Fragment { id, ..it.clone() }))
    }

    /// Checks files, each of which must have that many rows.
    pub(super) fn files(&mut self, mut files: Vec<(&mut DataFile, u64)>) -> Result<()> {
        let paths: HashSet<_> = files.iter().map(|(file, _)| file.path.clone()).collect();
        let kept = self.base.data_files().filter(|file| paths.contains(&file.path));
        let kept: HashSet<_> = kept.map(|file| &file.path).collect();
        let renamed = if kept.is_empty() { HashMap::new() } else { by_id(&self.base.schema) };
        for round in files.chunks_mut(ROUND) {
            interrupt::check()?;
            let entries: Vec<_> = round.iter().map(|(file, _)| &**file).collect();
            for (open, (file, rows)) in open(self.table, self.base, &entries)?.iter().zip(round) {
                let (reader, path) = (&open.reader, &file.path);
                if file.size != 0 && file.size != reader.size() {
                    return Err(open.blame(Error::corrupt("it is not of the size written")));
                } else if *rows != reader.rows() || *rows > u32::MAX.into() {
                    let found = reader.rows();
                    let message = format!("{path} has {found} rows, and its fragment {rows}");
                    return Err(Error::invalid(message));
                } else if file.version().ok() != Some(reader.version()) {
                    let found = reader.version();
                    return Err(Error::invalid(format!(
                        "{path} is of file version {found}; say so"
                    )));
                }
                let stored = reader.schema().map_err(|error| open.blame(error))?;
                let renamed = kept.contains(path).then_some(&renamed);
                self.columns(file, &columns(&stored, reader.version()), renamed)?;
                file.size = reader.size();
            }
        }
        Ok(())
    }

    /// `renamed` is the table's present fields, for a file that it has already.
    fn columns(
        &mut self,
        file: &DataFile,
        stored: &[Chain],
        renamed: Option<&HashMap<i32, Chain>>,
    ) -> Result<()> {
        let misfit = |why: String| Err(misfit(&file.path, why));
        if file.fields.len() != file.column_indices.len() {
            return misfit("its entry has not one column index for each field".into());
        }
        for (id, column) in file.columns() {
            let Some(found) = stored.get(column) else {
                return misfit(format!("it has no column {column}"));
            };
            let shown = names(found).join(".");
            let Some(wanted) = self.expected.get(&id) else {
                if renamed.is_some() {
                    continue; // A dropped column.
                }
                return misfit(format!("it has {shown:?} as field {id}, which that schema lacks"));
            };
            let now = renamed.and_then(|fields| fields.get(&id)).unwrap_or(found);
            if names(wanted) != names(now) {
                let due = names(wanted).join(".");
                return misfit(format!("field {id} is {due:?}, but it has {shown:?} there"));
            }
            let pairs = || wanted.iter().zip(found);
            if wanted.len() != found.len() || !pairs().all(|(a, b)| is_stored_alike(a, b)) {
                return misfit(format!("it has {shown:?} in another type"));
            }
            let (wanted_leaf, found_leaf) = (wanted[wanted.len() - 1], found[found.len() - 1]);
            let is_packed = wanted_leaf.is_packed() && !wanted_leaf.is_blob();
            let packed = wanted_leaf.walk().zip(found_leaf.walk()).filter(|_| is_packed);
            if pairs().map(|(a, b)| (*a, *b)).chain(packed).any(|(a, b)| b.nullable && !a.nullable)
            {
                self.doubtful.insert(wanted[0].id);
            }
            let Some(order) = found_leaf.categories() else { continue };
            let known = match wanted_leaf.categories() {
                Some(known) => known,
                None => self.categories.entry(id).or_insert_with(|| order.into()),
            };
            if known != order {
                return misfit(format!(
                    "the workers wrote {shown:?} with different ordered categories"
                ));
            }
        }
        Ok(())
    }

    /// Reads the columns that are in doubt, or that a fragment lacks, for nulls that they forbid.
    pub(super) fn check_required(
        &mut self,
        fragments: impl Iterator<Item = Fragment> + Clone,
    ) -> Result<()> {
        let is_strict = |chain: &&Chain| {
            chain[chain.len() - 1].is_single_column() && chain.iter().any(|field| !field.nullable)
        };
        let strict: Vec<_> = self.expected.values().filter(is_strict).collect();
        for fragment in fragments.clone().take_while(|_| !strict.is_empty()) {
            let held = fragment.files.iter().flat_map(DataFile::columns).map(|(id, _)| id);
            let held: HashSet<_> = held.collect();
            let absent = strict.iter().filter(|chain| !held.contains(&chain[chain.len() - 1].id));
            self.doubtful.extend(absent.map(|chain| chain[0].id));
        }
        if self.doubtful.is_empty() {
            return Ok(());
        }
        let mut trial =
            Manifest { schema: self.schema.clone(), ..self.base.with_only(fragments.collect()) };
        trial.schema.fields.iter_mut().for_each(allow_nulls);
        let columns = columns_where(self.schema, |field| self.doubtful.contains(&field.id));
        match check_nulls(&self.table.afresh().at(trial)?, &columns)?.first() {
            None => Ok(()),
            Some(Fragment { id, .. }) => Err(Error::invalid(format!(
                "deleted rows of fragment {id} hold nulls that the schema forbids; use alter_columns"
            ))),
        }
    }

    /// The schema, in which new fields have the categories of their files.
    pub(super) fn into_schema(self) -> Schema {
        let mut schema = self.schema.clone();
        for (id, order) in self.categories {
            let field = schema.field_by_id_mut(id).expect("only its fields have been noted");
            field.metadata.insert(CATEGORIES.into(), order.into());
        }
        schema
    }
}

/// Fails if two of a fragment's files hold one field.
pub(super) fn check_distinct<'a>(files: impl IntoIterator<Item = &'a DataFile>) -> Result<()> {
    let mut held = HashSet::new();
    for file in files {
        if let Some(id) = file.fields.iter().find(|id| **id >= 0 && !held.insert(**id)) {
            let message =
                format!("{} would be the second home of field {id} in its fragment", file.path);
            return Err(Error::invalid(message));
        }
    }
    Ok(())
}

/// A fragment of just the file at `path`, whose columns are matched with the table's by name.
pub(crate) fn fragment_of_file(
    snapshot: &Snapshot,
    path: &str,
    base_id: Option<u32>,
) -> Result<Fragment> {
    let entry = DataFile { path: path.into(), base_id, ..DataFile::default() };
    let open = open(snapshot, &snapshot.manifest, &[&entry])?.remove(0);
    let (stored, version) =
        (open.reader.schema().map_err(|e| open.blame(e))?, open.reader.version());
    let place = |chain: &Chain| (names(chain).join("\0"), chain.len());
    let last = |chain: &Chain<'_>| chain.last().map_or(-1, |field: &&Field| field.id);
    let known = chains(&snapshot.manifest.schema);
    let known: HashMap<_, _> = known.iter().map(|chain| (place(chain), last(chain))).collect();
    let id = |chain: &Chain| {
        let lacking = || misfit(path, format!("the table has no {:?}", names(chain).join(".")));
        known.get(&place(chain)).copied().ok_or_else(lacking)
    };
    let ids = columns(&stored, version).iter().map(id).collect::<Result<_>>()?;
    let file = DataFile { base_id, ..DataFile::new(entry.path, ids, version, open.reader.size()) };
    Ok(Fragment::new(vec![file], open.reader.rows()))
}
