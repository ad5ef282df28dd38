//! Writing such a file. Each batch of the table gives a short list for each of its keys. Those are
//! sorted by key, and joined.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, UInt32Array, cast::AsArray};
use arrow_ord::{ord::make_comparator, partition::partition};
use arrow_schema::{DataType, Field, Schema, SortOptions};
use arrow_select::{concat::concat, take::take};
use roaring::RoaringTreemap;

use super::{Form, Layout};
use crate::{
    Result,
    index::{
        build::{Build, Indexed, NewFile},
        sort::{Sorter, order},
    },
    pool,
    rows::treemap_of,
};

/// Keys, and the rows of each.
pub(in crate::index) type Grouped = (ArrayRef, Vec<RoaringTreemap>);

/// The distinct `keys`, each with the `addresses` that stand beside it.
pub(in crate::index) fn grouped(keys: &ArrayRef, addresses: &[u64]) -> Result<Grouped> {
    let order = order(std::slice::from_ref(keys))?;
    let order = UInt32Array::from_iter_values(order.iter().map(|entry| entry.place().1 as u32));
    let groups = partition(&[take(keys, &order, None)?])?.ranges();
    let firsts = UInt32Array::from_iter_values(groups.iter().map(|it| order.value(it.start)));
    let rows = |group| {
        let own: &[u32] = &order.values()[group];
        treemap_of(own.iter().map(|row| addresses[*row as usize]).collect())
    };
    Ok((take(keys, &firsts, None)?, groups.into_iter().map(rows).collect()))
}

/// Writes all the rows of the file, and leaves it open. `group` is called on any thread.
pub(in crate::index) fn write(
    build: &Build,
    layout: &Layout,
    key_type: &DataType,
    metadata: &[(&str, String)],
    rows: impl Iterator<Item = Result<Indexed>>,
    group: fn(Indexed) -> Result<Grouped>,
) -> Result<NewFile> {
    let schema = Arc::new(Schema::new(vec![
        Field::new(layout.keys, key_type.clone(), true),
        Field::new(layout.lists, DataType::Binary, layout.form == Form::RowSet),
    ]));
    let (mut file, form) = (build.create(layout.file, &schema, metadata)?, layout.form);
    let encode = move |lists: Vec<RoaringTreemap>| -> ArrayRef {
        Arc::new(BinaryArray::from_iter_values(lists.into_iter().map(|mut rows| {
            rows.optimize();
            form.encode(&rows)
        })))
    };
    let part = move |(keys, lists): Grouped| {
        let columns = [("keys", keys, true), ("lists", encode(lists), false)];
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    };
    // Keys are sorted as plain values, also where the file has a dictionary.
    let batch = |(keys, lists): Grouped| {
        RecordBatch::try_new(
            schema.clone(),
            vec![arrow_cast::cast(&keys, key_type)?, encode(lists)],
        )
    };
    let mut sorter = Sorter::new(build.recipe.memory_bytes());
    pool::stream(rows, move |rows| part(group(rows)?)).try_for_each(|it| sorter.push(it?))?;

    let join = move |parts: RecordBatch| {
        let (groups, lists) = (partition(&parts.columns()[..1])?.ranges(), parts.column(1));
        let firsts = UInt32Array::from_iter_values(groups.iter().map(|it| it.start as u32));
        let union = |mut group: std::ops::Range<usize>| {
            group.try_fold(RoaringTreemap::new(), |all, row| {
                form.decode(lists.as_binary::<i32>().value(row)).map(|own| all | own)
            })
        };
        let lists = groups.into_iter().map(union).collect::<Result<Vec<_>>>()?;
        Ok((take(parts.column(0), &firsts, None)?, lists))
    };
    // The last key so far, which the next batch may go on with.
    let mut open: Option<(ArrayRef, RoaringTreemap)> = None;
    for joined in pool::stream(sorter.finish()?, join) {
        let (mut keys, mut lists) = joined?;
        if let Some((key, rows)) = open.take() {
            if make_comparator(&key, &keys, SortOptions::default())?(0, 0).is_eq() {
                lists[0] |= rows;
            } else {
                keys = concat(&[&key, &keys])?;
                lists.insert(0, rows);
            }
        }
        open = lists.pop().map(|rows| (keys.slice(lists.len(), 1), rows));
        file.writer.push(&batch((keys.slice(0, lists.len()), lists))?)?;
    }
    if let Some((key, rows)) = open {
        file.writer.push(&batch((key, vec![rows]))?)?;
    }
    Ok(file)
}
