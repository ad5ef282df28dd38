//! Where a leaf's values are decoded to: the buffers of the Arrow array that they become.

use std::sync::{Arc, OnceLock};

use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeListArray, NullArray, PrimitiveArray, StructArray,
    downcast_primitive, make_array,
};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::{Categories, StringItems, Strings, Validity, categories::Shared, validity::to_bits};
use crate::{
    Error, Result,
    bytes::ByteBuf,
    codec::mismatch,
    simd::{by_width, vectorised},
};

#[derive(Debug)]
pub(crate) enum Sink {
    /// Values that have no bytes, counted: of the null type, or empty structs.
    Nothing(usize),
    /// A byte each.
    Booleans(ByteBuf),
    Fixed(usize, ByteBuf),
    Strings(Strings),
    FixedList(Box<FixedList>),
    /// The fields of a packed struct.
    Struct(Vec<Sink>),
    Categories(Box<Categories>),
}

#[derive(Debug)]
pub(crate) struct FixedList {
    pub size: usize,
    /// Of the items; it lags behind them while they are valid.
    pub validity: Validity,
    pub items: Sink,
}

impl FixedList {
    pub fn pad_validity(&mut self) {
        self.validity.push_valid(self.items.len().saturating_sub(self.validity.len()));
    }
}

/// A page's dictionary, or its constant value, decoded.
#[derive(Debug)]
pub(crate) struct Items {
    values: ItemValues,
    /// The forms in which batches of a dictionary type share them: with offsets, and with views.
    pub(super) shared: [OnceLock<Shared>; 2],
}

#[derive(Debug)]
enum ItemValues {
    Booleans(ByteBuf),
    Fixed(usize, ByteBuf),
    Strings(StringItems),
}

impl Items {
    pub fn count(&self) -> usize {
        match &self.values {
            ItemValues::Booleans(bytes) => bytes.len(),
            ItemValues::Fixed(width, bytes) => bytes.len() / width,
            ItemValues::Strings(items) => items.count(),
        }
    }

    /// The heap bytes that they hold, once they have been read into `sink`.
    pub fn memory(&self, sink: &Sink) -> usize {
        let own = match &self.values {
            ItemValues::Booleans(bytes) | ItemValues::Fixed(_, bytes) => bytes.len(),
            ItemValues::Strings(items) => items.memory(),
        };
        if matches!(sink, Sink::Categories(_)) { 2 * own } else { own }
    }
}

impl Sink {
    pub fn new(output: &DataType) -> Result<Self> {
        use DataType::*;
        Ok(match output {
            Null | FixedSizeBinary(0) | FixedSizeList(_, 0) => Self::Nothing(0),
            Struct(fields) if fields.is_empty() => Self::Nothing(0),
            Boolean => Self::Booleans(ByteBuf::default()),
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => {
                Self::Strings(Strings::new(output)?)
            }
            FixedSizeBinary(width @ 1..) => Self::Fixed(*width as usize, ByteBuf::default()),
            FixedSizeList(item, size @ 1..) => {
                let items = Self::new(item.data_type())?;
                Self::FixedList(Box::new(FixedList {
                    size: *size as usize,
                    validity: Validity::default(),
                    items,
                }))
            }
            Struct(fields) => Self::Struct(
                fields.iter().map(|field| Self::new(field.data_type())).collect::<Result<_>>()?,
            ),
            Dictionary(_, values) => Self::Categories(Box::new(Categories::new(values)?)),
            other => match other.primitive_width() {
                Some(width) => Self::Fixed(width, ByteBuf::default()),
                None => {
                    return Err(Error::unsupported(format!("a column cannot be read as {other}")));
                }
            },
        })
    }

    /// An empty sink for dictionary items or a constant of the same type.
    pub fn for_items(&self) -> Result<Self> {
        match self {
            Self::Booleans(_) => Self::new(&DataType::Boolean),
            Self::Fixed(width, _) => Ok(Self::Fixed(*width, ByteBuf::default())),
            Self::Strings(_) => Self::new(&DataType::LargeBinary),
            Self::Categories(categories) => categories.values.for_items(),
            _ => Err(mismatch()),
        }
    }

