//! Setting columns to SQL expressions.

use std::collections::HashSet;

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
    commit::{Operation, Update},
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
        retries.run(self, |dataset| {
            let plan = Plan::new(dataset, values, filter)?;
            let (update, written) = match filter {
                None => plan.replace_columns()?,
                Some(_) if plan.kept.fields.iter().any(|field| field.has_blobs()) => {
                    plan.patch_rows()?
                }
                Some(_) => plan.move_rows()?,
            };
            let updated = match filter {
                None => dataset.manifest.live_rows(),
                Some(_) => count(&update.deleted) + count(&update.changed),
            };
            let dataset = match updated {
                0 => dataset.clone(),
                _ => dataset.commit(Operation::Update(update), written)?,
            };
            Ok(Changed { dataset, inserted: 0, updated, deleted: 0 })
        })
    }
}

struct Plan<'a> {
    dataset: &'a Dataset,
    filter: Option<&'a str>,
    values: Vec<(String, Expr)>,
    set: Schema,
    kept: Schema,
}

impl<'a> Plan<'a> {
    fn new(
        dataset: &'a Dataset,
        assignments: &[(&str, &str)],
        filter: Option<&'a str>,
    ) -> Result<Self> {
        if assignments.is_empty() {
            return Err(Error::invalid("an update needs at least one column to set"));
        }
        let (schema, declared, readable) =
            (&dataset.manifest.schema, Scope::new(dataset.schema()), dataset.scope()?);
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
        Ok(Self { dataset, filter, values, set, kept })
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
        self.filter.into_iter().fold(scan, |scan, filter| scan.filter(filter)).batches()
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
        Ok(RecordBatch::try_from_iter(new.chain(old).collect::<Result<Vec<(_, ArrayRef)>>>()?)?)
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
