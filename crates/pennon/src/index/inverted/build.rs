//! Rows are read a round at a time into one partition, which is written when it fills the memory.

use std::{iter::once, sync::Arc};

use arrow_array::{
    ArrayRef, Float32Array, LargeBinaryArray, ListArray, RecordBatch, UInt32Array, UInt64Array,
    cast::AsArray, types::UInt64Type,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{Field, Schema};
use pennon_text::{Builder, Passage, Stored, StoredLists, Terms, Tokenizer};
use roaring::RoaringBitmap;

use super::{RowIds, TextOptions, layout, row_ids, texts};
use crate::{
    Error, Result,
    index::build::{Build, NewColumn},
    manifest::IndexFile,
    pool,
    rows::ROW_ID,
};

/// The batches that are read side by side, and the text in each. They do not follow the number of
/// threads, so that the index does not.
const ROUND: usize = 16;
const BATCH_BYTES: usize = 512 << 10;
/// The lists that one thread packs at a time.
const RUN_BYTES: usize = 1 << 20;

fn too_large(what: &str) -> Error {
    Error::unsupported(format!("{what} than an index of text can count"))
}

pub(crate) fn read_passage<'a>(
    builder: &Builder,
    rows: impl Iterator<Item = (&'a u64, Option<&'a str>)>,
) -> Result<Passage> {
    let rows = rows.filter_map(|(row, text)| Some((*row, text?)));
    builder.read(rows).ok_or_else(|| too_large("a row has more tokens"))
}

pub(crate) fn absorb(builder: &mut Builder, passages: &[Passage]) -> Result<()> {
    let jobs = builder.absorb(passages).ok_or_else(|| too_large("there are more rows"))?;
    let run = |job: Box<dyn FnOnce() + Send>| {
        job();
        Ok(())
    };
    pool::map(jobs.map(|job| Box::new(job) as _), run).map(drop)
}

pub(in crate::index) fn build(build: &Build, options: &TextOptions) -> Result<Vec<IndexFile>> {
    let tokenizer = Tokenizer::new(options.tokenizer.clone()).map_err(Error::invalid)?;
    let start = || Builder::new(&tokenizer, options.with_position, None);
    let own = tokenizer.options();
    let sizes = own.max_ngram_length.saturating_sub(own.min_ngram_length) as usize + 1;
    let tokens_per_word = if own.base_tokenizer == "ngram" { 5 * sizes } else { 1 };
    let bytes = BATCH_BYTES.min(build.recipe.memory_bytes() / ROUND / 4).max(4096);
    let mut batches = build.with_ids(bytes / tokens_per_word)?.peekable();
    let (mut builder, mut files, mut partitions) = (start(), Vec::new(), Vec::new());
    while batches.peek().is_some() {
        let round = batches.by_ref().take(ROUND).collect::<Result<Vec<_>>>()?;
        let passages = pool::map(round, |batch| {
            let ids = batch.column(1).as_primitive::<UInt64Type>().values();
            read_passage(&builder, ids.iter().zip(&texts(batch.column(0))?))
        })?;
        absorb(&mut builder, &passages)?;
        if batches.peek().is_none() || builder.memory() >= build.recipe.memory_bytes() {
            drop(passages);
            let (terms, number) =
                (std::mem::replace(&mut builder, start()).finish(), partitions.len());
            if !terms.rows.is_empty() {
                files.extend(write_partition(build, options, number as u64, &terms)?);
                partitions.push(number);
            }
        }
    }
    let (mut keys, mut dropped) = (format_keys(options), Vec::new());
    keys.push((layout::PARAMETERS, options.parameters().to_string()));
    keys.push((layout::PARTITIONS, serde_json::json!(partitions).to_string()));
    keys.push(("token_set_format", "fst".into()));
    RoaringBitmap::new().serialize_into(&mut dropped)?;
    let dropped = Arc::new(arrow_array::BinaryArray::from_iter_values([dropped]));
    let row = batch([(layout::DROPPED, dropped as ArrayRef)])?;
    files.push(write(build, layout::METADATA, &keys, once(Ok(row)))?);
    Ok(files)
}

fn format_keys(options: &TextOptions) -> Vec<(&'static str, String)> {
    let of_positions = layout::POSITION_KEYS.into_iter().filter(|_| options.with_position);
    let keys = [layout::TAILS, layout::BLOCK].into_iter().chain(of_positions);
    let keys = keys.map(|(key, value)| (key, value.into()));
    keys.chain([("format_version", layout::VERSION.to_string())]).collect()
}

