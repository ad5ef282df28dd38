//! Setting columns to expressions.

use std::{cell::RefCell, collections::HashSet};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field};
use pennon_expr::{BoundExpr, ColumnPath, Scope};
use pennon_format::Schema;

use super::{
    column_files::ColumnFiles,
    columns_where, file_settings,
    patch::{self, Patch},
    source::Uniform,
};
use crate::{
    Error, Result, blob,
    commit::{Pending, RowCounts, Update},
    conform::categories::Guard,
    file::Uncommitted,
    query::{Batches, Filter, Scan},
    read::{self, Projection},
    rows::{RowSet, RowSetBuilder, address},
    snapshot::Snapshot,
    write::FragmentWriter,
};

/// The rows to update.
pub(crate) enum Target {
    All,
    Where(Filter),
    Among(RowSet),
}

pub(crate) fn update(
    snapshot: &Snapshot,
    values: &[(&str, &str)],
    rows: &Target,
) -> Result<Pending> {
    snapshot.manifest.check_writable()?;
    Assignments::new(snapshot, values, rows)?.run()
}

struct Assignments<'a> {
    snapshot: &'a Snapshot,
    rows: &'a Target,
    values: Vec<(String, BoundExpr)>,
    set: Schema,
    kept: Schema,
    guard: RefCell<Guard>,
}

impl<'a> Assignments<'a> {
    fn new(snapshot: &'a Snapshot, assignments: &[(&str, &str)], rows: &'a Target) -> Result<Self> {
        if assignments.is_empty() {
            return Err(Error::invalid("an update needs at least one column to set"));
        }
        let (schema, declared, readable) = (
            &snapshot.manifest.schema,
            Scope::new(snapshot.schema.clone()),
            blob::change_scope(snapshot)?,
        );
        let (mut values, mut names) = (Vec::new(), HashSet::new());
        for (name, sql) in assignments {
            let (path, field) = ColumnPath::find(name, &declared)?;
            if path.parts().len() > 1 {
                let message =
                    format!("cannot set the nested field {path}; use merge_insert on its column");
                return Err(Error::unsupported(message));
            } else if !names.insert(field.name().clone()) {
                return Err(Error::invalid(format!("column {name:?} is set twice")));
            }
            let is_blob = read::field_at(snapshot, &readable, &path)
                .is_some_and(|(field, _)| field.is_blob());
            let target = if is_blob { &DataType::LargeBinary } else { field.data_type() };
            let value = BoundExpr::assignment(*sql, &readable, target);
            values.push((
                field.name().clone(),
                value.map_err(|e| Error::from(e).within(format_args!("column {name:?}")))?,
            ));
        }
        let is_set = |field: &pennon_format::Field| names.contains(&field.name);
        let (set, kept) =
            (columns_where(schema, is_set), columns_where(schema, |field| !is_set(field)));
        Ok(Self { snapshot, rows, values, guard: Guard::new(&set)?.into(), set, kept })
    }

    fn run(&self) -> Result<Pending> {
        let Self { snapshot, rows, .. } = *self;
        let (update, written) = match rows {
            Target::All => self.replace_columns()?,
            _ if self.kept.fields.iter().any(|field| field.has_blobs()) => self.patch_rows()?,
            _ => self.move_rows()?,
        };
        let updated = match rows {
            Target::All => snapshot.manifest.live_rows(),
            _ => update.deleted.len() + update.changed.len(),
        };
        let pending = match updated {
            0 => Pending::nothing(snapshot),
            _ => Pending::new(snapshot, update, written),
        };
        Ok(pending.counting(RowCounts { updated, ..RowCounts::default() }))
    }

    /// The rows to update: their addresses, what the expressions read, and the columns `also`.
    fn scan(&self, also: &[pennon_format::Field]) -> Result<Batches> {
        let inputs =
            self.values.iter().flat_map(|(_, value)| value.columns()).map(ColumnPath::root);
        let mut names: Vec<&str> =
            inputs.chain(also.iter().map(|field| field.name.as_str())).collect();
        names.sort_unstable();
        names.dedup();
        let scan = Scan::of(self.snapshot).project(Projection::columns(names).with_row_address());
        match self.rows {
            Target::All => scan.batches(),
            Target::Where(filter) => scan.filter(filter.clone()).true_blob_sizes().batches(),
            Target::Among(rows) => scan.within(rows).batches(),
        }
    }

    /// The new values for `rows`, and their columns `also`.
    fn evaluate(&self, rows: &RecordBatch, also: &[pennon_format::Field]) -> Result<RecordBatch> {
        let columns = Scope::new(rows.schema());
        let new = self.values.iter().map(|(name, value)| {
            Ok((name, value.evaluate(&rows.project(&value.positions_in(&columns))?)?))
        });
        let old = also.iter().map(|field| {
            let position = columns.position(&field.name).expect("the scan reads these columns");
            Ok((&field.name, rows.column(position).clone()))
        });
        let all = new.chain(old).collect::<Result<Vec<(_, ArrayRef)>>>()?;
        let batch = RecordBatch::try_from_iter(all)?;
        self.guard.borrow_mut().check(&batch)?;
        Ok(batch)
    }

    fn replace_columns(&self) -> Result<(Update, Uncommitted)> {
        let batches = self.scan(&[])?.map(|rows| self.evaluate(&rows?, &[]));
        let mut files = ColumnFiles::default();
        files.write(self.snapshot, &self.set, &self.snapshot.manifest.fragments, batches)?;
        let (columns, written) = files.finish()?;
        Ok((Update { columns, ..Update::default() }, written))
    }

    fn patch_rows(&self) -> Result<(Update, Uncommitted)> {
        let fields = self
            .values
            .iter()
            .map(|(name, value)| Field::new(name, value.data_type().clone(), true));
        let mut uniform =
            Uniform::new(&self.set, &arrow_schema::Schema::new(fields.collect::<Vec<_>>()))?;
        let batches =
            self.scan(&[])?.filter(|rows| rows.as_ref().map_or(true, |rows| rows.num_rows() > 0));
        let patches = batches.map(|rows| {
            let rows = rows?;
            Ok(Patch {
                addresses: address::column(&rows).to_vec(),
                values: uniform.convert(&self.evaluate(&rows, &[])?)?,
            })
        });
        patch::apply(self.snapshot, &self.set, patches)
    }

    fn move_rows(&self) -> Result<(Update, Uncommitted)> {
        let (root, manifest) = (&self.snapshot.root, &self.snapshot.manifest);
        let mut writer =
            FragmentWriter::new(&root.store, &manifest.schema, file_settings(self.snapshot)?)?;
        let (mut moved, mut origins) = (RowSetBuilder::default(), Vec::new());
        for rows in self.scan(&self.kept.fields)? {
            let rows = rows?;
            writer.write(&self.evaluate(&rows, &self.kept.fields)?)?;
            moved.add(address::column(&rows));
            if manifest.has_stable_row_ids() {
                origins.extend(address::column(&rows));
            }
        }
        let (new_fragments, written) = writer.finish()?;
        let deleted = moved.finish();
        Ok((
            Update { new_fragments, moved: deleted.len(), deleted, origins, ..Update::default() },
            written,
        ))
    }
}
