//! One column, ready to be searched. Rows that no segment covers are read into a partition of their own,
//! which has only the query's terms, so all rows are scored on one scale and by the same code.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use pennon_text::{
    Builder, Corpus, Documents, Fuzzy, Hit, Plan, Source, Terms, Tokenizer, Top, Wanted,
};
use roaring::RoaringBitmap;

use super::{Match, Search, TextQuery, plan_of, route::Route};
use crate::{
    Result,
    index::{RowIds, TermList, TextSegment, absorb, read_passage, texts},
    interrupt,
    pool::lock,
    query::eligible::Eligible,
    read::{self, Projection, Stop},
    rows::address,
};

pub(super) struct Column<'a> {
    pub tokenizer: Arc<Tokenizer>,
    segments: Vec<(TextSegment<'a>, Eligible<'a>)>,
    scanned: Option<(Terms, RowIds, Eligible<'a>)>,
    pub corpus: Corpus,
}

/// A partition, with its lists of some terms.
pub(super) struct Part<'a> {
    pub documents: &'a Documents,
    pub lists: Vec<Option<TermList>>,
    rows: &'a RowIds,
    eligible: &'a Eligible<'a>,
}

impl Part<'_> {
    /// The address of a document's row, if that may be found.
    pub(super) fn admit(&self, document: u32) -> Option<u64> {
        self.eligible.admit(self.rows.of(document))
    }

    /// How many documents of `parts` have a term.
    pub(super) fn holders(parts: &[Self], term: usize) -> u64 {
        parts.iter().flat_map(|part| &part.lists[term]).map(|(own, _)| own.count() as u64).sum()
    }
}

/// The terms that a word of `query` may become, if it is fuzzy.
fn fuzzy(query: &Match, word: &str) -> Fuzzy {
    let by_length = || [2, 5].iter().filter(|most| word.chars().count() > **most).count() as u32;
    Fuzzy::new(word, query.fuzziness.unwrap_or_else(by_length), query.prefix_length)
}

/// Reads `fragments` for the terms of `leaves`. All their live rows count towards the scale of scores,
/// whatever the filter.
fn scan(
    search: &Search,
    (path, tokenizer): (&str, &Tokenizer),
    leaves: &[(&str, &TextQuery)],
    fragments: &RoaringBitmap,
) -> Result<Terms> {
    let mut wanted = Wanted::default();
    for (text, leaf) in leaves {
        let terms = tokenizer.tokens(text).into_iter().map(|token| token.text);
        match leaf {
            TextQuery::Match(own) if own.fuzziness != Some(0) => {
                wanted.near.extend(terms.map(|it| fuzzy(own, &it)))
            }
            _ => wanted.terms.extend(terms),
        }
        wanted.all_documents |= matches!(leaf, TextQuery::Combined { .. });
    }
    let has_phrase = leaves.iter().any(|(_, leaf)| matches!(leaf, TextQuery::Phrase { .. }));
    let mut builder = Builder::new(tokenizer, has_phrase, Some(wanted));
    let (snapshot, passages) = (search.snapshot, Mutex::new(Vec::new()));
    let stops =
        snapshot.manifest.positions_of(fragments).into_iter().map(|at| Stop::whole(snapshot, at));
    let projection = Projection::fields([path]).with_row_address();
    read::digest(snapshot, &projection, &Vec::from_iter(stops), |batch, deleted| {
        let texts = texts(batch.column(0))?;
        let is_live = |row: u64| !deleted.is_some_and(|own| own.contains(address::offset(row)));
        let rows = address::column(batch).iter().zip(&texts).filter(|(row, _)| is_live(**row));
        read_passage(&builder, rows).map(|passage| lock(&passages).push(passage))
    })?;
    absorb(&mut builder, &lock(&passages))?;
    Ok(builder.finish())
}

impl<'a> Column<'a> {
    /// For the texts of `leaves`, among the live rows of `stops`.
    pub(super) fn open(
        search: &'a Search,
        (path, tokenizer): (&str, Arc<Tokenizer>),
        route: Route<'a>,
        leaves: &[(&str, &TextQuery)],
        stops: &[Stop],
    ) -> Result<Self> {
        let eligible = |fragments: &RoaringBitmap, listed| {
            let manifest = &search.snapshot.manifest;
            let own = stops
                .iter()
                .filter(|it| fragments.contains(manifest.fragments[it.position].short_id()));
            Eligible::new(search.snapshot, listed, &Vec::from_iter(own.cloned()))
        };
        let (mut corpus, mut segments, mut scanned) = (Corpus::default(), Vec::new(), None);
        let unindexed = route.scanned(&search.catalogue, search.request.indexed_only);
        if !unindexed.is_empty() {
            let terms = scan(search, (path, &tokenizer), leaves, &unindexed)?;
            corpus += terms.corpus;
            let rows = RowIds::new(&terms.rows);
            scanned = Some((terms, rows, eligible(&unindexed, None)?));
        }
        for segment in route.segments {
            corpus += segment.corpus();
            let own = eligible(&segment.fragments(), Some((segment.listed, &*search.catalogue)))?;
            segments.push((segment, own));
        }
        Ok(Self { tokenizer, segments, scanned, corpus })
    }

