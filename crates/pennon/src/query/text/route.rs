//! How the rows of one column are reached: through segments, or by reading them.

use std::sync::Arc;

use pennon_text::{Tokenizer, TokenizerOptions};
use roaring::RoaringBitmap;

use crate::{
    Error, ErrorKind, Result,
    index::{Catalogue, Listed, TextSegment},
    snapshot::Snapshot,
};

pub(super) struct Route<'a> {
    /// That of the column's index, if it has one.
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub segments: Vec<TextSegment<'a>>,
    /// Segments whose rows are read instead, and why.
    pub skipped: Vec<(&'a Listed, &'static str)>,
}

/// For a column without an index, where a stop word costs nothing.
pub(super) fn plain_tokenizer() -> Arc<Tokenizer> {
    let mut options = TokenizerOptions::default();
    options.remove_stop_words = false;
    Arc::new(Tokenizer::new(options).expect("the defaults are sound"))
}

impl<'a> Route<'a> {
    /// Through the first index of `field` that can be used, and has positions if they are wanted.
    pub(super) fn of(
        snapshot: &'a Snapshot,
        catalogue: &'a Catalogue,
        field: i32,
        wants_positions: bool,
    ) -> Result<Self> {
        let mut obstacle = None;
        for listed in catalogue.indices().into_iter().filter(|own| own[0].is_of_text(field)) {
            let open = |own: &&'a Listed| own.texts(snapshot).map_err(|error| own.blame(error));
            let segments = match listed.iter().map(open).collect::<Result<Vec<_>>>() {
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    let advice = format!("{error}; build the index again, or drop it");
                    obstacle = obstacle.or(Some(Error::unsupported(advice)));
                    continue;
                }
                segments => segments?,
            };
            if wants_positions && !segments.iter().all(TextSegment::has_positions) {
                let name = &listed[0].index.name;
                obstacle = Some(Error::invalid(format!(
                    "a phrase needs positions, which the index {name:?} lacks; build it again with_position"
                )));
                continue;
            }
            let rows = |own: &&TextSegment| snapshot.manifest.rows_in(&own.listed.fragments);
            let largest = if segments.len() > 1 {
                segments.iter().max_by_key(rows)
            } else {
                segments.first()
            };
            let tokenizer = largest.expect("an index has a segment").tokenizer().clone();
            let mut route =
                Self { tokenizer: Some(tokenizer.clone()), segments, skipped: Vec::new() };
            route.segments.retain(|own| !own.listed.fragments.is_empty());
            let differs = |own: &TextSegment| {
                !Arc::ptr_eq(own.tokenizer(), &tokenizer) && *own.tokenizer() != tokenizer
            };
            let other = "a segment has another tokenizer than the largest";
            route.skip(|own| own.flaw().or(differs(own).then_some(other)));
            return Ok(route);
        }
        obstacle
            .map_or(Ok(Self { tokenizer: None, segments: Vec::new(), skipped: Vec::new() }), Err)
    }

    fn skip(&mut self, reason: impl Fn(&TextSegment) -> Option<&'static str>) {
        self.segments
            .retain(|own| reason(own).map(|why| self.skipped.push((own.listed, why))).is_none());
    }

    /// Does without the segments that may not know a word of `text`.
    pub(super) fn check_words(&mut self, text: &str) {
        self.skip(|own| {
            own.doubts(text).then_some("an earlier pylance may have given a word another term")
        });
    }

    /// The fragments that have to be read. With `indexed_only`, those are only of skipped segments.
    pub(super) fn scanned(&self, catalogue: &Catalogue, indexed_only: bool) -> RoaringBitmap {
        let mut all = match indexed_only {
            true => Listed::covered(&Vec::from_iter(self.skipped.iter().map(|(own, _)| *own))),
            false => catalogue.fragments.clone(),
        };
        self.segments.iter().for_each(|own| all -= own.fragments());
        all
    }
}
