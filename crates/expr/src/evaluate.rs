//! Evaluation of a tree on a batch.
//!
//! `live` marks the rows whose result will be used. The others are hidden from kernels that can
//! fail, so that `CASE WHEN b <> 0 THEN a / b END` divides only where it may.

use std::{
    cell::OnceCell,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::SystemTime,
};

use arrow_arith::boolean::{and_kleene, is_null, not, or_kleene};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Datum, Float64Array, RecordBatch, RecordBatchOptions,
    UInt32Array, cast::AsArray,
};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Schema};
use arrow_select::{nullif::nullif, take::take, zip::zip};

use crate::{
    ColumnPath, Error, ErrorKind, Result,
    cast::convert,
    node::{Kind, Node},
};

pub(crate) enum Value {
    Array(ArrayRef),
    /// One value that stands for every row.
    Scalar(ArrayRef),
}

impl Datum for Value {
    fn get(&self) -> (&dyn Array, bool) {
        match self {
            Self::Array(array) => (array, false),
            Self::Scalar(array) => (array, true),
        }
    }
}

impl Value {
    fn spread(&self, rows: usize) -> Result<ArrayRef> {
        self.check_repeats(rows)?;
        match self {
            Self::Array(array) => Ok(array.clone()),
            Self::Scalar(value) => Ok(take(value, &UInt32Array::from_value(0, rows), None)?),
        }
    }

    /// Refuses to copy a long constant into many rows. A short one costs what any column does.
    fn check_repeats(&self, rows: usize) -> Result<()> {
        let Self::Scalar(value) = self else { return Ok(()) };
        let long = value.to_data().get_slice_memory_size()?.saturating_sub(64);
        match long.saturating_mul(rows) > i32::MAX as usize {
            true => Err(Error::evaluation("a constant repeated for one batch exceeds 2 GiB")),
            false => Ok(()),
        }
    }
}

/// What a kernel is given.
pub(crate) struct Args {
    pub values: Vec<Value>,
    pub rows: usize,
}

impl Args {
    /// An argument with one value per row.
    pub fn array(&self, index: usize) -> Result<ArrayRef> {
        self.values[index].spread(self.rows)
    }

    pub fn array_as(&self, index: usize, data_type: &DataType) -> Result<ArrayRef> {
        convert(&self.array(index)?, data_type)
    }
}

/// A column or nested field, null wherever a struct above it is.
pub(crate) fn column(batch: &RecordBatch, path: &ColumnPath) -> Result<ArrayRef> {
    let missing = || Error::new(ErrorKind::UnknownColumn, format!("the batch lacks {path}"));
    let root = batch.column_by_name(path.root()).ok_or_else(missing)?.clone();
    path.parts()[1..]
        .iter()
        .try_fold(root, |parent, name| child(&parent, name)?.ok_or_else(missing))
}

pub(crate) fn child(parent: &ArrayRef, name: &str) -> Result<Option<ArrayRef>> {
    let child = parent.as_struct_opt().and_then(|parent| parent.column_by_name(name));
    child.map(|child| hide(child, parent.nulls().map(|nulls| nulls.inner()))).transpose()
}

fn hide(array: &ArrayRef, live: Option<&BooleanBuffer>) -> Result<ArrayRef> {
    match live {
        Some(live) if array.data_type() != &DataType::Null => {
            Ok(nullif(array, &BooleanArray::new(!live, None))?)
        }
        _ => Ok(array.clone()),
    }
}

/// The value of a node that reads no column.
pub(crate) fn constant(node: &Node) -> Result<ArrayRef> {
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    array(node, &RecordBatch::try_new_with_options(Schema::empty().into(), vec![], &options)?, None)
}

pub(crate) fn array(
    node: &Node,
    batch: &RecordBatch,
    live: Option<&BooleanBuffer>,
) -> Result<ArrayRef> {
    Pass { batch, seed: OnceCell::new() }.array(node, live)
}

/// One evaluation.
struct Pass<'a> {
    batch: &'a RecordBatch,
    seed: OnceCell<u64>,
}