    /// Each of `terms` says whether its positions are wanted.
    pub(super) fn parts(&self, terms: &[(String, bool)]) -> Result<Vec<Part<'_>>> {
        let mut parts = Vec::new();
        for (segment, eligible) in &self.segments {
            for (own, lists) in segment.partitions().iter().zip(segment.lists(terms)?) {
                parts.push(Part { documents: &own.documents, lists, rows: &own.rows, eligible });
            }
        }
        if let Some((own, rows, eligible)) = &self.scanned {
            let lists = terms.iter().map(|(term, _)| own.list(term));
            let lists =
                lists.map(|it| it.map(|(list, at)| (Arc::new(list), at.map(Arc::new)))).collect();
            parts.push(Part { documents: &own.documents, lists, rows, eligible });
        }
        Ok(parts)
    }

    /// The `most` nearest terms that `fuzzy` accepts, with their distances.
    fn near(&self, fuzzy: &Fuzzy, most: usize) -> Result<BTreeSet<(u32, String)>> {
        let mut nearest = BTreeSet::new();
        let mut offer = |distance, term: &str| {
            if nearest.insert((distance, term.to_owned())) && nearest.len() > most {
                nearest.pop_last();
            }
        };
        for partition in self.segments.iter().flat_map(|(segment, _)| segment.partitions()) {
            interrupt::check()?;
            partition.dictionary.near(fuzzy, &mut offer);
        }
        for term in self.scanned.iter().flat_map(|(own, ..)| own.texts()) {
            fuzzy.distance(term).into_iter().for_each(|distance| offer(distance, term));
        }
        Ok(nearest)
    }

    /// For each word of `query`, the terms that stand for it.
    fn alternatives(&self, query: &Match) -> Result<Vec<Vec<String>>> {
        let words = self.tokenizer.tokens(&query.text).into_iter().map(|token| token.text);
        if query.fuzziness == Some(0) {
            return Ok(words.map(|word| vec![word]).collect());
        }
        let (mut each, mut others) = (Vec::new(), Vec::new());
        for (place, word) in words.enumerate() {
            let mut near = self.near(&fuzzy(query, &word), query.max_expansions)?.into_iter();
            each.push(Vec::from_iter(near.next().map(|(_, term)| term)));
            others.extend(near.map(|(distance, term)| (distance, place, term)));
        }
        others.sort_unstable();
        others.truncate(query.max_expansions.saturating_sub(each.iter().flatten().count()));
        others.into_iter().for_each(|(_, place, term)| each[place].push(term));
        Ok(each)
    }

    /// That of a match or a phrase, whose terms are added to `terms`.
    fn plan(&self, leaf: &TextQuery, terms: &mut Vec<(String, bool)>) -> Result<Option<Plan>> {
        let mut number = |term: String, is_placed: bool| {
            terms.push((term, is_placed));
            terms.len() - 1
        };
        Ok(match leaf {
            TextQuery::Match(query) => {
                let mut term = |term| Plan::Term { term: number(term, false), boost: query.boost };
                let any =
                    |terms: Vec<String>| Plan::Sum(terms.into_iter().map(&mut term).collect());
                let words = self.alternatives(query)?.into_iter().map(any).collect();
                Some(if query.all_words { Plan::all(words) } else { Plan::Sum(words) })
            }
            TextQuery::Phrase { text, slop, .. } => {
                let tokens = self.tokenizer.tokens(text).into_iter();
                let terms =
                    tokens.map(|token| (number(token.text, true), token.position)).collect();
                Some(Plan::Phrase { terms, slop: *slop })
            }
            _ => None,
        })
    }

    /// The `most` best rows for a query that is all of this column.
    pub(super) fn search(&self, query: &TextQuery, most: usize) -> Result<Vec<Hit>> {
        let (mut terms, mut top, corpus) = (Vec::new(), Top::new(most), self.corpus);
        let plan = plan_of(query, &mut |leaf| self.plan(leaf, &mut terms))?;
        let parts = self.parts(&terms)?;
        let weights: Vec<_> =
            (0..terms.len()).map(|term| corpus.weight(Part::holders(&parts, term))).collect();
        for part in parts.iter().filter(|part| part.eligible.rows > 0) {
            interrupt::check()?;
            let lists =
                part.lists.iter().map(|it| it.as_ref().map(|(own, at)| (&**own, at.as_deref())));
            let lists = &Vec::from_iter(lists);
            let source = Source { documents: part.documents, lists, corpus, weights: &weights };
            pennon_text::search(&plan, &source, &mut top, &|document| part.admit(document));
        }
        Ok(top.sorted())
    }
}
