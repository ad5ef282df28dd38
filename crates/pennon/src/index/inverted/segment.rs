//! A segment: its tokenizer and its partitions.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use pennon_expr::Test;
use pennon_text::{Corpus, Tokenizer};
use roaring::RoaringBitmap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Details, TermList, TextOptions, layout, partition::Partition};
use crate::{
    Error, ErrorKind, Result,
    index::{
        Catalogue, Listed, Parameters,
        file::SegmentFile,
        segment::{Probe, Reach, Segment},
    },
    interrupt, pool,
    rows::address,
    session::Cached,
    snapshot::Snapshot,
};

/// The lists that are warmed at a time.
const AT_ONCE: u64 = 4096;

pub(crate) struct Inverted {
    parameters: Value,
    options: TextOptions,
    tokenizer: Arc<Tokenizer>,
    partitions: Vec<Partition>,
    /// Fragments whose documents it has, but no longer stands by.
    dropped: RoaringBitmap,
    is_sealed: bool,
    /// Why its rows have to be read instead.
    flaw: Option<&'static str>,
}

impl Cached for Inverted {
    fn memory(&self) -> usize {
        4096 + self.partitions.iter().map(Partition::memory).sum::<usize>()
    }
}

fn metadata(reach: Reach) -> Result<(SegmentFile, Value, TextOptions)> {
    if !reach.index.files.is_empty()
        && reach.index.files.iter().all(|it| it.path.starts_with("staging/"))
    {
        return Err(Error::unsupported(
            "a worker of pylance has staged it, and only pylance can commit it",
        ));
    }
    let file = SegmentFile::open(reach, layout::METADATA).map_err(|error| {
        match error.is_damage() && SegmentFile::open(reach, "invert.lance").is_ok() {
            true => Error::unsupported("it has the oldest layout, which is not supported"),
            false => error,
        }
    })?;
    let parameters: Value = file.json_key(layout::PARAMETERS)?;
    if let Some(other) = parameters["lance_tokenizer"].as_str().filter(|own| *own != "text") {
        return Err(Error::unsupported(format!("the tokenizer {other:?} is not supported")));
    }
    let options =
        TextOptions::deserialize(&parameters).map_err(|why| file.corrupt(why.to_string()))?;
    options.tokenizer.check().map_err(Error::unsupported)?;
    Ok((file, parameters, options))
}

/// As those of pylance 8 and before do: for each item of a list, and after some updates.
fn repeats_rows(partitions: &[Partition]) -> bool {
    let mut runs: Vec<_> =
        partitions.iter().flat_map(|own| own.rows.runs(own.documents.lengths().len())).collect();
    runs.sort_by_key(|ids| ids.start);
    runs.windows(2).any(|two| two[1].start < two[0].end)
}

impl Inverted {
    pub(in crate::index) fn open(reach: Reach) -> Result<Self> {
        let (file, parameters, options) = metadata(reach)?;
        let mut numbers: Vec<u64> = file.json_key(layout::PARTITIONS)?;
        numbers.sort_unstable();
        numbers.dedup();
        let names = numbers.iter().flat_map(|number| {
            [layout::TERMS, layout::DOCUMENTS, layout::LISTS]
                .map(|it| layout::file_name(*number, it))
        });
        let names: Vec<_> = names.collect();
        let mut files =
            SegmentFile::open_all(reach, &Vec::from_iter(names.iter().map(String::as_str)))?
                .into_iter();
        let each = (0..numbers.len() as u64)
            .map(|place| (place, std::array::from_fn(|_| files.next().expect("each has three"))));
        let partitions =
            file.pool().map(each, |(place, files)| Partition::open(reach, place, files))?;
        let mut dropped = RoaringBitmap::new();
        if file.has_column(layout::DROPPED) {
            let column = file.column_of(layout::DROPPED, &DataType::Binary)?;
            for bytes in file.read_all(reach, [&column])?[0].as_binary::<i32>().iter().flatten() {
                let own = RoaringBitmap::deserialize_from(bytes);
                dropped |= own.map_err(|_| file.corrupt("its deleted fragments cannot be read"))?;
            }
        }
        // The key came with pylance 9.
        let is_former = parameters["block_size"].is_null();
        let tokenizer = if is_former { Tokenizer::former } else { Tokenizer::new };
        let tokenizer = Arc::new(tokenizer(options.tokenizer.clone()).map_err(Error::unsupported)?);
        let flaw = if is_former && reach.snapshot.manifest.has_stable_row_ids() {
            Some("pylance 8 and before kept the old words of updated rows that have stable ids")
        } else {
            repeats_rows(&partitions).then_some("it has several documents for one row")
        };
        let is_sealed = file.is_sealed();
        Ok(Self { parameters, options, tokenizer, partitions, dropped, is_sealed, flaw })
    }

