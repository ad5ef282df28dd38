//! Projections and filters checked against one version of a table.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use pennon_expr::{BoundExpr, ColumnPath, Expr, Scope, SqlOrExpr};

use super::{
    Projection,
    bound::{FileColumns, is_everywhere},
    inputs::{Inputs, Needs, RowFact},
    nested,
    projection::{Scores, Selection},
    views,
};
use crate::{
    Error, Result,
    conform::pandas::{self, Fate},
    pool::lock,
    rows::{ROW_ADDRESS, ROW_ID, ROW_OFFSET},
    session::{Cached, Key},
    snapshot::Snapshot,
};

/// How many projections stay checked against a version.
const REMEMBERED: usize = 8;

#[derive(Debug)]
enum Output {
    /// The input with this name, cut down to the output's type.
    Column(String),
    Computed(BoundExpr),
}

impl Output {
    /// The names of the inputs that it reads.
    fn roots(&self) -> Vec<&str> {
        match self {
            Self::Column(name) => vec![name],
            Self::Computed(expr) => expr.columns().iter().map(ColumnPath::root).collect(),
        }
    }
}

/// How to compute the columns of a [`Projection`].
#[derive(Debug)]
pub(crate) struct Outputs {
    pub inputs: Inputs,
    /// Each with the positions of its inputs.
    outputs: Vec<(Output, Vec<usize>)>,
    pub schema: SchemaRef,
}

impl Outputs {
    fn reads_clock(&self) -> bool {
        self.outputs
            .iter()
            .any(|(of, _)| matches!(of, Output::Computed(expr) if expr.reads_clock()))
    }

    /// The output for a batch of the inputs.
    pub(super) fn finish(&self, inputs: RecordBatch) -> Result<RecordBatch> {
        if Arc::ptr_eq(inputs.schema_ref(), &self.schema) {
            return Ok(inputs);
        }
        let column = |((output, positions), field): (&(Output, Vec<usize>), &FieldRef)| {
            let array = match output {
                Output::Column(_) => inputs.column(positions[0]).clone(),
                Output::Computed(expr) => expr.evaluate(&inputs.project(positions)?)?,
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
pub(crate) struct Condition {
    pub expr: Arc<BoundExpr>,
    pub inputs: Inputs,
}

impl Condition {
    pub(crate) fn new(
        snapshot: &Snapshot,
        conditions: &[SqlOrExpr],
        scope: Scope,
        marks_deleted: bool,
    ) -> Result<Self> {
        let expr = BoundExpr::condition(conditions.iter().cloned(), &scope)?;
        let mut needs = Needs::new(snapshot, scope, marks_deleted);
        expr.columns().iter().for_each(|path| needs.add_path(path));
        Ok(Self { inputs: needs.finish(|field| field)?, expr: Arc::new(expr) })
    }
}

/// What the session keeps of one version's columns.
struct Projections {
    scope: Scope,
    /// The latest first.
    checked: Mutex<Vec<(Projection, Arc<Outputs>)>>,
}

impl Cached for Projections {
    fn memory(&self) -> usize {
        let checked = lock(&self.checked).iter().map(|(_, it)| it.outputs.len()).sum::<usize>();
        128 * self.scope.schema().fields().len() + 512 * checked
    }
}

fn projections(snapshot: &Snapshot) -> Result<Arc<Projections>> {
    let key = Key::Projections { snapshot: snapshot.serial };
    if let Some(known) = snapshot.session.get(key) {
        return Ok(known);
    }
    let readable = |(field, declared): (&pennon_format::Field, &FieldRef)| {
        Ok(if field.has_blobs() { field.in_file().to_arrow()?.into() } else { declared.clone() })
    };
    let fields = snapshot.manifest.schema.fields.iter().zip(snapshot.schema.fields()).map(readable);
    let fields = fields.chain(RowFact::ALL.map(|fact| Ok(fact.field())));
    let scope = Scope::new(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)));
    let projections = Arc::new(Projections { scope, checked: Mutex::default() });
    snapshot.session.insert(key, projections.clone());
    Ok(projections)
}

/// What names and expressions are resolved in: the table's columns with blobs as descriptors, and
/// then `_rowid` and its like; and the present time.
pub(crate) fn scope(snapshot: &Snapshot) -> Result<Scope> {
    Ok(projections(snapshot)?.scope.renewed())
}

/// The path and the id of the stored field that a user's `text` names. Unlike a column of a result, it
/// may lie within a list.
pub(crate) fn find_field(snapshot: &Snapshot, text: &str) -> Result<(String, i32)> {
    let schema = &snapshot.manifest.schema;
    let path = match ColumnPath::find(text, &scope(snapshot)?) {
        Ok((path, _)) => path.to_string(),
        Err(_) if schema.resolve(text).is_ok() => text.into(),
        Err(error) => return Err(error.into()),
    };
    let id = schema.field_by_path(&path)?.id;
    Ok((path, id))
}

/// [`scope`], followed by the columns that a search gives `projection`.
pub(crate) fn scope_of(snapshot: &Snapshot, projection: &Projection) -> Result<Scope> {
    let (scope, scores) = (scope(snapshot)?, projection.scores.fields());
    if let Some(name) = scores.iter().map(|it| it.name()).find(|it| scope.position(it).is_some()) {
        let message =
            format!("a search gives a column {name:?}, and the table has one; rename that");
        return Err(Error::invalid(message));
    } else if scores.is_empty() {
        return Ok(scope);
    }
    Ok(Scope::new(Arc::new(Schema::new([&scope.schema().fields()[..], &scores].concat()))))
}

/// Blobs are descriptors in the result, whatever `projection` asks for.
pub(crate) fn outputs(snapshot: &Snapshot, projection: &Projection) -> Result<Arc<Outputs>> {
    let Projections { checked, .. } = &*projections(snapshot)?;
    if let Some((_, outputs)) = lock(checked).iter().find(|(known, _)| known == projection) {
        return Ok(outputs.clone());
    }
    let builder =
        OutputsBuilder::new(snapshot, scope_of(snapshot, projection)?, projection.marks_deleted);
    let outputs = Arc::new(builder.build(projection)?);
    if !outputs.reads_clock() {
        let mut checked = lock(checked);
        checked.truncate(REMEMBERED - 1);
        checked.insert(0, (projection.clone(), outputs.clone()));
    }
    Ok(outputs)
}

struct OutputsBuilder<'a> {
    snapshot: &'a Snapshot,
    scope: Scope,
    needs: Needs<'a>,
    outputs: Vec<Output>,
    fields: Vec<FieldRef>,
}

impl<'a> OutputsBuilder<'a> {
    fn new(snapshot: &'a Snapshot, scope: Scope, marks_deleted: bool) -> Self {
        let needs = Needs::new(snapshot, scope.clone(), marks_deleted);
        Self { snapshot, scope, needs, outputs: Vec::new(), fields: Vec::new() }
    }