    pub fn into_items(self) -> Result<Items> {
        let values = match self {
            Self::Booleans(bytes) => ItemValues::Booleans(bytes),
            Self::Fixed(width, bytes) => ItemValues::Fixed(width, bytes),
            Self::Strings(strings) => ItemValues::Strings(strings.into_items()?),
            _ => return Err(mismatch()),
        };
        Ok(Items { values, shared: Default::default() })
    }

    /// See `Decoder::with_budget`. A dictionary type has none, as its rows share their values.
    pub fn set_budget(&mut self, bytes: usize) {
        match self {
            Self::Strings(strings) => strings.budget = bytes,
            Self::Struct(fields) => fields.iter_mut().for_each(|field| field.set_budget(bytes)),
            _ => {}
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Nothing(count) => *count,
            Self::Booleans(bytes) => bytes.len(),
            Self::Fixed(width, bytes) => bytes.len() / width,
            Self::Strings(strings) => strings.len(),
            Self::FixedList(list) => list.items.len() / list.size,
            Self::Struct(fields) => fields[0].len(),
            Self::Categories(categories) => categories.len(),
        }
    }

    /// Reserves room for `count` more values.
    pub fn expect(&mut self, count: usize) -> Result<()> {
        match self {
            Self::Nothing(_) => Ok(()),
            Self::Booleans(bytes) => bytes.reserve(count),
            Self::Fixed(width, bytes) => bytes.reserve(count.saturating_mul(*width)),
            Self::Strings(strings) => strings.expect(count),
            Self::FixedList(list) => list.items.expect(count.saturating_mul(list.size)),
            Self::Struct(fields) => fields.iter_mut().try_for_each(|field| field.expect(count)),
            Self::Categories(categories) => categories.expect(count),
        }
    }

    /// Where plain values go, as opposed to a dictionary's indices.
    #[inline]
    fn plain(&mut self) -> &mut Self {
        match self {
            Self::Categories(categories) => &mut categories.values,
            other => other,
        }
    }

    #[inline]
    pub fn booleans(&mut self) -> Result<&mut ByteBuf> {
        if let Self::Booleans(bytes) = self.plain() { Ok(bytes) } else { Err(mismatch()) }
    }

    #[inline]
    pub fn fixed(&mut self, width: usize) -> Result<&mut ByteBuf> {
        match self.plain() {
            Self::Fixed(own, bytes) if *own == width => Ok(bytes),
            _ => Err(mismatch()),
        }
    }

    #[inline]
    pub fn strings(&mut self) -> Result<&mut Strings> {
        if let Self::Strings(strings) = self.plain() { Ok(strings) } else { Err(mismatch()) }
    }

    /// Appends flat values of `width` bytes: booleans have a byte each, and lists no nulls.
    pub fn push_flat(&mut self, bytes: &[u8], width: usize) -> Result<()> {
        match self.plain() {
            Self::Booleans(out) if width == 1 => {
                out.extend(bytes.iter().map(|&byte| u8::from(byte != 0)))
            }
            Self::FixedList(list) if width.is_multiple_of(list.size) => {
                list.items.push_flat(bytes, width / list.size)
            }
            other => other.fixed(width)?.push(bytes),
        }
    }

    /// Appends slots for nulls.
    pub fn push_blanks(&mut self, count: usize) -> Result<()> {
        match self {
            Self::Nothing(len) => {
                *len += count;
                Ok(())
            }
            Self::Booleans(bytes) => bytes.repeat(0u8, count),
            Self::Fixed(width, bytes) => bytes.repeat(0u8, count.saturating_mul(*width)),
            Self::Strings(strings) => strings.push_blanks(count),
            Self::FixedList(list) => list.items.push_blanks(count.saturating_mul(list.size)),
            Self::Struct(fields) => {
                fields.iter_mut().try_for_each(|field| field.push_blanks(count))
            }
            Self::Categories(categories) => categories.push_blanks(count),
        }
    }

