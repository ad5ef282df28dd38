//! What a read takes from storage: parts of stored columns, and what the table knows of each row.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use arrow_schema::{DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema, SchemaRef};
use pennon_expr::{ColumnPath, Scope};
use pennon_format::Field;

use super::nested;
use crate::{
    Error, Result,
    conform::{categories::Order, json},
    rows::{ROW_ADDRESS, ROW_CREATED_AT, ROW_ID, ROW_OFFSET, ROW_UPDATED_AT},
    session::Serial,
    snapshot::Snapshot,
};

/// A column that no file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RowFact {
    Id,
    Address,
    Offset,
    CreatedAt,
    UpdatedAt,
}

impl RowFact {
    pub(super) const ALL: [Self; 5] =
        [Self::Id, Self::Address, Self::Offset, Self::CreatedAt, Self::UpdatedAt];

    fn name(self) -> &'static str {
        match self {
            Self::Id => ROW_ID,
            Self::Address => ROW_ADDRESS,
            Self::Offset => ROW_OFFSET,
            Self::CreatedAt => ROW_CREATED_AT,
            Self::UpdatedAt => ROW_UPDATED_AT,
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|fact| fact.name() == name)
    }

    /// Nullable, as in pylance, though only the id and address of a deleted row are ever null.
    pub(super) fn field(self) -> FieldRef {
        Arc::new(ArrowField::new(self.name(), DataType::UInt64, true))
    }
}

/// A top-level column, without the struct children that are not needed.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Stored {
    /// In the form that files hold it.
    pub field: Field,
    /// The type that it is read as.
    pub output: DataType,
    /// What the decoder gives, where that differs because there is JSON inside.
    pub jsonb: Option<DataType>,
    pub order: Option<Arc<Order>>,
}

impl Stored {
    pub(super) fn decoded_type(&self) -> &DataType {
        self.jsonb.as_ref().unwrap_or(&self.output)
    }
}

/// The columns of the batches that expressions and projections are computed from.
#[derive(Debug)]
pub(crate) struct Inputs {
    /// Unique in the process, so it also implies one version of one table.
    pub id: Serial,
    pub stored: Vec<Stored>,
    pub facts: BTreeSet<RowFact>,
    /// Whether the id and the address of a deleted row are null. Their values are there all the same.
    pub marks_deleted: bool,
    /// The stored columns, then the facts, then what a search supplies.
    pub schema: SchemaRef,
}

/// Gathers the fields that a read needs.
pub(super) struct Needs<'a> {
    table: &'a Snapshot,
    scope: Scope,
    fields: HashSet<i32>,
    facts: BTreeSet<RowFact>,
    pub scores: Vec<FieldRef>,
    marks_deleted: bool,
}

impl<'a> Needs<'a> {
    pub(super) fn new(table: &'a Snapshot, scope: Scope, marks_deleted: bool) -> Self {
        let (fields, facts, scores) = Default::default();
        Self { table, scope, fields, facts, scores, marks_deleted }
    }

    /// Adds `field` and all below it.
    pub(super) fn add_field(&mut self, field: &Field) {
        self.fields.extend(field.walk().map(|below| below.id));
    }

    pub(super) fn add_path(&mut self, path: &ColumnPath) {
        match field_at(self.table, &self.scope, path) {
            Some((field, _)) => self.add_field(field),
            None => self.facts.extend(RowFact::named(path.root())),
        }
    }

    /// `typed` may replace the type that a column is read as by one with views.
    pub(super) fn finish(self, typed: impl Fn(ArrowField) -> ArrowField) -> Result<Inputs> {
        let (mut stored, mut fields) = (Vec::new(), Vec::new());
        for field in &self.table.manifest.schema.fields {
            let Some(field) = nested::keep(field, &|id| self.fields.contains(&id)) else {
                continue;
            };
            let field = if field.has_blobs() { field.in_file() } else { field };
            let arrow = typed(field.to_arrow()?);
            let output = arrow.data_type().clone();
            let jsonb = json::is_within(&field).then(|| json::decoded_type(&field, &output));
            let order = Order::of(&field, &output).map(Arc::new);
            stored.push(Stored { field, output, jsonb, order });
            fields.push(Arc::new(arrow));
        }
        if let Some(version) = self.facts.range(RowFact::CreatedAt..).next()
            && !self.table.manifest.has_stable_row_ids()
        {
            let message = format!("{} needs a table with stable row ids", version.name());
            return Err(Error::invalid(message));
        }
        fields.extend(self.facts.iter().map(|fact| fact.field()).chain(self.scores));
        Ok(Inputs {
            id: Serial::next(),
            stored,
            facts: self.facts,
            marks_deleted: self.marks_deleted,
            schema: Arc::new(ArrowSchema::new(fields)),
        })
    }
}

/// The field that `path` names, or the packed struct or blob that it lies in; and whether it
/// is the former. `scope` is this version's.
pub(crate) fn field_at<'a>(
    snapshot: &'a Snapshot,
    scope: &Scope,
    path: &ColumnPath,
) -> Option<(&'a Field, bool)> {
    let mut field = snapshot.manifest.schema.fields.get(scope.position(path.root())?)?;
    for name in &path.parts()[1..] {
        match field.children.iter().find(|child| child.name == *name) {
            Some(child) if !field.is_single_column() => field = child,
            _ => return Some((field, false)),
        }
    }
    Some((field, true))
}
