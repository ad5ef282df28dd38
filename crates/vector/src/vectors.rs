//! Columns of vectors as Arrow holds them, and the types of their elements.

use std::ops::Range;

use arrow_array::{Array, cast::AsArray};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::DataType;
use bytemuck::cast_slice;
use half::{bf16, f16, slice::HalfFloatSliceExt};

use crate::{Metric, kernel};

/// No sum of squares of larger values is sure to fit a float.
const LARGEST: f32 = 1e15;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    F16,
    /// Arrow has no such type, so it is two bytes.
    BF16,
    F32,
    F64,
    I8,
    /// A number, or eight bits where the metric is Hamming's.
    U8,
}

impl Element {
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Float16 => Self::F16,
            DataType::FixedSizeBinary(2) => Self::BF16,
            DataType::Float32 => Self::F32,
            DataType::Float64 => Self::F64,
            DataType::Int8 => Self::I8,
            DataType::UInt8 => Self::U8,
            _ => return None,
        })
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// Appends the nearest that it has to `values`, of which eight make a `U8`.
    pub fn write(self, values: &[f32], bytes: &mut Vec<u8>) {
        let each = values.iter().copied();
        match self {
            Self::F16 => {
                let held = each.map(|it| f16::from_f32(it).clamp(f16::MIN, f16::MAX));
                bytes.extend(held.flat_map(f16::to_le_bytes));
            }
            Self::BF16 => bytes.extend(each.flat_map(|it| bf16::from_f32(it).to_le_bytes())),
            Self::F32 => bytes.extend(cast_slice(values)),
            Self::F64 => bytes.extend(each.flat_map(|it| f64::from(it).to_le_bytes())),
            Self::I8 => bytes.extend(each.map(|it| it.round() as i8 as u8)),
            Self::U8 => {
                let byte =
                    |bits: &[f32]| bits.iter().rfold(0, |all, it| all << 1 | u8::from(*it > 0.5));
                bytes.extend(values.chunks(8).map(byte));
            }
        }
    }

    /// The reverse of [`write`](Self::write). `None` unless all are finite.
    pub fn read(self, bytes: &[u8]) -> Option<Vec<f32>> {
        let width = bytes.len() / self.bytes();
        let shape = Shape { element: self, width, is_multiple: false };
        let metric = if self == Self::U8 { Metric::Hamming } else { Metric::L2 };
        let mut values = vec![0.0; shape.coordinates(metric)];
        let whole = Vectors::of_bytes(shape, bytes[..width * self.bytes()].into());
        whole.point(0, metric, &mut values).then_some(values)
    }

    /// The nearest that it has to `values`.
    pub fn rounded(self, values: &[f32]) -> Option<Vec<f32>> {
        let mut bytes = Vec::new();
        self.write(values, &mut bytes);
        self.read(&bytes)
    }
}

/// What the type of a column says of its vectors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub element: Element,
    pub width: usize,
    /// Whether a row has a list of them.
    pub is_multiple: bool,
}

impl Shape {
    pub fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::FixedSizeList(item, width @ 1..) => {
                let element = Element::of(item.data_type())?;
                Some(Self { element, width: *width as usize, is_multiple: false })
            }
            DataType::List(item) | DataType::LargeList(item) => {
                let each = Self::of(item.data_type()).filter(|each| !each.is_multiple)?;
                Some(Self { is_multiple: true, ..each })
            }
            _ => None,
        }
    }

    /// The metric where none is named.
    pub fn usual_metric(self) -> Metric {
        match self.element {
            Element::U8 => Metric::Hamming,
            _ if self.is_multiple => Metric::Cosine,
            _ => Metric::L2,
        }
    }

    /// The number of floats in a vector as an index sees it.
    pub fn coordinates(self, metric: Metric) -> usize {
        if metric == Metric::Hamming { 8 * self.width } else { self.width }
    }
}

/// Vectors back to back, and which of them each row has.
pub struct Vectors {
    pub shape: Shape,
    bytes: Buffer,
    /// Those that are null, or have a null in them.
    whole: Option<NullBuffer>,
    /// For each row, if it has a list.
    spans: Option<Vec<Range<usize>>>,
}

