//! Making a leaf's repetition and definition levels from the structure above it.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;

use crate::page::{Layer, Layers, Meaning};

/// One field on the way from the top to a leaf.
#[derive(Debug)]
pub(super) struct Step {
    /// Nulls above count as nulls here.
    pub valid: Option<BooleanBuffer>,
    pub shape: Shape,
}

#[derive(Debug)]
pub(super) enum Shape {
    Item,
    /// Where each list ends among the items, after a leading 0.
    List(Vec<usize>),
    /// A fixed-size list of structs: every entry is repeated this many times.
    Repeated(usize),
}

/// `rep` and `def` are empty where the layers have no use for them.
#[derive(Debug)]
pub(super) struct Levels {
    pub layers: Layers,
    pub rep: Vec<u16>,
    pub def: Vec<u16>,
}

/// The steps from inside one list down to the next list, or to the leaf.
struct Stage<'a> {
    /// The definition of each slot at the stage's last step, unless all are 0.
    def: Vec<u16>,
    /// The slots at the last step for each one at the first.
    scale: usize,
    /// The repetition level of a new slot.
    rep: u16,
    ends: &'a [usize],
}

impl Step {
    fn meaning(&self) -> Meaning {
        let nulls = self.valid.is_some();
        let Shape::List(ends) = &self.shape else { return Meaning { nulls, ..Meaning::default() } };
        let without_items = ends.windows(2).filter(|pair| pair[0] == pair[1]).count();
        Meaning {
            list: true,
            nulls,
            empties: without_items > super::values::null_count(self.valid.as_ref()),
        }
    }
}

impl<'a> Stage<'a> {
    /// `steps` run inwards, each with its layer.
    fn new(steps: &[(&'a Step, &Layer)]) -> Self {
        let (last, layer) = steps[steps.len() - 1];
        let ends = if let Shape::List(ends) = &last.shape { &ends[..] } else { &[] };
        let mut stage = Self { def: Vec::new(), scale: 1, rep: layer.rep, ends };
        if layer.meaning.empties {
            stage.def.extend(
                ends.windows(2).map(|pair| if pair[0] == pair[1] { layer.empty } else { 0 }),
            );
        }
        // Outer nulls come last, and so win.
        for (step, layer) in steps.iter().rev() {
            if let Shape::Repeated(size) = step.shape {
                stage.scale *= size;
            }
            if let Some(valid) = &step.valid {
                stage.mark_nulls(valid, layer.first);
            }
        }
        stage
    }

    fn mark_nulls(&mut self, valid: &BooleanBuffer, level: u16) {
        self.def.resize(valid.len() * self.scale, 0);
        if self.scale > 1 {
            let nulls = !valid;
            return nulls.set_slices().for_each(|(start, end)| {
                self.def[start * self.scale..end * self.scale].fill(level)
            });
        }
        for (levels, bits) in self.def.chunks_mut(64).zip(valid.bit_chunks().iter_padded()) {
            for (levels, bits) in levels.chunks_mut(16).zip(bytemuck::cast::<u64, [u16; 4]>(bits)) {
                levels
                    .iter_mut()
                    .enumerate()
                    .for_each(|(i, own)| *own = if bits & 1 << i == 0 { level } else { *own });
            }
        }
    }
}

impl Levels {
    /// The levels of `rows` rows of the leaf at the end of `steps`, which has `values` slots.
    pub fn new(steps: &[Step], rows: usize, values: usize) -> Self {
        let layers = Layers::new(steps.iter().rev().map(Step::meaning));
        let steps: Vec<_> = steps.iter().zip(layers.layers.iter().rev()).collect();
        let mut stages: Vec<_> =
            steps.split_inclusive(|(_, layer)| layer.meaning.list).map(Stage::new).collect();
        let mut levels = Self { layers, rep: Vec::new(), def: Vec::new() };
        if let [only] = &mut stages[..] {
            levels.def = std::mem::take(&mut only.def);
        } else {
            levels.rep.reserve(values + rows);
            levels.def.reserve(if levels.layers.max_def > 0 { values + rows } else { 0 });
            levels.emit(&stages, 0..rows, levels.layers.max_rep);
        }
        levels
    }

    /// Appends the entries of some slots at the top of `stages`, the first with level `opening`.
    fn emit(&mut self, stages: &[Stage], slots: Range<usize>, opening: u16) {
        let (stage, inner) = (&stages[0], &stages[1..]);
        let slots = slots.start * stage.scale..slots.end * stage.scale;
        if inner.is_empty() {
            let end = self.rep.len() + slots.len();
            self.rep.extend(std::iter::repeat_n(opening, stage.scale));
            self.rep.resize(end, 0);
            self.def.extend_from_slice(stage.def.get(slots).unwrap_or_default());
            return self.def.resize(if self.layers.max_def > 0 { end } else { 0 }, 0);
        }
        let repeats = inner.iter().map(|stage| stage.scale).product();
        for slot in slots.clone() {
            let rep = if slot - slots.start < stage.scale { opening } else { stage.rep };
            match stage.def.get(slot) {
                Some(&def @ 1..) => {
                    self.rep.extend(std::iter::repeat_n(rep, repeats));
                    self.def.extend(std::iter::repeat_n(def, repeats));
                }
                _ => self.emit(inner, stage.ends[slot]..stage.ends[slot + 1], rep),
            }
        }
    }
}
