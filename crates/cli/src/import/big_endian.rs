//! Turns the numbers in a big-endian Arrow message around, before it is decoded.

use std::collections::HashMap;

use arrow_ipc::Message;
use arrow_schema::{DataType, Schema};
use pennon::{Error, ErrorKind, Result};
use pennon_format::schema::children;

use super::columnar::unreadable;

/// For each buffer of a message, the bytes of one of its numbers; 1 for bits and plain bytes.
#[derive(Default)]
pub(super) struct Widths {
    of_rows: Vec<usize>,
    of_dictionaries: HashMap<i64, Vec<usize>>,
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    let advice = "pyarrow makes it little-endian when it reads and rewrites it";
    Error::new(ErrorKind::Unsupported, format!("big-endian Arrow with {what}; {advice}"))
}

impl Widths {
    pub fn of(stored: arrow_ipc::Schema, schema: &Schema) -> Result<Self> {
        let (mut widths, mut of_rows) = (Self::default(), Vec::new());
        for (stored, field) in stored.fields().into_iter().flatten().zip(schema.fields()) {
            widths.add(stored, field.data_type(), &mut of_rows)?;
        }
        Ok(Self { of_rows, ..widths })
    }

    fn add(
        &mut self,
        stored: arrow_ipc::Field,
        kind: &DataType,
        to: &mut Vec<usize>,
    ) -> Result<()> {
        use DataType::*;
        let (own, width);
        let widths: &[usize] = match kind {
            Dictionary(keys, values) => {
                let mut inner = Vec::new();
                self.add(stored, values, &mut inner)?;
                self.of_dictionaries.insert(stored.dictionary().map_or(0, |it| it.id()), inner);
                to.extend([1, keys.primitive_width().unwrap_or(1)]);
                return Ok(());
            }
            Null => &[],
            Struct(_) | FixedSizeList(..) => &[1],
            Boolean | FixedSizeBinary(_) => &[1, 1],
            Utf8 | Binary => &[1, 4, 1],
            LargeUtf8 | LargeBinary => &[1, 8, 1],
            List(_) | Map(..) => &[1, 4],
            LargeList(_) => &[1, 8],
            ListView(_) => &[1, 4, 4],
            LargeListView(_) => &[1, 8, 8],
            _ => {
                width = kind.primitive_width().filter(|_| !matches!(kind, Interval(_)));
                own = [1, width.ok_or_else(|| unsupported(format_args!("the type {kind}")))?];
                &own
            }
        };
        to.extend(widths);
        let mut inner = stored.children().into_iter().flatten().zip(children(kind));
        inner.try_for_each(|(stored, child)| self.add(stored, child.data_type(), to))
    }

    pub fn swap(&self, head: Message, body: &mut [u8]) -> Result<()> {
        let (batch, widths) = match head.header_as_dictionary_batch() {
            Some(dictionary) => (dictionary.data(), self.of_dictionaries.get(&dictionary.id())),
            None => (head.header_as_record_batch(), Some(&self.of_rows)),
        };
        let (Some(batch), Some(widths)) = (batch, widths) else { return Ok(()) };
        if batch.compression().is_some() {
            return Err(unsupported("compression"));
        }
        for (buffer, &width) in batch.buffers().into_iter().flatten().zip(widths) {
            let rest = body.get_mut(buffer.offset() as usize..);
            let bytes = rest.and_then(|rest| rest.get_mut(..buffer.length() as usize));
            let bytes = bytes.ok_or_else(|| unreadable("Arrow", "a buffer is out of bounds"))?;
            bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        Ok(())
    }
}