impl Vectors {
    /// `None` unless the array's type has a [`Shape`].
    pub fn of(array: &dyn Array) -> Option<Self> {
        let shape = Shape::of(array.data_type())?;
        if shape.is_multiple {
            let (each, ends): (_, Vec<_>) = match array.as_list_opt::<i32>() {
                Some(lists) => {
                    (lists.values(), lists.offsets().iter().map(|it| *it as usize).collect())
                }
                None => {
                    let lists = array.as_list::<i64>();
                    (lists.values(), lists.offsets().iter().map(|it| *it as usize).collect())
                }
            };
            let span =
                |row: usize| if array.is_null(row) { 0..0 } else { ends[row]..ends[row + 1] };
            let spans = Some((0..array.len()).map(span).collect());
            return Some(Self { shape, spans, ..Self::of(each)? });
        }
        let (items, size) = (array.as_fixed_size_list().values().to_data(), shape.element.bytes());
        let bytes = items.buffers()[0].slice_with_length(items.offset() * size, items.len() * size);
        let has_all = items.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| {
            let has_all = |at| nulls.slice(at * shape.width, shape.width).null_count() == 0;
            (0..array.len()).map(has_all).collect()
        });
        let whole = NullBuffer::union(array.nulls(), has_all.as_ref());
        Some(Self { whole, ..Self::of_bytes(shape, bytes) })
    }

    pub fn of_bytes(shape: Shape, bytes: Buffer) -> Self {
        let is_aligned = bytes.as_ptr().align_offset(shape.element.bytes()) == 0;
        let bytes = if is_aligned { bytes } else { bytes.as_slice().into() };
        Self { shape, bytes, whole: None, spans: None }
    }

    /// Numbers of two bytes each.
    pub fn doubles_of_bfloat16(bytes: Buffer) -> Vec<f64> {
        let shape = Shape { element: Element::BF16, width: bytes.len() / 2, is_multiple: false };
        Self::of_bytes(shape, bytes).doubles(0).into_owned()
    }

    /// The numbers of the vectors of a row, less those with nulls.
    pub fn of_row(&self, row: usize) -> impl Iterator<Item = usize> + Clone {
        let span = self.spans.as_ref().map_or(row..row + 1, |spans| spans[row].clone());
        span.filter(|at| self.whole.as_ref().is_none_or(|whole| whole.is_valid(*at)))
    }

    pub fn bytes(&self, at: usize) -> &[u8] {
        let size = self.shape.width * self.shape.element.bytes();
        &self.bytes[at * size..][..size]
    }

    /// A vector as floats, which are put in `room` unless it has them already.
    pub(crate) fn floats<'a>(&'a self, at: usize, room: &'a mut [f32]) -> &'a [f32] {
        fn convert<T: Copy>(values: &[T], room: &mut [f32], float: impl Fn(T) -> f32) {
            kernel::vectorised(
                #[inline(always)]
                || room.iter_mut().zip(values).for_each(|(place, value)| *place = float(*value)),
            );
        }
        let bytes = self.bytes(at);
        match self.shape.element {
            Element::F32 => return cast_slice(bytes),
            Element::F16 => {
                half::slice::HalfBitsSliceExt::reinterpret_cast::<f16>(cast_slice::<_, u16>(bytes))
                    .convert_to_f32_slice(room);
            }
            Element::BF16 => {
                convert(cast_slice(bytes), room, |it: u16| f32::from_bits(u32::from(it) << 16));
            }
            Element::F64 => convert(cast_slice(bytes), room, |it: f64| it as f32),
            Element::I8 => convert(cast_slice(bytes), room, |it: i8| it.into()),
            Element::U8 => convert(bytes, room, f32::from),
        }
        room
    }

    /// A vector with nothing lost.
    pub fn doubles(&self, at: usize) -> std::borrow::Cow<'_, [f64]> {
        match self.shape.element {
            Element::F64 => cast_slice(self.bytes(at)).into(),
            _ => self
                .floats(at, &mut vec![0.0; self.shape.width])
                .iter()
                .map(|it| f64::from(*it))
                .collect(),
        }
    }

    /// Puts a vector in `point` as an index sees it: of length 1 for cosine, and a float for each bit
    /// for Hamming's metric. Says whether it has any distance from others.
    pub fn point(&self, at: usize, metric: Metric, point: &mut [f32]) -> bool {
        if metric == Metric::Hamming {
            spread_bits(self.bytes(at), point);
            return true;
        } else if self.shape.element == Element::F32 {
            point.copy_from_slice(cast_slice(self.bytes(at)));
        } else {
            self.floats(at, point);
        }
        let square = kernel::dot(point, point);
        if !(1.0 / LARGEST..LARGEST).contains(&square) {
            return point_of(&self.doubles(at), metric, point);
        } else if metric == Metric::Cosine {
            let scale = 1.0 / square.sqrt();
            kernel::vectorised(
                #[inline(always)]
                || point.iter_mut().for_each(|it| *it *= scale),
            );
        }
        true
    }
}

pub(crate) fn spread_bits(bytes: &[u8], point: &mut [f32]) {
    for (byte, bits) in bytes.iter().zip(point.as_chunks_mut::<8>().0) {
        *bits = std::array::from_fn(|bit| f32::from(byte >> bit & 1));
    }
}

/// As [`Vectors::point`], for numbers of any size.
pub(crate) fn point_of(values: &[f64], metric: Metric, point: &mut [f32]) -> bool {
    let length = if metric == Metric::Cosine { length(values) } else { 1.0 };
    for (place, value) in point.iter_mut().zip(values) {
        *place = ((value / length) as f32).clamp(-LARGEST, LARGEST);
    }
    length > 0.0 && values.iter().all(|value| value.is_finite())
}

/// Its square need not fit a double.
pub(crate) fn length(values: &[f64]) -> f64 {
    let square: f64 = values.iter().map(|value| value * value).sum();
    if square.is_normal() {
        square.sqrt()
    } else {
        values.iter().fold(0.0, |all, it| it.hypot(all))
    }
}
