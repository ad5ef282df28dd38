//! What a read takes from storage: parts of stored columns, row ids and row addresses.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use arrow_schema::{DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema, SchemaRef};
use pennon_expr::{ColumnPath, Scope};
use pennon_format::Field;

use super::{ROW_ADDRESS, ROW_ID, nested};
use crate::{Dataset, Result, conform::json};

/// A top-level column, without the struct children that are not needed.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Stored {
    /// In the form that files hold it.
    pub field: Field,
    /// The type that it is read as.
    pub output: DataType,
    /// What the decoder gives, where that differs because there is JSON inside.
    pub jsonb: Option<DataType>,
}

impl Stored {
    pub(super) fn decoded_type(&self) -> &DataType {
        self.jsonb.as_ref().unwrap_or(&self.output)
    }
}

/// The columns of the batches that expressions and projections are computed from.
#[derive(Debug)]
pub(super) struct Inputs {
    /// Unique in the process, so it also implies one version of one table.
    pub id: u64,
    pub stored: Vec<Stored>,
    pub row_id: bool,
    pub row_address: bool,
    /// The stored columns, then the row id and the row address if wanted.
    pub schema: SchemaRef,
}

/// Gathers the fields that a read needs.
pub(super) struct Needs<'a> {
    table: &'a Dataset,
    scope: Scope,
    fields: HashSet<i32>,
    row_id: bool,
    row_address: bool,
}

impl<'a> Needs<'a> {
    pub(super) fn new(table: &'a Dataset, scope: Scope) -> Self {
        Self { table, scope, fields: HashSet::new(), row_id: false, row_address: false }
    }

    /// Adds `field` and all below it.
    pub(super) fn add_field(&mut self, field: &Field) {
        self.fields.extend(field.walk().map(|below| below.id));
    }

    pub(super) fn add_path(&mut self, path: &ColumnPath) {
        match self.table.field_at(&self.scope, path) {
            Some((field, _)) => self.add_field(field),
            None if path.root() == ROW_ID => self.row_id = true,
            None => self.row_address = true,
        }
    }

    /// `typed` may replace the type that a column is read as by one with views.
    pub(super) fn finish(self, typed: impl Fn(ArrowField) -> ArrowField) -> Result<Inputs> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (mut stored, mut fields) = (Vec::new(), Vec::new());
        for field in &self.table.manifest.schema.fields {
            let Some(field) = nested::keep(field, &|id| self.fields.contains(&id)) else {
                continue;
            };
            let field = if field.has_blobs() { field.in_file() } else { field };
            let arrow = typed(field.to_arrow()?);
            let output = arrow.data_type().clone();
            let jsonb = json::is_within(&field).then(|| json::decoded_type(&field, &output));
            stored.push(Stored { field, output, jsonb });
            fields.push(Arc::new(arrow));
        }
        fields.extend(self.row_id.then(|| row_key_field(ROW_ID)));
        fields.extend(self.row_address.then(|| row_key_field(ROW_ADDRESS)));
        Ok(Inputs {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            stored,
            row_id: self.row_id,
            row_address: self.row_address,
            schema: Arc::new(ArrowSchema::new(fields)),
        })
    }
}

/// Nullable, as in pylance, though it never holds a null.
pub(super) fn row_key_field(name: &str) -> FieldRef {
    Arc::new(ArrowField::new(name, DataType::UInt64, true))
}

impl Dataset {
    /// The field that `path` names, or the packed struct or blob that it lies in; and whether it
    /// is the former. `scope` is this version's.
    pub(crate) fn field_at(&self, scope: &Scope, path: &ColumnPath) -> Option<(&Field, bool)> {
        let mut field = self.manifest.schema.fields.get(scope.position(path.root())?)?;
        for name in &path.parts()[1..] {
            match field.children.iter().find(|child| child.name == *name) {
                Some(child) if !field.is_single_column() => field = child,
                _ => return Some((field, false)),
            }
        }
        Some((field, true))
    }
}