fn batch(columns: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> Result<RecordBatch> {
    let columns = columns.into_iter().map(|(name, values)| -> NewColumn { (name, values, false) });
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// A file of at least one batch.
fn write(
    build: &Build,
    name: &str,
    keys: &[(&str, String)],
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<IndexFile> {
    let first = batches.next().expect("there is one")?;
    let mut file = build.create(name, first.schema_ref(), keys)?;
    once(Ok(first)).chain(batches).try_for_each(|batch| file.writer.push(&batch?))?;
    file.finish()
}

fn write_partition(
    build: &Build,
    options: &TextOptions,
    number: u64,
    terms: &Terms,
) -> Result<Vec<IndexFile>> {
    let lists = || {
        let runs = terms.runs(RUN_BYTES);
        let pack = |run: &std::ops::Range<usize>| {
            let stored = terms.stored(run.clone());
            lists_batch(stored.ok_or_else(|| too_large("a term has more positions"))?)
        };
        let packed = runs.chunks(ROUND).flat_map(|runs| match pool::map(runs, pack) {
            Ok(batches) => batches.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        write(build, &layout::file_name(number, layout::LISTS), &format_keys(options), packed)
    };
    let dictionary = || {
        let bytes = LargeBinaryArray::from_iter_values([terms.dictionary().bytes()]);
        let (count, length) =
            (terms.texts().len() as u32, terms.texts().map(str::len).sum::<usize>());
        let row = batch([
            (layout::DICTIONARY, Arc::new(bytes) as ArrayRef),
            ("_token_next_id", Arc::new(UInt32Array::from(vec![count]))),
            ("_token_total_length", Arc::new(UInt64Array::from(vec![length as u64]))),
        ]);
        // Decompressing it was a third of the time to open a table and search it.
        let (row, verbatim) =
            (row?, [("lance-encoding:compression".to_owned(), "none".to_owned())]);
        let fields = row
            .schema_ref()
            .fields()
            .iter()
            .map(|it| Field::clone(it).with_metadata(verbatim.clone()));
        let row = RecordBatch::try_new(
            Arc::new(Schema::new(Vec::from_iter(fields))),
            row.columns().into(),
        );
        write(build, &layout::file_name(number, layout::TERMS), &[], once(Ok(row?)))
    };
    let documents = || {
        let rows = batch([
            (ROW_ID, Arc::new(UInt64Array::from(terms.rows.clone())) as ArrayRef),
            (layout::LENGTH, Arc::new(UInt32Array::from(terms.documents.lengths().to_vec()))),
        ]);
        let (rows, runs) = (
            rows?,
            Some(RowIds::new(&terms.rows).bytes()).filter(|own| own.len() <= terms.rows.len()),
        );
        let keys = once((layout::TOKENS, terms.corpus.tokens.to_string()));
        let keys: Vec<_> = keys.chain(runs.as_ref().map(|_| (row_ids::KEY, "1".into()))).collect();
        let mut file = build.create(
            &layout::file_name(number, layout::DOCUMENTS),
            rows.schema_ref(),
            &keys,
        )?;
        runs.into_iter().for_each(|bytes| file.writer.add_global_buffer(bytes));
        file.writer.push(&rows).and_then(|()| file.finish())
    };
    let files: [&(dyn Fn() -> Result<IndexFile> + Sync); 3] = [&lists, &dictionary, &documents];
    pool::map(files, |write| write())
}

fn lists_batch(stored: Stored) -> Result<RecordBatch> {
    let lists = |counts: &[usize], items: ArrayRef| -> ArrayRef {
        let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        Arc::new(ListArray::new(
            item,
            OffsetBuffer::from_lengths(counts.iter().copied()),
            items,
            None,
        ))
    };
    let strings = |own: StoredLists| -> ArrayRef {
        let offsets = OffsetBuffer::from_lengths(own.lengths);
        Arc::new(LargeBinaryArray::new(offsets, own.bytes.into(), None))
    };
    let Stored { blocks, impacts, best_scores, documents, positions, position_starts } = stored;
    let (block_counts, impact_counts) = (blocks.counts.clone(), impacts.counts.clone());
    let mut columns = vec![
        (layout::BLOCKS, lists(&block_counts, strings(blocks))),
        ("_max_score", Arc::new(Float32Array::from(best_scores))),
        (layout::COUNT, Arc::new(UInt32Array::from(documents))),
        ("_impacts", lists(&impact_counts, strings(impacts))),
    ];
    if !position_starts.is_empty() {
        let starts = lists(&block_counts, Arc::new(UInt32Array::from(position_starts)));
        columns
            .extend([(layout::POSITIONS, strings(positions)), (layout::POSITION_STARTS, starts)]);
    }
    batch(columns)
}
