//! Projections and filters checked against one version of a table.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};
use pennon_expr::{ColumnPath, Expr, quote_name};

use super::{
    Projection, ROW_ADDRESS, ROW_ID,
    bound::is_everywhere,
    inputs::{Inputs, Needs, row_key_field},
    nested,
    projection::Selection,
    views,
};
use crate::{Dataset, Error, Result, pool::lock};

/// How many plans a dataset remembers.
const REMEMBERED: usize = 8;

#[derive(Debug)]
enum Output {
    /// The input with this name, cut down to the output's type.
    Column(String),
    Computed(Expr),
}

/// How to compute the columns of a [`Projection`].
#[derive(Debug)]
pub(super) struct Plan {
    pub inputs: Inputs,
    /// Each with the position of its input, if it is one.
    outputs: Vec<(Output, usize)>,
    pub schema: SchemaRef,
}

impl Plan {
    /// The output for a batch of the inputs.
    pub(super) fn finish(&self, inputs: RecordBatch) -> Result<RecordBatch> {
        if Arc::ptr_eq(inputs.schema_ref(), &self.schema) {
            return Ok(inputs);
        }
        let column = |((output, position), field): (&(Output, usize), &FieldRef)| {
            let array = match output {
                Output::Column(_) => inputs.column(*position).clone(),
                Output::Computed(expr) => expr.evaluate(&inputs)?,
            };
            nested::assemble(field.data_type(), &[array])
        };
        let columns = self.outputs.iter().zip(self.schema.fields()).map(column);
        let options = RecordBatchOptions::new().with_row_count(Some(inputs.num_rows()));
        let columns = columns.collect::<Result<_>>()?;
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

/// A condition, and what must be read to evaluate it.
#[derive(Debug)]
pub(super) struct Filter {
    pub expr: Expr,
    pub inputs: Inputs,
}

impl Dataset {
    /// The schema that names and expressions are resolved in: the table's with blobs as
    /// descriptors, and then `_rowid` and `_rowaddr`.
    pub(crate) fn readable_schema(&self) -> Result<SchemaRef> {
        if let Some(schema) = self.memo().readable_schema.get() {
            return Ok(schema.clone());
        }
        let declared = self.schema();
        let readable = |(field, declared): (&pennon_format::Field, &FieldRef)| {
            Ok(if field.has_blobs() {
                field.in_file().to_arrow()?.into()
            } else {
                declared.clone()
            })
        };
        let fields = self.manifest.schema.fields.iter().zip(declared.fields()).map(readable);
        let fields = fields.chain([ROW_ID, ROW_ADDRESS].map(|name| Ok(row_key_field(name))));
        let schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?));
        Ok(self.memo().readable_schema.get_or_init(|| schema).clone())
    }

    pub(super) fn plan(&self, projection: &Projection) -> Result<Arc<Plan>> {
        let plans = &self.memo().plans;
        if let Some((_, plan)) = lock(plans).iter().find(|(known, _)| known == projection) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(Planner::new(self)?.plan(projection)?);
        let mut plans = lock(plans);
        plans.truncate(REMEMBERED - 1);
        plans.insert(0, (projection.clone(), plan.clone()));
        Ok(plan)
    }

    pub(super) fn plan_filter(&self, sql: &str) -> Result<Filter> {
        let expr = Expr::filter(sql, &*self.readable_schema()?)?;
        let mut needs = Needs::new(&self.manifest.schema);
        expr.columns().iter().for_each(|path| needs.add_path(path));
        Ok(Filter { inputs: needs.finish(|field| field)?, expr })
    }
}

struct Planner<'a> {
    dataset: &'a Dataset,
    readable: SchemaRef,
    needs: Needs<'a>,
    outputs: Vec<Output>,
    fields: Vec<FieldRef>,
}

impl<'a> Planner<'a> {
    fn new(dataset: &'a Dataset) -> Result<Self> {
        let (readable, needs) = (dataset.readable_schema()?, Needs::new(&dataset.manifest.schema));
        Ok(Self { dataset, readable, needs, outputs: Vec::new(), fields: Vec::new() })
    }

    fn plan(mut self, projection: &Projection) -> Result<Plan> {
        match &projection.selection {
            Selection::All => self.add_all(),
            Selection::Columns(names) => names.iter().try_for_each(|name| self.add_named(name))?,
            Selection::Fields(paths) => self.add_fields(paths)?,
            Selection::Expressions(named) => {
                for (name, sql) in named {
                    self.add_expression(name, Expr::parse(sql, &self.readable)?)?;
                }
            }
        }
        for (name, wanted) in [(ROW_ID, projection.row_id), (ROW_ADDRESS, projection.row_address)] {
            if wanted && !self.fields.iter().any(|field| field.name() == name) {
                self.add_named(name)?;
            }
        }
        let mut names = HashSet::new();
        if let Some(twice) = self.fields.iter().find(|field| !names.insert(field.name())) {
            return Err(Error::invalid(format!("column {:?} is asked for twice", twice.name())));
        }
        if let Some(requested) = &projection.output_schema {
            self.fields = views::apply(&self.fields, requested)?;
        }
        self.finish(projection.output_schema.is_some())
    }

