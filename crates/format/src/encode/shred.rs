//! Walking a field down to its leaves: to measure rows, and to encode them.

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::{
    WriterOptions,
    levels::{Levels, Shape, Step},
    page::{self, LeafPage},
    slots::{Slots, Valid, repeated},
    values::null_count,
};
use crate::{
    Error, ErrorKind, Field, Result,
    container::NewColumn,
    limits::{SPREAD_SLOTS, exceeded},
};

/// What a string costs a page beside its bytes, while the page is being encoded.
const STRING_OVERHEAD: usize = 8;

/// The size of the values in `slots`, as stored type `stored`. It depends only on the values, so
/// that every Arrow form of them is cut into the same pages.
pub(crate) fn measure(slots: &Slots, above: Valid, stored: &DataType) -> Result<usize> {
    Ok(match stored {
        DataType::Utf8 | DataType::Binary | DataType::LargeUtf8 | DataType::LargeBinary => {
            STRING_OVERHEAD * slots.len + slots.string_bytes(slots.validity(above)?.as_ref())?
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => {
            let items = slots.items(slots.validity(above)?.as_ref(), None)?;
            8 * slots.len + measure(&items, None, item.data_type())?
        }
        DataType::FixedSizeList(item, size) => {
            let items = slots.fixed_items(slots.validity(above)?.as_ref(), *size as usize)?;
            measure(&items, None, item.data_type())?
        }
        DataType::Struct(fields) => {
            let valid = slots.validity(above)?;
            let field = |i: usize| measure(&slots.field(i)?, valid.as_ref(), fields[i].data_type());
            (0..fields.len()).map(field).sum::<Result<usize>>()?.max(slots.len)
        }
        // Rows share their dictionary, which the writer counts once.
        DataType::Dictionary(..) => 4 * slots.len,
        DataType::FixedSizeBinary(width) => *width as usize * slots.len,
        other => other.primitive_width().unwrap_or(1) * slots.len,
    })
}

/// The pages of each of `field`'s leaves. Rows that no single page can hold are halved.
/// `row_width` is the plain size of a row of the whole file.
pub(super) fn encode(
    field: &Field,
    arrays: &[ArrayRef],
    options: WriterOptions,
    row_width: usize,
) -> Result<Vec<NewColumn>> {
    let slots = Slots::of(arrays);
    let mut shredder =
        Shredder { options, row_width, rows: slots.len, steps: Vec::new(), columns: Vec::new() };
    match shredder.descend(field, &slots, None) {
        Err(error) if error.kind() == ErrorKind::Overflow && slots.len > 1 => {
            let (mut first, mut second, mut left) = (Vec::new(), Vec::new(), slots.len / 2);
            for array in arrays {
                let cut = left.min(array.len());
                first.push(array.slice(0, cut));
                second.push(array.slice(cut, array.len() - cut));
                left -= cut;
            }
            let mut columns = encode(field, &first, options, row_width)?;
            for (column, more) in
                columns.iter_mut().zip(encode(field, &second, options, row_width)?)
            {
                column.pages.extend(more.pages);
                column.zones.extend(more.zones);
            }
            Ok(columns)
        }
        done => done.map(|()| shredder.columns),
    }
}

struct Shredder {
    options: WriterOptions,
    row_width: usize,
    rows: usize,
    steps: Vec<Step>,
    columns: Vec<NewColumn>,
}

impl Shredder {
    fn descend(&mut self, field: &Field, slots: &Slots, above: Valid) -> Result<()> {
        let valid = slots.validity(above)?;
        if !field.nullable && null_count(valid.as_ref()) > null_count(above) {
            return Err(Error::invalid(format!("{:?} is not nullable, but has nulls", field.name)));
        }
        self.steps.push(Step { valid: valid.clone(), shape: Shape::Item });
        let step = self.steps.len() - 1;
        if field.is_single_column() {
            let repeats =
                |step: &Step| if let Shape::Repeated(size) = step.shape { size } else { 1 };
            let page = LeafPage {
                field,
                rows: self.rows * self.steps.iter().map(repeats).product::<usize>(),
                row_bytes: self.rows.saturating_mul(self.row_width),
                is_flat: self.steps.iter().all(|step| matches!(step.shape, Shape::Item)),
                may_split: self.rows > 1,
                levels: Levels::new(&self.steps, self.rows, slots.len),
                slots,
                valid: valid.as_ref(),
            };
            self.columns.push(page::encode(page, self.options)?);
        } else if field.is_struct() {
            for (i, child) in field.children.iter().enumerate() {
                self.descend(child, &slots.field(i)?, valid.as_ref())?;
            }
        } else if let DataType::FixedSizeList(_, size) = field.stored_type()? {
            let size = size as usize;
            self.steps[step].shape = Shape::Repeated(size);
            let above = valid.as_ref().map(|valid| repeated(valid, size));
            self.descend(
                &field.children[0],
                &slots.fixed_items(valid.as_ref(), size)?,
                above.as_ref(),
            )?;
        } else {
            let width = field.list_width().filter(|_| valid.is_some());
            if width.is_some_and(|width| slots.len.saturating_mul(width as usize) > SPREAD_SLOTS) {
                return Err(exceeded("over 2^28 items in fixed-size lists that have a null"));
            }
            let mut ends = Vec::with_capacity(slots.len + 1);
            ends.push(0);
            let items = slots.items(valid.as_ref(), Some(&mut ends))?;
            self.steps[step].shape = Shape::List(ends);
            self.descend(&field.children[0], &items, None)?;
        }
        self.steps.pop();
        Ok(())
    }
}
