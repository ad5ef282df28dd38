//! What a page's repetition and definition levels mean.
//!
//! Layers run from the leaf outwards. Definition 0 is a present value, and each layer that has
//! nulls, and then each that has empty lists, takes the next number. Repetition 0 continues the
//! innermost list, and k opens a new list at the k-th list layer from the inside.

use crate::{Error, Result, schema::MAX_DEPTH, simd::vectorised};

/// What one layer of one page holds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Meaning {
    pub list: bool,
    pub nulls: bool,
    pub empties: bool,
}

/// The protobuf enum, from its value 1 on.
const MEANINGS: [(bool, bool, bool); 6] = [
    (false, false, false),
    (true, false, false),
    (false, true, false),
    (true, true, false),
    (true, false, true),
    (true, true, true),
];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Layer {
    pub meaning: Meaning,
    /// Definitions from here up belong to this layer or to outer ones. If the layer has nulls,
    /// this is theirs.
    pub first: u16,
    /// The definition of an empty list, or 0.
    pub empty: u16,
    /// Entries defined above this have no slot in this layer: an outer list is null or empty.
    pub last: u16,
    /// Entries repeated below this continue this layer's slot.
    pub rep: u16,
}

#[derive(Debug, Clone)]
pub(crate) struct Layers {
    pub layers: Vec<Layer>,
    pub max_rep: u16,
    pub max_def: u16,
}

impl Layers {
    /// There must be at least one meaning.
    pub fn new(meanings: impl IntoIterator<Item = Meaning>) -> Self {
        let (mut layers, mut rep, mut def) = (Vec::<Layer>::new(), 0, 0);
        let mut open = 0;
        for meaning in meanings {
            if meaning.list {
                layers[open..].iter_mut().for_each(|layer| layer.last = def);
                (open, rep) = (layers.len(), rep + 1);
            }
            let first = def + 1;
            def += u16::from(meaning.nulls) + u16::from(meaning.empties);
            layers.push(Layer {
                meaning,
                first,
                empty: if meaning.empties { def } else { 0 },
                last: 0,
                rep,
            });
        }
        layers[open..].iter_mut().for_each(|layer| layer.last = def);
        Self { layers, max_rep: rep, max_def: def }
    }

    pub fn parse(numbers: &[i32]) -> Result<Self> {
        let meaning = |&number: &i32| {
            let &(list, nulls, empties) = MEANINGS.get((number as usize).wrapping_sub(1))?;
            Some(Meaning { list, nulls, empties })
        };
        match numbers.iter().map(meaning).collect::<Option<Vec<_>>>() {
            Some(meanings)
                if (1..=2 * MAX_DEPTH).contains(&meanings.len()) && !meanings[0].list =>
            {
                Ok(Self::new(meanings))
            }
            _ => Err(Error::corrupt("the page's layers are not valid")),
        }
    }

    pub fn numbers(&self) -> Vec<i32> {
        let number = |&Layer { meaning: Meaning { list, nulls, empties }, .. }: &Layer| {
            MEANINGS
                .iter()
                .position(|&known| known == (list, nulls, empties))
                .map_or(0, |i| i as i32 + 1)
        };
        self.layers.iter().map(number).collect()
    }

    /// The highest definition that still has a value slot.
    pub fn max_visible(&self) -> u16 {
        self.layers[0].last
    }

    /// How many of `count` entries have a value slot. `def` is empty where all do.
    pub fn visible(&self, def: &[u16], count: usize) -> usize {
        let most = self.max_visible();
        if def.is_empty() || most == self.max_def {
            return count;
        }
        let count = |part: &[u16]| part.iter().map(|&level| u16::from(level <= most)).sum::<u16>();
        vectorised(
            #[inline(always)]
            || def.chunks(1 << 15).map(|part| usize::from(count(part))).sum(),
        )
    }

    pub fn check(&self, rep: &[u16], def: &[u16]) -> Result<()> {
        let highest = |levels: &[u16]| levels.iter().fold(0, |highest, &level| level.max(highest));
        match vectorised(
            #[inline(always)]
            || highest(rep) <= self.max_rep && highest(def) <= self.max_def,
        ) {
            true => Ok(()),
            false => Err(Error::corrupt("a level is higher than the page's layers allow")),
        }
    }
}
