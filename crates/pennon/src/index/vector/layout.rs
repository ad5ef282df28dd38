//! The messages, keys and columns in which a vector index is stored.

use std::sync::Arc;

use arrow_schema::{DataType, Field};
use pennon_vector::{Element, ExtraLayout, GraphShape, Metric, Model, Quantiser};
use prost::{Message, bytes::Bytes};
use serde::{Deserialize, Serialize};

use super::Codes;
use crate::{Error, Result, index::IndexKind, manifest::Index, rows::ROW_ID};

pub(super) const INDEX: &str = "index.idx";
pub(super) const ROWS: &str = "auxiliary.idx";

/// Keys of the files. Those of messages give the number of a global buffer.
pub(super) const SUMMARY: &str = "lance:index";
pub(super) const PARTITIONS: &str = "lance:ivf";
pub(super) const GRAPHS: &str = "lance:hnsw";
pub(super) const STORAGE: &str = "storage_metadata";
pub(super) const CALIBRATION: &str = "pennon:calibration";

/// In the manifest. Early releases of Lance left it empty, so the files have the last word.
#[derive(Clone, PartialEq, Message)]
pub(in crate::index) struct Details {
    /// Its position in [`Metric::ALL`].
    #[prost(uint32, tag = "1")]
    metric: u32,
    #[prost(uint64, tag = "2")]
    pub partition_rows: u64,
    #[prost(message, optional, tag = "3")]
    pub graph: Option<GraphDetails>,
    #[prost(message, optional, tag = "4")]
    pub product: Option<CodeDetails>,
    #[prost(message, optional, tag = "5")]
    scalar: Option<CodeDetails>,
    #[prost(message, optional, tag = "6")]
    pub rabit: Option<CodeDetails>,
    #[prost(message, optional, tag = "8")]
    flat: Option<CodeDetails>,
}

#[derive(Clone, Copy, PartialEq, Message, Serialize, Deserialize)]
pub(in crate::index) struct GraphDetails {
    #[prost(uint32, tag = "1")]
    pub m: u32,
    #[prost(uint32, tag = "2")]
    pub ef_construction: u32,
    #[prost(uint32, tag = "3")]
    pub max_level: u32,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(in crate::index) struct CodeDetails {
    #[prost(uint32, tag = "1")]
    pub bits: u32,
    /// Of a product quantiser. For RaBitQ it says how vectors are rotated.
    #[prost(uint32, tag = "2")]
    pub parts: u32,
}

impl Details {
    pub(super) fn new(
        metric: Metric,
        (codes, bits, parts): (Codes, u32, usize),
        graph: Option<GraphShape>,
        partition_rows: u64,
    ) -> Self {
        let given = |own, parts| (codes == own).then_some(CodeDetails { bits, parts });
        Self {
            metric: metric as u32,
            partition_rows,
            graph: graph.map(GraphDetails::of),
            product: given(Codes::Product, parts as u32),
            scalar: given(Codes::Scalar, 0),
            rabit: given(Codes::Rabit, 0),
            flat: (codes == Codes::Flat).then(Default::default),
        }
    }

    pub(in crate::index) fn of(index: &Index) -> Self {
        let bytes = index.details.as_ref().map(|details| details.value.clone());
        Self::decode(bytes.unwrap_or_default()).unwrap_or_default()
    }

    /// The kind and the metric, if it says.
    pub(in crate::index) fn family(&self) -> Option<(IndexKind, Metric)> {
        let all = [self.flat, self.scalar, self.product, self.rabit];
        let codes = [Codes::Flat, Codes::Scalar, Codes::Product, Codes::Rabit];
        let codes = codes.into_iter().zip(all).find(|(_, own)| own.is_some())?.0;
        let kind = IndexKind::of_codes(codes, self.graph.is_some());
        Some((kind, *Metric::ALL.get(self.metric as usize)?))
    }
}

impl GraphDetails {
    pub(super) fn of(GraphShape { neighbours, steps, levels }: GraphShape) -> Self {
        Self { m: neighbours as u32, ef_construction: steps as u32, max_level: levels as u32 }
    }
}

/// The partitions of one file, in its rows.
#[derive(Message)]
pub(super) struct Partitions {
    #[prost(uint64, repeated, tag = "2")]
    pub starts: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    pub sizes: Vec<u32>,
    #[prost(message, optional, tag = "4")]
    pub centroids: Option<Tensor>,
    #[prost(double, optional, tag = "5")]
    pub loss: Option<f64>,
}

impl Partitions {
    pub(super) fn of(sizes: Vec<u32>) -> Self {
        let starts = sizes
            .iter()
            .scan(0, |next, size| Some(std::mem::replace(next, *next + u64::from(*size))));
        Self { starts: starts.collect(), sizes, centroids: None, loss: None }
    }

