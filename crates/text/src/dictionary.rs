//! The terms of a partition and their numbers, as a map of the `fst` crate.

use fst::{IntoStreamer, Map, MapBuilder, Streamer};

use crate::Fuzzy;

pub struct Dictionary(Map<Vec<u8>>);

impl Dictionary {
    /// From terms in ascending order. `None` if they are not.
    pub fn new<'a>(terms: impl IntoIterator<Item = (&'a str, u32)>) -> Option<Self> {
        let mut map = MapBuilder::memory();
        map.extend_iter(terms.into_iter().map(|(term, number)| (term, number.into()))).ok()?;
        Some(Self(map.into_map()))
    }

    /// `None` if they are damaged. Their checksum is tested unless they are known to be `intact`.
    pub fn read(bytes: Vec<u8>, intact: bool) -> Option<Self> {
        Map::new(bytes).ok().filter(|map| intact || map.as_fst().verify().is_ok()).map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.as_fst().as_bytes()
    }

    pub fn number(&self, term: &str) -> Option<u64> {
        self.0.get(term)
    }

    /// Calls `each` with every term that `fuzzy` accepts, and its distance.
    pub fn near(&self, fuzzy: &Fuzzy, mut each: impl FnMut(u32, &str)) {
        let mut found = self.0.search_with_state(fuzzy).into_stream();
        while let Some((term, _, state)) = found.next() {
            if let (Ok(term), Some(state)) = (str::from_utf8(term), state) {
                each(state.distance(), term);
            }
        }
    }
}
