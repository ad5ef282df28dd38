//! Ordered dictionaries, such as pandas' ordered categories.
//!
//! Lance keeps a dictionary for each page, in no order that lasts. So the first batch's dictionary
//! is recorded in the field, writes keep to its values, and reads give it back.

use std::{
    collections::{HashMap, HashSet},
    iter::Peekable,
};

use arrow_array::{
    Array, ArrayRef, LargeStringArray, RecordBatch, UInt32Array, cast::AsArray, make_array,
};
use arrow_buffer::BooleanBuffer;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, FieldRef};
use arrow_select::{concat::concat, take::take};
use pennon_format::{
    Field, Schema,
    schema::{CATEGORIES, children, given_children},
};

use crate::{Error, Result};

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })?)
}

/// The values of one ordered dictionary.
#[derive(Debug)]
pub(super) struct Categories {
    values: ArrayRef,
    ranks: HashMap<String, u32>,
}

impl PartialEq for Categories {
    fn eq(&self, other: &Self) -> bool {
        *self.values == *other.values
    }
}

impl Categories {
    /// Those that `field` records, for a dictionary of type `dictionary`.
    pub fn of(field: &Field, dictionary: &DataType) -> Option<Self> {
        let DataType::Dictionary(_, value_type) = dictionary else { return None };
        let texts: Vec<String> = serde_json::from_str(field.categories()?).ok()?;
        let values = cast(&LargeStringArray::from_iter_values(&texts), value_type).ok()?;
        Some(Self { values, ranks: texts.into_iter().zip(0..).collect() })
    }

    fn ranks_of(&self, values: &ArrayRef) -> Result<Vec<Option<u32>>> {
        let texts = arrow_cast::cast(values, &DataType::LargeUtf8)?;
        Ok(texts.as_string::<i64>().iter().map(|text| self.ranks.get(text?).copied()).collect())
    }

    /// The rows of a dictionary array whose value is none of these.
    pub fn strangers(&self, array: &ArrayRef) -> Result<BooleanBuffer> {
        let dictionary = array.as_any_dictionary();
        let known = self.ranks_of(dictionary.values())?;
        if known.iter().all(Option::is_some) {
            return Ok(BooleanBuffer::new_unset(array.len()));
        }
        let keys = dictionary.normalized_keys();
        let unknown = BooleanBuffer::collect_bool(keys.len(), |row| known[keys[row]].is_none());
        Ok(&unknown & &super::target::present(array))
    }

    /// A dictionary array over these values. Any that another writer has added come after them.
    fn impose(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let dictionary = array.as_any_dictionary();
        let mut added = Vec::new();
        let ranks = self.ranks_of(dictionary.values())?.into_iter().zip(0..).map(|(rank, at)| {
            rank.unwrap_or_else(|| {
                added.push(at);
                (self.values.len() + added.len() - 1) as u32
            })
        });
        let keys = take(&UInt32Array::from_iter_values(ranks), dictionary.keys(), None)?;
        // With what was added, there may be more values than the keys can number.
        let Ok(keys) = cast(&keys, dictionary.keys().data_type()) else { return Ok(array.clone()) };
        let values = match added.is_empty() {
            true => self.values.clone(),
            false => {
                let added = take(dictionary.values(), &UInt32Array::from(added), None)?;
                concat(&[&self.values, &added])?
            }
        };
        let builder = keys.into_data().into_builder().data_type(array.data_type().clone());
        Ok(make_array(builder.child_data(vec![values.to_data()]).build()?))
    }
}

/// Where in a column its ordered dictionaries are.
#[derive(Debug, PartialEq)]
pub(crate) struct Order {
    own: Option<Categories>,
    children: Vec<Option<Order>>,
}

impl Order {
    /// `None` if `field`, which is read as `output`, has no ordered dictionary.
    pub fn of(field: &Field, output: &DataType) -> Option<Self> {
        is_within(field).then(|| {
            let below = field.children.iter().zip(children(output));
            let children = below.map(|(field, output)| Self::of(field, output.data_type()));
            Self { own: Categories::of(field, output), children: children.collect() }
        })
    }

