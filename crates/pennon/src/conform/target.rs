//! A field that data must fit, and the choice of conversion for an array.
//!
//! A conversion does not stop at a value that does not fit, because a null parent or a slice may
//! hide it. It marks the value, and each parent keeps the marks that its own rows can see.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{ArrowError, DataType, FieldRef};
use pennon_format::{Field, schema::children};

use crate::{Error, Result};

use super::{categories::Categories, dictionary, json, mismatch, nested, scalar};

pub(super) struct Target {
    /// The dotted name from the top of the schema.
    pub path: String,
    pub field: FieldRef,
    /// A struct's fields, a list's item, a map's entries or a dictionary's values.
    pub children: Vec<Target>,
    is_json: bool,
    is_blob: bool,
    /// The only values that it takes, if those are being checked.
    categories: Option<Categories>,
}

/// Rows of an array that do not fit, all for one reason.
pub(super) struct Fault {
    pub rows: BooleanBuffer,
    pub path: String,
    pub reason: String,
}

/// A converted array. Rows with a fault hold anything.
pub(super) struct Fitted {
    pub array: ArrayRef,
    pub faults: Vec<Fault>,
}

impl From<ArrayRef> for Fitted {
    fn from(array: ArrayRef) -> Self {
        Self { array, faults: Vec::new() }
    }
}

impl Fitted {
    /// Marks `rows`, if there are any.
    pub fn mark(&mut self, target: &Target, rows: BooleanBuffer, reason: impl FnOnce() -> String) {
        if rows.count_set_bits() > 0 {
            self.faults.push(Fault { rows, path: target.path.clone(), reason: reason() });
        }
    }
}

/// The rows of `array` that are not null.
pub(super) fn present(array: &dyn Array) -> BooleanBuffer {
    array.logical_nulls().map_or_else(|| BooleanBuffer::new_set(array.len()), |n| n.into_inner())
}

impl Target {
    pub fn of_column(stored: &Field, checks_categories: bool) -> Result<Self> {
        let field = stored.to_arrow()?;
        let data_type = json::decoded_type(stored, field.data_type());
        let field = Arc::new(field.with_data_type(data_type));
        let mut target = Self::new(stored.name.clone(), field, Some(stored));
        if checks_categories {
            target.add_categories(stored);
        }
        Ok(target)
    }

    fn add_categories(&mut self, stored: &Field) {
        self.categories = Categories::of(stored, self.data_type());
        self.children.iter_mut().zip(&stored.children).for_each(|(own, it)| own.add_categories(it));
    }

    /// `stored` is absent where the format has no field: inside vectors and dictionaries.
    fn new(path: String, field: FieldRef, stored: Option<&Field>) -> Self {
        let child = |index: usize, path: String, field: &FieldRef| {
            Self::new(path, field.clone(), stored.and_then(|stored| stored.children.get(index)))
        };
        let children = match field.data_type() {
            DataType::Struct(fields) => (fields.iter().enumerate())
                .map(|(index, field)| child(index, format!("{path}.{}", field.name()), field))
                .collect(),
            DataType::Dictionary(_, values) => {
                let values = arrow_schema::Field::new("values", values.as_ref().clone(), true);
                vec![Self::new(path.clone(), Arc::new(values), None)]
            }
            other => children(other).iter().map(|item| child(0, path.clone(), item)).collect(),
        };
        let is_json = stored.is_some_and(Field::is_json);
        let is_blob = stored.is_some_and(Field::is_blob);
        Self { path, field, children, is_json, is_blob, categories: None }
    }

    pub fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    /// Whether the file writer takes values of the flat type `from` as they are.
    pub fn passes(&self, from: &DataType) -> bool {
        let to = self.data_type();
        from == to
            || (from.is_string() && to.is_string())
            || (scalar::is_bytes(from) && scalar::is_bytes(to))
    }

    pub fn nulls(&self, rows: usize) -> ArrayRef {
        new_null_array(self.data_type(), rows)
    }

    /// This field with the type of a fitted array, which may have nulls that its parent hides.
    pub fn field_for(&self, array: &ArrayRef) -> FieldRef {
        let nullable = self.field.is_nullable() || array.logical_null_count() > 0;
        if array.data_type() == self.data_type() && nullable == self.field.is_nullable() {
            return self.field.clone();
        }
        let field = self.field.as_ref().clone();
        Arc::new(field.with_data_type(array.data_type().clone()).with_nullable(nullable))
    }

    /// Fails if the array's type cannot fit; marks the values that do not.
    pub fn fit(&self, array: &ArrayRef) -> Result<Fitted> {
        let mut fitted = self.convert(array)?;
        if !self.field.is_nullable() && array.logical_null_count() > 0 {
            fitted.mark(self, !&present(array), || "a null, but the field is not nullable".into());
        }
        if let Some(categories) = &self.categories {
            fitted.mark(self, categories.strangers(&fitted.array)?, || {
                "it is not one of the column's ordered categories, so it has no place in their \
                 order; alter the column to an unordered type first"
                    .into()
            });
        }
        Ok(fitted)
    }

    pub fn convert(&self, array: &ArrayRef) -> Result<Fitted> {
        let converted = match (array.data_type(), self.data_type()) {
            (DataType::Null, _) => Some(self.nulls(array.len()).into()),
            _ if self.is_blob => Some(array.clone().into()),
            (DataType::RunEndEncoded(_, values), _) => {
                Some(self.convert(&self.cast(array, values.data_type())?)?)
            }
            (_, DataType::Dictionary(key, _)) => Some(dictionary::encode(self, key, array)?),
            (DataType::Dictionary(..), _) => Some(self.convert(&dictionary::expand(self, array)?)?),
            _ if self.is_json => json::from_text(self, array)?,
            (_, DataType::Struct(_)) => nested::structure(self, array)?,
            (_, DataType::Map(..)) => nested::map(self, array)?,
            _ if self.data_type().is_nested() => nested::list(self, array)?,
            _ => scalar::convert(self, array)?,
        };
        converted.map_or_else(|| self.only_nulls(array), Ok)
    }

    /// A column of nothing but nulls is int32 from DuckDB and float64 from pandas, whatever it
    /// was meant to be. So those two types are judged by their values.
    fn only_nulls(&self, array: &ArrayRef) -> Result<Fitted> {
        let wanted = if self.is_json { "JSON".into() } else { self.data_type().to_string() };
        let reason = format!("the data has type {}, but the table has {wanted}", array.data_type());
        if !matches!(array.data_type(), DataType::Int32 | DataType::Float64) {
            return Err(mismatch(format!("column '{}': {reason}", self.path)));
        }
        let mut fitted = Fitted::from(self.nulls(array.len()));
        fitted.mark(self, present(array), || reason);
        Ok(fitted)
    }

    /// Arrow's cast, in which a value that does not fit becomes null.
    pub fn cast(&self, array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
        arrow_cast::cast(array, to).map_err(|error| self.failed(error))
    }

    pub fn failed(&self, error: ArrowError) -> Error {
        mismatch(format!("column '{}': {error}", self.path))
    }
}
