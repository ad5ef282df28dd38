//! The terms within a Levenshtein distance of a word. The libraries for this build a whole automaton first,
//! which bounds the distance and the word; this one keeps a row of the usual table as its state.

use fst::Automaton;

pub struct Fuzzy {
    /// What a term has to begin with.
    prefix: Vec<u8>,
    /// The other characters, each as its bytes of UTF-8 in one number.
    rest: Vec<u32>,
    most: u32,
}

#[derive(Clone)]
pub struct State {
    /// The bytes read of the prefix.
    matched: usize,
    /// Those of a character that is not whole yet, and how many it lacks.
    begun: (u32, u32),
    /// The distance of what has been read from each beginning of the rest.
    row: Vec<u32>,
}

impl State {
    pub(crate) fn distance(&self) -> u32 {
        self.row[self.row.len() - 1]
    }
}

impl Fuzzy {
    /// At most `most` edits, and none in the first `exact` characters.
    pub fn new(word: &str, most: u32, exact: usize) -> Self {
        let (prefix, rest) =
            word.split_at(word.char_indices().nth(exact).map_or(word.len(), |(at, _)| at));
        let packed = |letter: char| {
            letter.encode_utf8(&mut [0; 4]).bytes().fold(0, |all, byte| all << 8 | u32::from(byte))
        };
        Self { prefix: prefix.into(), rest: rest.chars().map(packed).collect(), most }
    }

    /// That of `term`, if it is near enough.
    pub fn distance(&self, term: &str) -> Option<u32> {
        let state = term.bytes().fold(self.start(), |state, byte| self.accept(&state, byte));
        self.is_match(&state).then_some(state?.distance())
    }
}

impl Automaton for Fuzzy {
    type State = Option<State>;

    fn start(&self) -> Self::State {
        Some(State { matched: 0, begun: (0, 0), row: (0..=self.rest.len() as u32).collect() })
    }

    fn is_match(&self, state: &Self::State) -> bool {
        state
            .as_ref()
            .is_some_and(|it| it.matched == self.prefix.len() && it.distance() <= self.most)
    }

    fn can_match(&self, state: &Self::State) -> bool {
        state.is_some()
    }

    fn accept(&self, state: &Self::State, byte: u8) -> Self::State {
        let state @ State { matched, begun, row: above } = state.as_ref()?;
        if let Some(due) = self.prefix.get(*matched) {
            return (*due == byte).then(|| State { matched: matched + 1, ..state.clone() });
        }
        let letter = begun.0 << 8 | u32::from(byte);
        let lacking = if begun.1 > 0 { begun.1 } else { byte.leading_ones().max(1) } - 1;
        if lacking > 0 {
            return Some(State { begun: (letter, lacking), ..state.clone() });
        }
        let mut row = Vec::with_capacity(above.len());
        row.push(above[0] + 1);
        for (at, own) in self.rest.iter().enumerate() {
            row.push((above[at] + u32::from(*own != letter)).min(above[at + 1].min(row[at]) + 1));
        }
        let is_near = row.iter().any(|distance| *distance <= self.most);
        is_near.then_some(State { matched: *matched, begun: (0, 0), row })
    }
}