    pub fn impose(&self, array: ArrayRef) -> Result<ArrayRef> {
        if let Some(categories) = &self.own {
            return categories.impose(&array);
        } else if self.children.is_empty() {
            return Ok(array);
        }
        let data = array.into_data();
        let below = self.children.iter().zip(data.child_data()).map(|(order, child)| match order {
            Some(order) => Ok(order.impose(make_array(child.clone()))?.into_data()),
            None => Ok(child.clone()),
        });
        let below = below.collect::<Result<_>>()?;
        Ok(make_array(data.into_builder().child_data(below).build()?))
    }
}

pub(crate) fn is_within(field: &Field) -> bool {
    field.categories().is_some() || field.children.iter().any(is_within)
}

/// Whether any of `fields` is an ordered dictionary, or has one inside.
pub(crate) fn are_declared(fields: &[FieldRef]) -> bool {
    let inside = |field: &FieldRef| are_declared(given_children(field.data_type()));
    fields.iter().any(|field| field.dict_is_ordered() == Some(true) || inside(field))
}

/// Records in a new `schema` the ordered dictionaries that `given` declares, from the first of
/// `batches`. Without any, it does not wait for that batch.
pub(crate) fn record_first(
    schema: &mut Schema,
    given: &[FieldRef],
    batches: &mut Peekable<impl Iterator<Item = Result<RecordBatch>>>,
) -> Result<()> {
    match are_declared(given).then(|| batches.peek()).flatten() {
        Some(Ok(first)) => record(schema, first),
        _ => Ok(()),
    }
}

/// Records in a new `schema` the ordered dictionaries of its first batch.
pub(crate) fn record(schema: &mut Schema, first: &RecordBatch) -> Result<()> {
    let given = first.schema_ref().fields().iter().zip(first.columns());
    for (arrow, array) in given.filter(|(arrow, _)| are_declared(std::slice::from_ref(arrow))) {
        if let Some(field) = schema.fields.iter_mut().find(|field| field.name == *arrow.name()) {
            record_in(field, arrow, array).map_err(|error| {
                error.within(format_args!("the ordered categories of column {:?}", arrow.name()))
            })?;
        }
    }
    Ok(())
}

fn record_in(field: &mut Field, arrow: &FieldRef, array: &ArrayRef) -> Result<()> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        if arrow.dict_is_ordered() == Some(true) && field.has_dictionaries() {
            let texts = cast(dictionary.values(), &DataType::LargeUtf8)?;
            let mut seen = HashSet::new();
            let distinct = texts.as_string::<i64>().iter().flatten().filter(|it| seen.insert(*it));
            let distinct: Vec<&str> = distinct.collect();
            if !distinct.is_empty() {
                let json = serde_json::to_vec(&distinct).map_err(|e| Error::invalid(e.to_string()));
                field.metadata.insert(CATEGORIES.into(), json?);
            }
        }
        return Ok(());
    }
    let inner = given_children(array.data_type());
    let is_struct = field.is_struct();
    for (arrow, child) in inner.iter().zip(array.to_data().child_data()) {
        let mut own = field.children.iter_mut();
        if let Some(own) = own.find(|own| !is_struct || own.name == *arrow.name()) {
            record_in(own, arrow, &make_array(child.clone()))?;
        }
    }
    Ok(())
}

/// Refuses new rows whose value has no place in its column's order. The table's own rows are not
/// asked, since another writer may have stored such values.
pub(crate) struct Guard {
    conformer: super::Conformer,
    names: Vec<String>,
}

impl Guard {
    pub fn new(schema: &Schema) -> Result<Self> {
        let fields = schema.fields.iter().filter(|field| is_within(field));
        let mut fields: Vec<Field> = fields.cloned().collect();
        fields.iter_mut().for_each(super::allow_nulls);
        let names = fields.iter().map(|field| field.name.clone()).collect();
        Ok(Self { conformer: super::Conformer::of_categories(&fields)?, names })
    }

    /// `batches`, each checked as it passes.
    pub fn over<I>(mut self, batches: I) -> impl Iterator<Item = Result<RecordBatch>>
    where
        I: Iterator<Item = Result<RecordBatch>>,
    {
        batches.map(move |batch| batch.and_then(|batch| self.check(&batch).map(|()| batch)))
    }

    pub fn check(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.names.is_empty() {
            return Ok(());
        }
        let positions = self.names.iter().filter_map(|name| batch.schema_ref().index_of(name).ok());
        self.conformer.fit(&batch.project(&positions.collect::<Vec<_>>())?).map(drop)
    }
}