    fn build(mut self, projection: &Projection) -> Result<Outputs> {
        match &projection.selection {
            Selection::All => self.add_all(),
            Selection::Columns(names) => names.iter().try_for_each(|name| self.add_named(name))?,
            Selection::Fields(paths) => self.add_fields(paths)?,
            Selection::Expressions(named) => {
                for (name, expr) in named {
                    self.add_expression(name, BoundExpr::value(expr.clone(), &self.scope)?)?;
                }
            }
        }
        self.needs.scores = projection.scores.fields();
        let omits = |name| {
            if name == Scores::QUERY { projection.omits_query } else { projection.omits_scores }
        };
        let scores = projection.scores.names().iter().map(|name| (*name, !omits(*name)));
        for (name, wanted) in
            scores.chain([(ROW_ID, projection.row_id), (ROW_ADDRESS, projection.row_address)])
        {
            if wanted && !self.fields.iter().any(|field| field.name() == name) {
                self.add_named(name)?;
                self.outputs.rotate_right(usize::from(name == Scores::QUERY));
                self.fields.rotate_right(usize::from(name == Scores::QUERY));
            }
        }
        let mut names = HashSet::new();
        if !matches!(projection.selection, Selection::Fields(_))
            && let Some(twice) = self.fields.iter().find(|field| !names.insert(field.name()))
        {
            return Err(Error::invalid(format!("column {:?} is asked for twice", twice.name())));
        }
        if let Some(requested) = &projection.output_schema {
            self.fields = views::apply(&self.fields, requested)?;
        }
        for key in &projection.sort_keys {
            let path = Expr::Column(ColumnPath::find(key, &self.scope)?.0);
            self.add_expression("", BoundExpr::value(path, &self.scope)?)?;
        }
        self.finish(projection.output_schema.is_some())
    }

    fn add_all(&mut self) {
        let stored = &self.snapshot.manifest.schema.fields;
        for (field, readable) in stored.iter().zip(self.scope.schema().fields()) {
            self.needs.add_field(field);
            self.outputs.push(Output::Column(field.name.clone()));
            self.fields.push(readable.clone());
        }
    }

    fn add_named(&mut self, name: &str) -> Result<()> {
        if name == "*" && self.scope.position(name).is_none() {
            self.add_all();
            return Ok(());
        }
        let (path, field) = ColumnPath::find(name, &self.scope)?;
        if path.parts().len() > 1 {
            return self.add_expression(name, BoundExpr::value(Expr::Column(path), &self.scope)?);
        }
        self.needs.add_path(&path);
        self.outputs.push(Output::Column(field.name().clone()));
        self.fields.push(field);
        Ok(())
    }