    fn add_all(&mut self) {
        let stored = &self.dataset.manifest.schema.fields;
        for (field, readable) in stored.iter().zip(self.readable.fields()) {
            self.needs.add_field(field);
            self.outputs.push(Output::Column(field.name.clone()));
            self.fields.push(readable.clone());
        }
    }

    fn add_named(&mut self, name: &str) -> Result<()> {
        if name == "*" && self.readable.fields().find(name).is_none() {
            self.add_all();
            return Ok(());
        }
        let (path, field) = ColumnPath::find(name, &self.readable)?;
        if path.parts().len() > 1 {
            let sql = path.parts().iter().map(|part| quote_name(part)).collect::<Vec<_>>();
            return self.add_expression(name, Expr::parse(&sql.join("."), &self.readable)?);
        }
        self.needs.add_path(&path);
        self.outputs.push(Output::Column(field.name().clone()));
        self.fields.push(field);
        Ok(())
    }

    fn add_fields(&mut self, paths: &[String]) -> Result<()> {
        let is_key = |path: &&String| [ROW_ID, ROW_ADDRESS].contains(&path.as_str());
        let (keys, stored): (Vec<_>, Vec<_>) = paths.iter().partition(is_key);
        let manifest = &self.dataset.manifest;
        for field in manifest.schema.in_file().project(&stored)?.fields {
            // Where a fragment has none of the chosen children, only the others know which
            // parents are null and how long the lists are.
            let whole =
                manifest.schema.field(&field.name).filter(|_| !is_everywhere(manifest, &field));
            self.needs.add_field(whole.unwrap_or(&field));
            self.fields.push(field.to_arrow()?.into());
            self.outputs.push(Output::Column(field.name));
        }
        keys.into_iter().try_for_each(|name| self.add_named(name))
    }

    fn add_expression(&mut self, name: &str, expr: Expr) -> Result<()> {
        expr.columns().iter().for_each(|path| self.needs.add_path(path));
        let field = match expr.as_column() {
            Some(path) => path.resolve(&self.readable)?.1.as_ref().clone().with_name(name),
            None => Field::new(name, expr.data_type().clone(), expr.nullable()),
        };
        self.fields.push(field.into());
        self.outputs.push(match expr.as_column().map(ColumnPath::parts) {
            Some([column]) => Output::Column(column.clone()),
            _ => Output::Computed(expr),
        });
        Ok(())
    }

    fn finish(self, has_views: bool) -> Result<Plan> {
        let Self { dataset, needs, outputs, fields, .. } = self;
        let mut inputs = needs.finish(|input| match has_views {
            true => with_views(input, &outputs, &fields),
            false => input,
        })?;
        let names = inputs.schema.fields().iter().map(|field| field.name());
        let positions: HashMap<_, _> = names.zip(0..).collect();
        let place = |output| match &output {
            Output::Column(name) if let Some(&position) = positions.get(name) => (output, position),
            _ => (output, usize::MAX),
        };
        let outputs: Vec<_> = outputs.into_iter().map(place).collect();
        let schema =
            Arc::new(Schema::new_with_metadata(fields, dataset.schema().metadata().clone()));
        // Most reads return their inputs as they are, and then a batch is made only once.
        let in_order = outputs.iter().zip(0..).all(|((_, position), own)| *position == own);
        if in_order && inputs.schema.fields() == schema.fields() {
            inputs.schema = schema.clone();
        }
        Ok(Plan { inputs, outputs, schema })
    }
}

/// Has the decoder build the views that outputs want of `input`. If an expression computes with
/// it, it keeps the type that the expression was checked against, and outputs are converted.
fn with_views(input: Field, outputs: &[Output], fields: &[FieldRef]) -> Field {
    let mut data_type = input.data_type().clone();
    for (output, field) in outputs.iter().zip(fields) {
        let below = match output {
            Output::Column(name) if name == input.name() => &[],
            Output::Computed(expr) if expr.columns().iter().any(|c| c.root() == input.name()) => {
                let Some(path) = expr.as_column() else { return input };
                &path.parts()[1..]
            }
            _ => continue,
        };
        data_type = views::push_down(&data_type, below, field.data_type());
    }
    input.with_data_type(data_type)
}
