//! Changes that a caller describes, out of files that workers have written.
//!
//! Nothing is taken on trust. Fragments are compared with the version that was read, and each new
//! file with its own footer. What differs then becomes one of the operations that Pennon's own
//! changes use, with their rules for conflicts, indices and row ids.

mod fields;
mod files;
mod fragments;
pub(crate) mod growth;
mod info;

use std::{collections::HashSet, sync::Arc};

pub(super) use fields::storage;
use files::Inspection;
pub(crate) use files::fragment_of_file;
use fragments::{Edits, compare, existing, stale};
pub use growth::Growth;
pub use info::{MapChange, OperationInfo, RewriteInfo, TransactionInfo, UpdateInfo};
pub(crate) use info::{hand_over, read};

use super::{WriteMode, WriteOptions, compact, indexing::segments, insert::Target, metadata};
use crate::{
    Error, Result,
    commit::{
        DataReplacement, Delete, Merge, NEW_ROW, Operation, Pending, Project, Restore,
        RewriteGroup, RowCounts, Update, carry_lineage,
    },
    file::Uncommitted,
    manifest::{DataFile, Fragment, FragmentMetadata, LanceSchema, Manifest},
    snapshot::{Snapshot, Table},
};

/// No file that `info` names is ever removed.
pub(crate) fn check(uri: &str, info: &TransactionInfo, options: &WriteOptions) -> Result<Pending> {
    let table = options.table(uri)?;
    let base = match (table.root.latest_version()?, info.read_version) {
        (Some(_), version @ 1..) => Some(table.root.load(version)?),
        _ => table.root.try_latest()?,
    };
    let all = |given: &[FragmentMetadata]| given.iter().map(Fragment::from).collect();
    let mut pending = match (&info.operation, base.map(Arc::new)) {
        (OperationInfo::Overwrite { new_schema, fragments }, base) => {
            overwrite(table, base, new_schema, all(fragments), options)?
        }
        (_, None) => return Err(table.root.no_table()),
        (OperationInfo::Append { fragments }, base) => {
            let options = WriteOptions { mode: WriteMode::Append, ..options.clone() };
            write(Target::new(table, base, None, options)?, all(fragments))?
        }
        (OperationInfo::Restore { version }, Some(base)) => {
            table.root.load(*version)?;
            ready(&table.at(base)?, Restore { version: *version })
        }
        _ if info.read_version == 0 => {
            return Err(Error::invalid("this operation needs the version that it was made from"));
        }
        (operation, Some(base)) => {
            base.check_writable()?;
            change(&table.at(base)?, operation)?
        }
    };
    pending.terms.uuid = Some(info.uuid.clone());
    pending.terms.tag = info.tag.clone().unwrap_or_default();
    pending.terms.properties = options.properties.clone();
    pending.terms.properties.extend(info.properties.clone());
    Ok(pending)
}

fn ready(snapshot: &Snapshot, operation: impl Operation + 'static) -> Pending {
    Pending::new(snapshot, operation, Uncommitted::default())
}

/// Appends or overwrites with new fragments.
pub(super) fn write(mut target: Target, mut fragments: Vec<Fragment>) -> Result<Pending> {
    let nothing = Manifest::default();
    let base = target.base.as_deref().unwrap_or(&nothing);
    let mut inspection = Inspection::new(&target.table, base, &target.schema);
    inspection.new_fragments(&mut fragments)?;
    if !target.appends() {
        target.schema = inspection.into_schema();
    }
    Ok(target.pending(fragments, Uncommitted::default()))
}

fn overwrite(
    table: Table,
    base: Option<Arc<Manifest>>,
    schema: &LanceSchema,
    fragments: Vec<Fragment>,
    options: &WriteOptions,
) -> Result<Pending> {
    let schema = schema.checked()?;
    let files = fragments.iter().flat_map(|fragment| &fragment.files);
    let file_version = options.file_version.or(files.filter_map(|file| file.version().ok()).max());
    let options = WriteOptions { mode: WriteMode::Overwrite, file_version, ..options.clone() };
    let mut target = Target::new(table, base, Some(&schema.to_arrow()?), options)?;
    // Ids that are simply counted from 0 are left to the table, as the workers left them.
    if !schema.walk().zip(0..).all(|(field, id)| field.id == id) {
        target.schema = schema;
    }
    write(target, fragments)
}

