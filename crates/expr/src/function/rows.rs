//! Running a function of texts and integers a row at a time.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use arrow_array::{
    Array, ArrayRef, Datum, Int64Array, LargeStringArray, builder::LargeStringBuilder,
    cast::AsArray, types::Int64Type,
};
use arrow_schema::DataType;

use crate::{Error, Result, cast::convert, evaluate::Args, node::Node};

/// The most that a function may add to one value: nested calls would multiply without bound.
pub(super) const MAX_GROWTH: usize = 16 << 20;

/// The arguments in one row. Texts and numbers are counted apart.
pub(super) struct Row<'a> {
    pub texts: &'a [LargeStringArray],
    numbers: &'a [Int64Array],
    row: usize,
}

impl<'a> Row<'a> {
    pub fn text(&self, index: usize) -> &'a str {
        self.texts[index].value(self.row)
    }

    pub fn number(&self, index: usize) -> Option<i64> {
        self.numbers.get(index).map(|numbers| numbers.value(self.row))
    }
}

/// Calls `each` for every row, with `None` where an argument is null.
pub(super) fn for_rows(args: &Args, mut each: impl FnMut(Option<Row>) -> Result<()>) -> Result<()> {
    let (mut texts, mut numbers) = (Vec::new(), Vec::new());
    for (index, value) in args.values.iter().enumerate() {
        match value.get().0.data_type().is_numeric() {
            true => numbers
                .push(args.array_as(index, &DataType::Int64)?.as_primitive::<Int64Type>().clone()),
            false => {
                texts.push(args.array_as(index, &DataType::LargeUtf8)?.as_string::<i64>().clone())
            }
        }
    }
    (0..args.rows).try_for_each(|row| {
        let valid =
            texts.iter().all(|a| a.is_valid(row)) && numbers.iter().all(|a| a.is_valid(row));
        each(valid.then_some(Row { texts: &texts, numbers: &numbers, row }))
    })
}

/// The results for one batch.
pub(super) struct Texts(LargeStringBuilder);

impl Texts {
    pub fn new(rows: usize) -> Self {
        Self(LargeStringBuilder::with_capacity(rows, 0))
    }

    pub fn push(&mut self, text: Option<&str>) -> Result<()> {
        self.0.append_option(text);
        match self.0.values_slice().len() > i32::MAX as usize {
            true => Err(Error::evaluation("the text of one batch exceeds 2 GiB")),
            false => Ok(()),
        }
    }

    pub fn finish(mut self, data_type: &DataType) -> Result<ArrayRef> {
        convert(&(Arc::new(self.0.finish()) as ArrayRef), data_type)
    }
}

/// A function to text, of the first argument's width.
pub(super) fn to_text(
    args: Vec<Node>,
    function: for<'a> fn(Row<'a>) -> Result<Cow<'a, str>>,
) -> Result<Node> {
    let result = args[0].data_type.clone();
    Node::fallible_call(args, move |args| {
        let mut texts = Texts::new(args.rows);
        for_rows(args, |row| texts.push(row.map(function).transpose()?.as_deref()))?;
        texts.finish(&result)
    })
}

/// What has been made of the patterns or paths in a batch, which are mostly the same one.
pub(super) struct Parsed<T>(HashMap<String, T, foldhash::fast::RandomState>);

impl<T> Parsed<T> {
    const MOST: usize = 16;

    pub fn new() -> Self {
        Self(HashMap::default())
    }

    pub fn get(&mut self, text: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        if !self.0.contains_key(text) {
            if self.0.len() == Self::MOST {
                self.0.clear();
            }
            self.0.insert(text.into(), parse(text)?);
        }
        Ok(&self.0[text])
    }
}