    fn add_fields(&mut self, paths: &[String]) -> Result<()> {
        let stored = self.snapshot.manifest.schema.fields.len();
        let is_key = |path: &&String| self.scope.position(path).is_some_and(|at| at >= stored);
        let stored: Vec<_> = paths.iter().filter(|path| !is_key(path)).collect();
        let keys: Vec<_> = paths.iter().enumerate().filter(|(_, path)| is_key(path)).collect();
        let manifest = &self.snapshot.manifest;
        let files = LazyCell::new(|| {
            let files = manifest.fragments.iter().map(|fragment| fragment.files.iter());
            files.map(|files| files.map(FileColumns::new).collect()).collect::<Vec<_>>()
        });
        let schema = manifest.schema.in_file();
        for field in schema.project(&stored)?.fields {
            // Where a fragment has none of the chosen children, only the others know which
            // parents are null and how long the lists are.
            let is_lacking = !field.children.is_empty() && !is_everywhere(&files, &field);
            let whole = is_lacking.then(|| self.scope.position(&field.name)).flatten();
            let whole = whole.map(|position| &manifest.schema.fields[position]);
            self.needs.add_field(whole.unwrap_or(&field));
            self.fields.push(field.to_arrow()?.into());
            self.outputs.push(Output::Column(field.name));
        }
        for (earlier, (at, name)) in keys.into_iter().enumerate() {
            let place = earlier + schema.project(&stored[..at - earlier])?.fields.len();
            self.add_named(name)?;
            if name == ROW_OFFSET {
                // As in a take by pylance.
                self.fields.pop();
                self.fields.push(Field::new(name, DataType::UInt64, false).into());
            }
            self.outputs[place..].rotate_right(1);
            self.fields[place..].rotate_right(1);
        }
        Ok(())
    }

    fn add_expression(&mut self, name: &str, expr: BoundExpr) -> Result<()> {
        expr.columns().iter().for_each(|path| self.needs.add_path(path));
        let field = match expr.as_column() {
            Some(path) => path.resolve(&self.scope)?.1.as_ref().clone().with_name(name),
            None => Field::new(name, expr.data_type().clone(), expr.nullable()),
        };
        self.fields.push(field.into());
        self.outputs.push(match expr.as_column().map(ColumnPath::parts) {
            Some([column]) => Output::Column(column.clone()),
            _ => Output::Computed(expr),
        });
        Ok(())
    }

    fn finish(self, has_views: bool) -> Result<Outputs> {
        let Self { snapshot, needs, outputs, fields, .. } = self;
        let mut readers: HashMap<&str, Vec<_>> = HashMap::new();
        for reader in outputs.iter().zip(&fields).filter(|_| has_views) {
            reader
                .0
                .roots()
                .into_iter()
                .for_each(|name| readers.entry(name).or_default().push(reader));
        }
        let mut inputs = needs.finish(|input| match readers.get(input.name().as_str()) {
            Some(readers) => with_views(input, readers),
            None => input,
        })?;
        let names = inputs.schema.fields().iter().map(|field| field.name().as_str());
        let positions: HashMap<_, _> = names.zip(0..).collect();
        let place = |output: Output| {
            let own = output.roots().into_iter().filter_map(|name| positions.get(name).copied());
            let own: Vec<usize> = own.collect();
            (output, own)
        };
        let outputs: Vec<_> = outputs.into_iter().map(place).collect();
        let metadata = metadata_for(&snapshot.schema, &outputs, &fields);
        let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
        // Most reads return their inputs as they are, and then a batch is made only once.
        let in_order = outputs.iter().zip(0..).all(|((output, positions), own)| {
            matches!(output, Output::Column(_)) && *positions == [own]
        });
        if in_order && inputs.schema.fields() == schema.fields() {
            inputs.schema = schema.clone();
        }
        Ok(Outputs { inputs, outputs, schema })
    }
}

/// The table's metadata, without what pandas noted of a column whose name an expression has taken.
fn metadata_for(
    table: &Schema,
    outputs: &[(Output, Vec<usize>)],
    fields: &[FieldRef],
) -> HashMap<String, String> {
    let mut metadata: HashMap<_, _> = table.metadata().clone().into_iter().collect();
    if !metadata.contains_key(pandas::KEY) {
        return metadata;
    }
    let others = outputs.iter().zip(fields).filter(|((output, _), field)| {
        !matches!(output, Output::Column(own) if own == field.name() && RowFact::named(own).is_none())
    });
    let others: HashSet<&str> = others.map(|(_, field)| field.name().as_str()).collect();
    if let Some(note) = (!others.is_empty()).then(|| metadata.remove(pandas::KEY)).flatten() {
        let fate = |name: &str| if others.contains(name) { Fate::Gone } else { Fate::Same };
        metadata.extend(pandas::follow(&note, fate, true).map(|note| (pandas::KEY.into(), note)));
    }
    metadata
}

/// Has the decoder build the views that the `readers` of `input` want. If an expression computes with
/// it, it keeps the type that the expression was checked against, and outputs are converted.
fn with_views(input: Field, readers: &[(&Output, &FieldRef)]) -> Field {
    let mut data_type = input.data_type().clone();
    for (output, field) in readers {
        let below = match output {
            Output::Column(_) => &[],
            Output::Computed(expr) => {
                let Some(path) = expr.as_column() else { return input };
                &path.parts()[1..]
            }
        };
        data_type = views::push_down(&data_type, below, field.data_type());
    }
    input.with_data_type(data_type)
}
