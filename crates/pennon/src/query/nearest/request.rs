//! A search for near vectors, as its caller describes it.

use std::sync::Arc;

use arrow_array::{Array, cast::AsArray, types::Float64Type};
use arrow_schema::DataType;
use pennon_vector::{Element, Metric, Shape, Target, Vectors};

use crate::{Error, Result};

/// A vector, or a list of them. A list is a batch of queries; but where a row has several vectors it
/// is one query, whose distance is the sum of each vector's least to any of the row's.
#[derive(Debug, Clone)]
pub struct Query {
    vectors: Arc<[Vec<f64>]>,
    pub(super) is_nested: bool,
}

impl Query {
    pub fn one<T: Into<f64> + Copy>(vector: &[T]) -> Self {
        Self { is_nested: false, ..Self::many([vector]) }
    }

    pub fn many<T: Into<f64> + Copy>(vectors: impl IntoIterator<Item: AsRef<[T]>>) -> Self {
        let doubles = |vector: &[T]| vector.iter().map(|value| (*value).into()).collect();
        Self {
            vectors: vectors.into_iter().map(|it| doubles(it.as_ref())).collect(),
            is_nested: true,
        }
    }

    /// From an array of numbers, or of lists of them. Two bytes are a bfloat16.
    pub fn from_arrow(array: &dyn Array) -> Result<Self> {
        let has_null = || Error::invalid("the query holds a null");
        let numbers = |array: &dyn Array| match array.data_type() {
            _ if array.logical_null_count() > 0 => Err(has_null()),
            DataType::FixedSizeBinary(2) => {
                Ok(Vectors::doubles_of_bfloat16(array.as_fixed_size_binary().values().clone()))
            }
            own if own.is_numeric() || own.is_null() => {
                Ok(arrow_cast::cast(array, &DataType::Float64)?
                    .as_primitive::<Float64Type>()
                    .values()
                    .to_vec())
            }
            other => Err(Error::invalid(format!("the query must hold numbers, not {other}"))),
        };
        let lists: Vec<_> = match array.data_type() {
            DataType::List(_) => array.as_list::<i32>().iter().collect(),
            DataType::LargeList(_) => array.as_list::<i64>().iter().collect(),
            DataType::FixedSizeList(..) => array.as_fixed_size_list().iter().collect(),
            _ => return Ok(Self { vectors: [numbers(array)?].into(), is_nested: false }),
        };
        let vectors = lists.into_iter().map(|list| numbers(&list.ok_or_else(has_null)?));
        Ok(Self { vectors: vectors.collect::<Result<_>>()?, is_nested: true })
    }
}

/// What [`Scan::nearest`](crate::Scan::nearest) looks for, and how hard.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Nearest {
    /// A column of vectors, or the path of such a field within structs.
    pub column: String,
    pub query: Query,
    /// The rows for each query. By default as many as the scan's limit and offset need, or else 10.
    pub k: Option<usize>,
    /// By default that of the column's index; or else L2, or Hamming's for bytes, or cosine where a row
    /// has several vectors. An index of another metric is not used.
    pub metric: Option<Metric>,
    /// The share of the true neighbours to find, on average. 0.95 by default; 1 uses no index.
    pub recall: Option<f32>,
    /// Only rows at least as far as the first, and nearer than the second.
    pub distance_range: (Option<f32>, Option<f32>),
    /// Whether the nearest are chosen among the rows that pass the scan's filter, as by default. If not,
    /// the filter only drops some of the nearest of all.
    pub prefilter: bool,
    /// True by default.
    pub use_index: bool,
    /// Leaves out the rows that the index does not cover.
    pub indexed_only: bool,
    /// The partitions to search, in place of what `recall` needs. More are if they lack `k` rows.
    pub nprobes: Option<usize>,
    /// Bounds on the partitions that are searched.
    pub minimum_nprobes: Option<usize>,
    pub maximum_nprobes: Option<usize>,
    /// So many times `k` rows are measured, in place of what `recall` needs.
    pub refine_factor: Option<usize>,
    /// The steps to take through each graph, in place of what `recall` needs.
    pub ef: Option<usize>,
}

impl Nearest {
    pub fn new(column: impl Into<String>, query: Query) -> Self {
        let (k, metric, recall, distance_range, indexed_only) = Default::default();
        let (nprobes, minimum_nprobes, maximum_nprobes, refine_factor, ef) = Default::default();
        let (column, prefilter, use_index) = (column.into(), true, true);
        Self {
            column,
            query,
            k,
            metric,
            recall,
            distance_range,
            prefilter,
            use_index,
            indexed_only,
            nprobes,
            minimum_nprobes,
            maximum_nprobes,
            refine_factor,
            ef,
        }
    }

    pub(super) fn check(&self, shape: Shape) -> Result<()> {
        let Self {
            column, k, nprobes, minimum_nprobes, maximum_nprobes, refine_factor, ef, ..
        } = self;
        let counts = [k, nprobes, minimum_nprobes, maximum_nprobes, refine_factor, ef];
        let names = ["k", "nprobes", "minimum_nprobes", "maximum_nprobes", "refine_factor", "ef"];
        let (vectors, (least, beyond)) = (&self.query.vectors, self.distance_range);
        let why = if let Some((name, _)) =
            names.iter().zip(counts).find(|(_, count)| **count == Some(0))
        {
            format!("{name} must be at least 1")
        } else if minimum_nprobes.zip(*maximum_nprobes).is_some_and(|(least, most)| least > most) {
            "minimum_nprobes cannot be above maximum_nprobes".into()
        } else if let Some(recall) = self.recall.filter(|recall| !(*recall > 0.0 && *recall <= 1.0))
        {
            format!("recall must be above 0 and at most 1, not {recall}")
        } else if least.into_iter().chain(beyond).any(f32::is_nan) {
            "a distance range cannot end in NaN".into()
        } else if vectors.is_empty() {
            "the query has no vectors".into()
        } else if let Some(other) = vectors.iter().find(|vector| vector.len() != shape.width) {
            let (found, width) = (other.len(), shape.width);
            format!(
                "the query has size {found}, which does not match the width {width} of column {column:?}"
            )
        } else if !vectors.iter().flatten().fold(true, |all, value| all & value.is_finite()) {
            "the query holds NaN or infinity".into()
        } else if self.metric == Some(Metric::Hamming) && shape.element != Element::U8 {
            format!(
                "the metric hamming is for vectors of bytes, which column {column:?} does not hold"
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid(why))
    }

    /// The vectors of each query.
    pub(super) fn targets(&self, shape: Shape, metric: Metric) -> Result<Vec<Vec<Target>>> {
        let target = |vector: &Vec<f64>| {
            Target::new(vector, metric).map_err(|why| Error::invalid(format!("the query {why}")))
        };
        let vectors = &self.query.vectors;
        let each = vectors.chunks(if shape.is_multiple { vectors.len() } else { 1 });
        each.map(|own| own.iter().map(target).collect()).collect()
    }
}