fn change(snapshot: &Snapshot, operation: &OperationInfo) -> Result<Pending> {
    let (manifest, schema) = (&*snapshot.manifest, &snapshot.manifest.schema);
    match operation {
        OperationInfo::Delete { updated_fragments, deleted_fragment_ids, predicate } => {
            let Edits { deleted: rows, deletion_files, new_files, .. } =
                current(snapshot, updated_fragments, deleted_fragment_ids)?;
            if let Some((id, _)) = new_files.first() {
                return Err(stale(snapshot, *id, "has other data files"));
            }
            let counts = RowCounts { deleted: rows.len(), ..RowCounts::default() };
            let delete = Delete { rows, predicate: predicate.clone(), deletion_files };
            Ok(ready(snapshot, delete).counting(counts))
        }
        OperationInfo::Update(given) => update(snapshot, given),
        OperationInfo::DataReplacement { replacements } => {
            let mut columns: Vec<_> =
                replacements.iter().map(|(id, file)| (*id, DataFile::from(file))).collect();
            let mut inspection = Inspection::new(snapshot, manifest, schema);
            fragments::inspect(snapshot, &mut inspection, &mut columns, false)?;
            Ok(ready(snapshot, DataReplacement(Update { columns, ..Update::default() })))
        }
        OperationInfo::Merge { fragments, schema, .. } => merge(snapshot, fragments, schema),
        OperationInfo::Project { schema, .. } => {
            let schema = schema.checked()?;
            let mut inspection = Inspection::new(snapshot, manifest, &schema);
            inspection.doubtful = fields::stricter_columns(manifest, &schema)?;
            let preserves_nullability = inspection.doubtful.is_empty();
            fragments::inspect(snapshot, &mut inspection, &mut [], true)?;
            Ok(ready(snapshot, Project { schema, preserves_nullability }))
        }
        OperationInfo::Rewrite { groups } => rewrite(snapshot, groups),
        OperationInfo::CreateIndex { new_indices, removed_indices } => {
            segments::exchange(snapshot, new_indices, removed_indices)
        }
        OperationInfo::UpdateConfig {
            config_updates: config,
            table_metadata_updates: table,
            schema_metadata_updates: schema,
            field_metadata_updates: fields,
        } => metadata::update_all(snapshot, [config, table, schema], fields),
        _ => Err(Error::unsupported("this operation can be read, but not committed")),
    }
}

/// What has been done to fragments whose deleted rows must be those of this version, or more.
fn current(snapshot: &Snapshot, updated: &[FragmentMetadata], removed: &[u64]) -> Result<Edits> {
    let edits = compare(snapshot, &snapshot.manifest.schema, updated, removed)?;
    match edits.behind {
        Some(id) => Err(stale(snapshot, id, "has rows that were deleted")),
        None => Ok(edits),
    }
}

fn update(snapshot: &Snapshot, given: &UpdateInfo) -> Result<Pending> {
    let inspection = || Inspection::new(snapshot, &snapshot.manifest, &snapshot.manifest.schema);
    let Edits { deleted, deletion_files, new_files: mut columns, .. } =
        current(snapshot, &given.updated_fragments, &given.removed_fragment_ids)?;
    fragments::inspect(snapshot, &mut inspection(), &mut columns, false)?;
    let mut new_fragments: Vec<_> = given.new_fragments.iter().map(Fragment::from).collect();
    inspection().new_fragments(&mut new_fragments)?;
    let origins = fragments::origins(snapshot, &new_fragments, &deleted)?;
    let moved = origins.iter().filter(|origin| **origin != NEW_ROW).count() as u64;
    let inserted = new_fragments.iter().map(|new| new.physical_rows).sum::<u64>() - moved;
    let counts = RowCounts { inserted, updated: moved, deleted: deleted.len() - moved };
    let update = Update {
        deleted,
        new_fragments,
        moved,
        inserted,
        origins,
        columns,
        changed: fragments::changed_rows(snapshot, &given.updated_fragment_offsets)?,
        key_fields: given.key_fields.clone(),
        deletion_files,
    };
    Ok(ready(snapshot, update).counting(counts))
}

