//! Building a segment.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array, UInt64Array, new_empty_array};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::{concat::concat, take::take};

use super::{LOOKUP, PAGE_ROWS, PAGE_ROWS_KEY, PAGES};
use crate::{
    Result,
    error::check_count,
    index::{IndexStage, build::Build, sort::Sorter},
    manifest::IndexFile,
};

pub(in crate::index) fn build(build: &Build) -> Result<Vec<IndexFile>> {
    let layout = Arc::new(Schema::new(vec![
        Field::new("values", build.data_type.clone(), true),
        Field::new("ids", DataType::UInt64, false),
    ]));
    let mut sorter = Sorter::new(build.recipe.memory_bytes());
    for rows in build.rows()? {
        let (values, addresses) = rows?;
        sorter.push(RecordBatch::try_new(layout.clone(), vec![values, Arc::new(addresses)])?)?;
    }
    let page_rows = build.recipe.parameters.zone_rows.unwrap_or(PAGE_ROWS);
    let (rows, none) = (build.live_rows(), new_empty_array(&build.data_type));
    let (mut pages, mut advance) =
        (build.create(PAGES, &layout, &[])?, build.stage(IndexStage::Writing, rows));
    let (mut firsts, mut lasts, mut nulls) = (vec![none.clone()], vec![none], 0);
    for batch in sorter.finish()? {
        let batch = batch?;
        let (values, start) = (batch.column(0), pages.writer.rows);
        let end = start + values.len() as u64;
        let at = |rows: &mut dyn Iterator<Item = u64>| {
            take(values, &UInt64Array::from_iter_values(rows.map(|row| row - start)), None)
        };
        let step = page_rows as usize;
        firsts.push(at(&mut (start.next_multiple_of(page_rows)..end).step_by(step))?);
        let ends = ((start + 1).next_multiple_of(page_rows)..=end).step_by(step);
        let short = (end == rows && !rows.is_multiple_of(page_rows)).then_some(end);
        lasts.push(at(&mut ends.chain(short).map(|end| end - 1))?);
        nulls += values.null_count() as u64;
        pages.writer.push(&batch)?;
        advance(values.len());
    }
    check_count("a new B-tree", pages.writer.rows, rows)?;

    let joined = |parts: Vec<ArrayRef>| concat(&parts.iter().map(|it| &**it).collect::<Vec<_>>());
    let numbers = 0..rows.div_ceil(page_rows);
    let null_counts = numbers.clone().map(|page| nulls.saturating_sub(page * page_rows));
    let short = |numbers: &mut dyn Iterator<Item = u64>| -> ArrayRef {
        Arc::new(UInt32Array::from_iter_values(numbers.map(|number| number as u32)))
    };
    let lookup = RecordBatch::try_from_iter_with_nullable([
        ("min", joined(firsts)?, true),
        ("max", joined(lasts)?, true),
        ("null_count", short(&mut null_counts.map(|nulls| nulls.min(page_rows))), false),
        ("page_idx", short(&mut numbers.into_iter()), false),
    ])?;
    let mut file =
        build.create(LOOKUP, &lookup.schema(), &[(PAGE_ROWS_KEY, page_rows.to_string())])?;
    file.writer.push(&lookup)?;
    Ok(vec![pages.finish()?, file.finish()?])
}