    /// Those of a segment that may be damaged.
    pub(in crate::index) fn options(reach: Reach) -> Result<TextOptions> {
        match metadata(reach) {
            Err(error) if error.is_damage() => Details::options_of(reach.index)?.ok_or_else(|| {
                Error::new(ErrorKind::Unsupported, format!("its options are lost: {error}"))
            }),
            read => Ok(read?.2),
        }
    }
}

impl Segment for Inverted {
    fn probe<'a>(self: Arc<Self>, _: Reach<'a>, _: &'a Test) -> Result<Option<Probe<'a>>> {
        Ok(None)
    }

    fn parameters(&self) -> Parameters {
        Parameters::default()
    }

    fn statistics(&self) -> Result<Value> {
        let terms: u64 = self.partitions.iter().map(|own| own.file.rows()).sum();
        let documents: usize =
            self.partitions.iter().map(|own| own.documents.lengths().len()).sum();
        Ok(json!({"params": self.parameters, "num_tokens": terms, "num_docs": documents}))
    }

    fn warm(&self, reach: Reach) -> Result<()> {
        for partition in &self.partitions {
            let count = partition.file.believable_rows()?;
            pool::map((0..count).step_by(AT_ONCE as usize), |first| {
                let numbers = first..count.min(first + AT_ONCE);
                let terms = numbers.map(|number| Some((number, self.options.with_position)));
                partition.lists(reach, &Vec::from_iter(terms)).map(drop)
            })?;
        }
        Ok(())
    }
}

/// A segment of an index of text, as a search of one version uses it.
pub(crate) struct TextSegment<'a> {
    pub listed: &'a Listed,
    pub(in crate::index) snapshot: &'a Snapshot,
    pub(in crate::index) loaded: Arc<Inverted>,
}

impl TextSegment<'_> {
    pub(crate) fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.loaded.tokenizer
    }

    pub(crate) fn has_positions(&self) -> bool {
        self.loaded.options.with_position
    }

    pub(crate) fn partitions(&self) -> &[Partition] {
        &self.loaded.partitions
    }

    /// Those for which it is believed.
    pub(crate) fn fragments(&self) -> RoaringBitmap {
        &self.listed.fragments - &self.loaded.dropped
    }

    /// With the rows that have left the table since it was built.
    pub(crate) fn corpus(&self) -> Corpus {
        let mut all = Corpus::default();
        self.partitions().iter().for_each(|own| all += own.documents.corpus());
        all
    }

    /// Whether a new segment would have its layout and its terms.
    pub(crate) fn is_current(&self) -> bool {
        self.listed.index.index_version == Some(layout::VERSION as i32)
            && self.partitions().iter().all(|own| own.is_as_written() && own.has_total)
    }

    /// Why it would give wrong rows.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        self.loaded.flaw
    }

    /// Whether it has the addresses of rows whose text has been written again since. pylance would find
    /// their old words as soon as another segment covers them.
    pub(crate) fn has_stale_rows(&self, catalogue: &Catalogue) -> bool {
        let others = &catalogue.fragments - &self.listed.fragments;
        let is_stale =
            |id| catalogue.moved(id).is_some_and(|row| others.contains(address::fragment(row)));
        let has_any = |own: &Partition| {
            (0..own.documents.lengths().len() as u32).any(|at| is_stale(own.rows.of(at)))
        };
        !others.is_empty()
            && !self.snapshot.manifest.has_stable_row_ids()
            && self.partitions().iter().any(has_any)
    }

    /// Whether it may know a word of `text` by another term than its tokenizer gives.
    pub(crate) fn doubts(&self, text: &str) -> bool {
        !self.loaded.is_sealed
            && self.partitions().iter().any(|own| {
                // Later releases add rows to an old index with their own stems, and keep its format.
                let may_be_mixed = own.has_plain_tails() || !own.has_total;
                self.tokenizer().doubts(
                    text,
                    |term| own.dictionary.number(term).is_some(),
                    may_be_mixed,
                )
            })
    }

    /// For each partition, its lists of `terms`, each of which says whether its positions are wanted.
    pub(crate) fn lists(&self, terms: &[(String, bool)]) -> Result<Vec<Vec<Option<TermList>>>> {
        let lists = |partition: &Partition| {
            let number = |(term, placed): &(String, bool)| {
                Some((partition.dictionary.number(term)?, *placed))
            };
            partition
                .lists(self.listed.reach(self.snapshot), &Vec::from_iter(terms.iter().map(number)))
        };
        let all = match self.partitions() {
            [first, ..] if first.file.is_remote() => {
                first.file.pool().map(self.partitions(), lists)
            }
            all => all.iter().map(|own| interrupt::check().and_then(|()| lists(own))).collect(),
        };
        all.map_err(|error| self.listed.blame(error))
    }
}