impl Pass<'_> {
    fn array(&self, node: &Node, live: Option<&BooleanBuffer>) -> Result<ArrayRef> {
        value(node, self, live)?.spread(self.batch.num_rows())
    }

    fn random(&self, own: u64) -> ArrayRef {
        // The process and the time go in because forked children share their seeds.
        let seed = || RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        let mut source = fastrand::Rng::with_seed(self.seed.get_or_init(seed) ^ own);
        Arc::new(Float64Array::from_iter_values((0..self.batch.num_rows()).map(|_| source.f64())))
    }
}

fn value(node: &Node, pass: &Pass, live: Option<&BooleanBuffer>) -> Result<Value> {
    let live = live.filter(|_| node.fallible);
    Ok(Value::Array(match &node.kind {
        Kind::Constant(value) => return Ok(Value::Scalar(value.clone())),
        Kind::Column(path) => convert(&column(pass.batch, path)?, &node.data_type)?,
        Kind::Random(own) => pass.random(*own),
        Kind::Junction { all, terms } => junction(*all, terms, pass, live)?,
        Kind::Not(operand) => Arc::new(not(pass.array(operand, live)?.as_boolean())?),
        Kind::IsNull(operand) => match operand.as_column() {
            Some(path) => Arc::new(is_null(&column(pass.batch, path)?)?),
            None => Arc::new(is_null(&pass.array(operand, live)?)?),
        },
        Kind::InSet(operand, set) => {
            let values = pass.array(operand, live)?;
            Arc::new(BooleanArray::new(set.contains(&values)?, values.nulls().cloned()))
        }
        Kind::Case { branches, otherwise } => case(branches, otherwise, pass, live)?,
        Kind::Call { args, kernel } => call(args, pass, live).and_then(|args| kernel.0(&args))?,
    }))
}

fn call(args: &[Node], pass: &Pass, live: Option<&BooleanBuffer>) -> Result<Args> {
    let mut values = Vec::with_capacity(args.len());
    for arg in args {
        values.push(match value(arg, pass, live)? {
            Value::Array(array) => Value::Array(hide(&array, live)?),
            scalar => scalar,
        });
    }
    Ok(Args { values, rows: pass.batch.num_rows() })
}

pub(crate) fn rows_that_are(wanted: bool, values: &BooleanArray) -> BooleanBuffer {
    let bits = if wanted { values.values().clone() } else { !values.values() };
    among(&bits, values.nulls().map(|nulls| nulls.inner()))
}

pub(crate) fn among(rows: &BooleanBuffer, live: Option<&BooleanBuffer>) -> BooleanBuffer {
    live.map_or_else(|| rows.clone(), |live| rows & live)
}

fn junction(
    all: bool,
    terms: &[Node],
    pass: &Pass,
    live: Option<&BooleanBuffer>,
) -> Result<ArrayRef> {
    let mut result = pass.array(&terms[0], live)?.as_boolean().clone();
    for term in &terms[1..] {
        let undecided = term.fallible.then(|| among(&!&rows_that_are(!all, &result), live));
        let next = pass.array(term, undecided.as_ref())?;
        result = if all { and_kleene } else { or_kleene }(&result, next.as_boolean())?;
    }
    Ok(Arc::new(result))
}

fn case(
    branches: &[(Node, Node)],
    otherwise: &Node,
    pass: &Pass,
    live: Option<&BooleanBuffer>,
) -> Result<ArrayRef> {
    let mut left = among(&BooleanBuffer::new_set(pass.batch.num_rows()), live);
    let mut chosen = Vec::new();
    for (when, then) in branches {
        let rows = &rows_that_are(true, pass.array(when, Some(&left))?.as_boolean()) & &left;
        left = &left ^ &rows;
        if rows.count_set_bits() > 0 {
            chosen.push((rows, then));
        }
    }
    let mut result = pass.array(otherwise, Some(&left))?;
    for (rows, then) in chosen {
        let values = value(then, pass, Some(&rows))?;
        values.check_repeats(rows.count_set_bits())?;
        result = zip(&BooleanArray::new(rows, None), &values, &result)?;
    }
    Ok(result)
}