    /// Whether there are so many, within a file of so many rows.
    pub(super) fn fit(&self, count: usize, rows: u64) -> bool {
        let mut each = self.starts.iter().zip(&self.sizes);
        (self.starts.len(), self.sizes.len()) == (count, count)
            && each.all(|(start, size)| start.saturating_add((*size).into()) <= rows)
    }

    pub(super) fn rows(&self, number: u32) -> pennon_format::Rows<'static> {
        let start = self.starts[number as usize];
        pennon_format::Rows::Range(start..start + u64::from(self.sizes[number as usize]))
    }
}

#[derive(Clone, Message)]
pub(super) struct Tensor {
    /// Its position in `ELEMENTS`.
    #[prost(uint32, tag = "1")]
    element: u32,
    #[prost(uint32, repeated, tag = "2")]
    shape: Vec<u32>,
    #[prost(bytes = "bytes", tag = "3")]
    bytes: Bytes,
}

const ELEMENTS: [Element; 5] =
    [Element::BF16, Element::F16, Element::F32, Element::F64, Element::U8];

impl Tensor {
    pub(super) fn new(element: Element, values: &[f32], width: usize) -> Self {
        let mut bytes = Vec::new();
        element.write(values, &mut bytes);
        let shape = vec![(bytes.len() / element.bytes() / width) as u32, width as u32];
        let element = ELEMENTS.iter().position(|own| *own == element).expect("it can be indexed");
        Self { element: element as u32, shape, bytes: bytes.into() }
    }

    /// A byte gives a float for each bit.
    pub(super) fn floats(&self) -> Result<Vec<f32>> {
        let floats = ELEMENTS.get(self.element as usize).and_then(|it| it.read(&self.bytes));
        floats.ok_or_else(|| Error::unsupported("it was trained to something other than numbers"))
    }
}

/// Under [`SUMMARY`].
#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    #[serde(rename = "type")]
    pub kind: String,
    pub distance_type: String,
}

/// Under [`GRAPHS`], for each partition.
#[derive(Deserialize)]
pub(super) struct GraphSummary {
    pub entry_point: u32,
    pub params: GraphDetails,
    /// The row at which each level starts, and at which the last ends.
    pub level_offsets: Vec<usize>,
}

/// Under [`STORAGE`]. Each kind of codes has some of it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Storage {
    pub bounds: Option<std::ops::Range<f64>>,
    pub num_bits: u32,
    pub nbits: u32,
    pub num_sub_vectors: usize,
    pub codebook_position: u32,
    pub codebook_tensor: Vec<u8>,
    pub transposed: bool,
    pub rotate_mat_position: Option<u32>,
    pub fast_rotation_signs: Option<Vec<u8>>,
    pub query_estimator: Option<String>,
    pub packed: bool,
}

/// The keys that hold JSON hold a list of strings of it.
pub(super) fn listed(each: impl IntoIterator<Item = String>) -> String {
    serde_json::Value::from_iter(each).to_string()
}

pub(super) fn id_column() -> Field {
    Field::new(ROW_ID, DataType::UInt64, true)
}

/// The column of each field of a record. `element` is the type in the table.
pub(super) fn code_columns(model: &Model, element: &DataType, layout: ExtraLayout) -> Vec<Field> {
    let extra = if layout == ExtraLayout::Blocked { "__blocked_ex_codes" } else { "__ex_codes" };
    let names: &[&str] = match model.quantiser {
        Quantiser::Flat => &["flat"],
        Quantiser::Scalar(_) => &["__sq_code"],
        Quantiser::Product(_) => &["__pq_code"],
        Quantiser::Rabit(_) => &[
            "_rabit_codes",
            "__add_factors",
            "__scale_factors",
            "__error_factors",
            extra,
            "__add_factors_ex",
            "__scale_factors_ex",
        ],
    };
    let list = |item: &DataType, width: usize| {
        DataType::FixedSizeList(Arc::new(Field::new_list_field(item.clone(), true)), width as i32)
    };
    let column = |(name, bytes): (&&str, usize)| {
        let data_type = match *name {
            "flat" => list(element, model.shape.width),
            _ if name.contains("factors") => DataType::Float32,
            _ => list(&DataType::UInt8, bytes),
        };
        Field::new(*name, data_type, true)
    };
    names.iter().zip(model.fields()).map(column).collect()
}

/// The nodes, their neighbours, and the distances of those.
pub(super) fn graph_columns() -> [Field; 3] {
    [
        Field::new("__vector_id", DataType::UInt32, true),
        Field::new("__neighbors", DataType::new_list(DataType::UInt32, true), true),
        Field::new("_distance", DataType::new_list(DataType::Float32, true), true),
    ]
}

/// The type of the elements of a column of vectors, or of lists of them.
pub(super) fn element_type(column: &DataType) -> &DataType {
    match column {
        DataType::FixedSizeList(item, _) | DataType::List(item) | DataType::LargeList(item) => {
            element_type(item.data_type())
        }
        element => element,
    }
}