fn merge(snapshot: &Snapshot, given: &[FragmentMetadata], schema: &LanceSchema) -> Result<Pending> {
    let (manifest, schema) = (&*snapshot.manifest, schema.checked()?);
    let stricter = fields::stricter_columns(manifest, &schema)?;
    // Rows that have been deleted since the workers read them stay so.
    let Edits { deleted, new_files: mut files, .. } = compare(snapshot, &schema, given, &[])?;
    let ids: HashSet<_> = given.iter().map(|fragment| fragment.id).collect();
    if let Some(Fragment { id, .. }) = manifest.fragments.iter().find(|it| !ids.contains(&it.id)) {
        return Err(Error::invalid(format!(
            "a Merge needs every fragment of the table, changed or not, but lacks fragment {id}"
        )));
    } else if let Some(id) = deleted.fragments().next() {
        return Err(stale(snapshot, id.into(), "has other deleted rows"));
    }
    let mut inspection = Inspection::new(snapshot, manifest, &schema);
    let is_old = |id: &&i32| manifest.schema.fields.iter().any(|field| field.id == **id);
    inspection.doubtful = stricter.iter().filter(is_old).copied().collect();
    fragments::inspect(snapshot, &mut inspection, &mut files, true)?;
    let schema = inspection.into_schema();
    Ok(ready(snapshot, Merge { schema, files, preserves_nullability: stricter.is_empty() }))
}

fn rewrite(snapshot: &Snapshot, given: &[RewriteInfo]) -> Result<Pending> {
    let manifest = &*snapshot.manifest;
    let mut groups = Vec::new();
    for RewriteInfo { old_fragments, new_fragments } in given {
        let Edits { deleted, new_files, .. } = current(snapshot, old_fragments, &[])?;
        let changed =
            deleted.fragments().map(u64::from).chain(new_files.iter().map(|it| it.0)).next();
        if let Some(id) = changed {
            return Err(stale(snapshot, id, "has other files"));
        }
        let mut old: Vec<_> = old_fragments.iter().map(|fragment| fragment.id).collect();
        old.sort_unstable();
        let mut new: Vec<_> = new_fragments.iter().map(Fragment::from).collect();
        Inspection::new(snapshot, manifest, &manifest.schema).new_fragments(&mut new)?;
        new.retain(|fragment| fragment.physical_rows > 0);
        check_same_rows(snapshot, &old, &new)?;
        groups.push(RewriteGroup { old, new });
    }
    Ok(compact::pending(snapshot, groups, Uncommitted::default()))
}

fn check_same_rows(snapshot: &Snapshot, ids: &[u64], new: &[Fragment]) -> Result<()> {
    let manifest = &*snapshot.manifest;
    let old = ids.iter().map(|id| existing(snapshot, *id)).collect::<Result<Vec<_>>>()?;
    let before: u64 = old.iter().map(|fragment| fragment.live_rows()).sum();
    let after: u64 = new.iter().map(Fragment::live_rows).sum();
    if old.is_empty() || before != after {
        let message =
            format!("a Rewrite cannot make {after} rows of the {before} in fragments {ids:?}");
        return Err(Error::invalid(message));
    } else if !manifest.has_stable_row_ids() {
        return Ok(());
    }
    let mut due = new.to_vec();
    carry_lineage(manifest, &old, &snapshot.root.deletions_of(manifest, &old)?, &mut due)?;
    for (given, due) in new.iter().zip(&due) {
        if !fragments::claimed_ids(given)?.iter().eq(fragments::claimed_ids(due)?.iter()) {
            return Err(Error::unsupported(
                "with stable row ids, a Rewrite must keep its rows in order, and give their ids",
            ));
        }
    }
    Ok(())
}