    /// Appends the items at `indices`, which must be in range.
    pub fn gather(&mut self, items: &Arc<Items>, indices: &[u32]) -> Result<()> {
        match (self, &items.values) {
            (Self::Categories(categories), _) => categories.gather(items, indices),
            (Self::Strings(strings), ItemValues::Strings(items)) => strings.gather(items, indices),
            (Self::Booleans(out), ItemValues::Booleans(items)) => gather::<u8>(items, indices, out),
            (Self::Fixed(width, out), ItemValues::Fixed(own, items)) if width == own => {
                match *width {
                    16 => gather::<u128>(items, indices, out),
                    width => by_width!(width, T => gather::<T>(items, indices, out), else {
                        indices.iter().try_for_each(|&i| out.push(&items.as_slice()[i as usize * width..][..width]))
                    }),
                }
            }
            _ => Err(mismatch()),
        }
    }

    /// The array of `len` values.
    pub fn finish(
        self,
        output: &DataType,
        len: usize,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        if self.len() != len {
            return Err(Error::corrupt("the values and their levels differ in number"));
        }
        Ok(match (self, output) {
            (Self::Nothing(_), DataType::Null) => Arc::new(NullArray::new(len)),
            (Self::Nothing(_), DataType::Struct(_)) => {
                Arc::new(StructArray::new_empty_fields(len, nulls))
            }
            (Self::Nothing(_), _) => {
                let blank = ArrayData::new_null(output, len).into_builder();
                make_array(blank.nulls(nulls).build()?)
            }
            (Self::Booleans(bytes), _) => {
                Arc::new(BooleanArray::new(to_bits(bytes.as_slice()), nulls))
            }
            (Self::Fixed(_, bytes), _) => fixed_array(bytes.into_buffer(), output, len, nulls)?,
            (Self::Strings(strings), _) => strings.finish(output, nulls)?,
            (Self::FixedList(mut list), DataType::FixedSizeList(item, size)) => {
                list.pad_validity();
                let count = list.validity.len();
                let items = list.items.finish(item.data_type(), count, list.validity.finish()?)?;
                Arc::new(FixedSizeListArray::try_new(item.clone(), *size, items, nulls)?)
            }
            (Self::Struct(sinks), DataType::Struct(fields)) => {
                let children = sinks
                    .into_iter()
                    .zip(fields)
                    .map(|(sink, field)| sink.finish(field.data_type(), len, None));
                Arc::new(StructArray::try_new(
                    fields.clone(),
                    children.collect::<Result<_>>()?,
                    nulls,
                )?)
            }
            (Self::Categories(categories), DataType::Dictionary(key, values)) => {
                categories.finish(key, values, nulls)?
            }
            _ => return Err(mismatch()),
        })
    }
}

/// Going through `ArrayData` would cost a one-row take more than its decoding does.
fn fixed_array(
    bytes: Buffer,
    output: &DataType,
    len: usize,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    macro_rules! primitive {
        ($T:ty) => {{
            let array = PrimitiveArray::<$T>::try_new(bytes.into(), nulls)?;
            Arc::new(array.with_data_type(output.clone()))
        }};
    }
    Ok(downcast_primitive! {
        output => (primitive),
        _ => {
            let data = ArrayData::builder(output.clone()).len(len).nulls(nulls);
            make_array(data.add_buffer(bytes).build()?)
        }
    })
}

fn gather<T: bytemuck::Pod>(items: &ByteBuf, indices: &[u32], out: &mut ByteBuf) -> Result<()> {
    let items = items.typed::<T>();
    let Some(last) = items.len().checked_sub(1) else { return Ok(()) };
    // The clamp changes no index, and lets the compiler drop the bounds check.
    vectorised(
        #[inline(always)]
        || out.extend(indices.iter().map(|&index| items[last.min(index as usize)])),
    )
}
