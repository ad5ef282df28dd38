//! Setting columns to SQL expressions.

use std::{cell::RefCell, collections::HashSet};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field};
use pennon_expr::{ColumnPath, Expr, Scope};
use pennon_format::Schema;

use super::{
    Changed, Retries,
    column_files::ColumnFiles,
    columns_where, count, mark,
    patch::{self, Patch},
    source::Uniform,
};
use crate::{
    Batches, Dataset, Error, Projection, Result, address,
    commit::{Offsets, Operation, Update},
    conform::categories::Guard,
    write::{FragmentWriter, Uncommitted},
};

impl Dataset {
    /// Sets each column of `values` to its SQL expression, in the rows that pass `filter`.
    /// Every expression sees the row as it was. If no row passes, there is no new version.
    ///
    /// Updated rows move to the end of the table, unless there is no filter, or the table has a
    /// blob column that is not being set: then only the columns set are rewritten.
    pub fn update(
        &self,
        values: &[(&str, &str)],
        filter: Option<&str>,
        retries: Retries,
    ) -> Result<Changed> {
        let rows = filter.map_or(Rows::All, Rows::Where);
        retries.run(self, |dataset| Plan::new(dataset, values, &rows)?.run())
    }

    /// Like [`update`](Self::update), for the rows that have these addresses in this version. If
    /// another writer has changed one of them since, that is a conflict.
    pub fn update_rows(&self, values: &[(&str, &str)], addresses: &[u64]) -> Result<Changed> {
        self.manifest.check_writable()?;
        Plan::new(self, values, &Rows::These(self.live_among(addresses)?))?.run()
    }
}

enum Rows<'a> {
    All,
    Where(&'a str),
    These(Offsets),
}

struct Plan<'a> {
    dataset: &'a Dataset,
    rows: &'a Rows<'a>,
    values: Vec<(String, Expr)>,
    set: Schema,
    kept: Schema,
    guard: RefCell<Guard>,
}

impl<'a> Plan<'a> {
    fn new(dataset: &'a Dataset, assignments: &[(&str, &str)], rows: &'a Rows) -> Result<Self> {
        if assignments.is_empty() {
            return Err(Error::invalid("an update needs at least one column to set"));
        }
        let (schema, declared, readable) =
            (&dataset.manifest.schema, Scope::new(dataset.schema()), dataset.change_scope()?);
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
            let is_blob =
                dataset.field_at(&readable, &path).is_some_and(|(field, _)| field.is_blob());
            let target = if is_blob { &DataType::LargeBinary } else { field.data_type() };
            let value = Expr::assignment(sql, &readable, target);
            values.push((
                field.name().clone(),
                value.map_err(|e| Error::from(e).within(format_args!("column {name:?}")))?,
            ));
        }
        let is_set = |field: &pennon_format::Field| names.contains(&field.name);
        let (set, kept) =
            (columns_where(schema, is_set), columns_where(schema, |field| !is_set(field)));
        Ok(Self { dataset, rows, values, guard: Guard::new(&set)?.into(), set, kept })
    }

    fn run(&self) -> Result<Changed> {
        let Self { dataset, rows, .. } = *self;
        let (update, written) = match rows {
            Rows::All => self.replace_columns()?,
            _ if self.kept.fields.iter().any(|field| field.has_blobs()) => self.patch_rows()?,
            _ => self.move_rows()?,
        };
        let updated = match rows {
            Rows::All => dataset.manifest.live_rows(),
            _ => count(&update.deleted) + count(&update.changed),
        };
        let dataset = match updated {
            0 => dataset.clone(),
            _ => dataset.commit(Operation::Update(update), written)?,
        };
        Ok(Changed { dataset, inserted: 0, updated, deleted: 0 })
    }

    /// The rows to update: their addresses, what the expressions read, and the columns `also`.
    fn scan(&self, also: &[pennon_format::Field]) -> Result<Batches> {
        let inputs =
            self.values.iter().flat_map(|(_, value)| value.columns()).map(ColumnPath::root);
        let mut names: Vec<&str> =
            inputs.chain(also.iter().map(|field| field.name.as_str())).collect();
        names.sort_unstable();
        names.dedup();
        let scan = self.dataset.scan().project(Projection::columns(names).with_row_address());
        match self.rows {
            Rows::All => scan.batches(),
            Rows::Where(filter) => scan.filter(*filter).true_blob_sizes().batches(),
            Rows::These(rows) => scan.only(rows.clone()).batches(),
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
        files.write(self.dataset, &self.set, &self.dataset.manifest.fragments, batches)?;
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
        patch::apply(self.dataset, &self.set, patches)
    }

    fn move_rows(&self) -> Result<(Update, Uncommitted)> {
        let Dataset { root, manifest, .. } = self.dataset;
        let mut writer =
            FragmentWriter::new(&root.store, &manifest.schema, self.dataset.file_settings()?)?;
        let mut update = Update::default();
        for rows in self.scan(&self.kept.fields)? {
            let rows = rows?;
            writer.write(&self.evaluate(&rows, &self.kept.fields)?)?;
            mark(&mut update.deleted, address::column(&rows));
            if manifest.has_stable_row_ids() {
                update.origins.extend(address::column(&rows));
            }
        }
        let (new_fragments, written) = writer.finish()?;
        Ok((Update { new_fragments, moved: count(&update.deleted), ..update }, written))
    }
}
