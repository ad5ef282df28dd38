//! Turning a leaf's repetition and definition levels into validity and list offsets.

use super::{Sink, Validity, scratch};
use crate::{
    Error, Result,
    bytes::ByteBuf,
    codec::pack_eight,
    page::{Layer, Layers},
    simd::vectorised,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum NodeKind {
    /// A leaf or a struct.
    Item,
    /// A struct without fields. Its page says "all null", and means all valid.
    Hollow,
    List,
    /// A fixed-size list of structs. It has no levels of its own, but repeats every entry.
    Repeated(usize),
}

/// The structure decoded so far for one field.
#[derive(Debug)]
pub(crate) struct Node {
    pub kind: NodeKind,
    pub validity: Validity,
    /// For a list, the i64 child slot at which each entry starts.
    pub starts: ByteBuf,
    /// For `Repeated`, how many repeats of the current entry have been seen.
    phase: usize,
}

impl Node {
    pub fn new(kind: NodeKind) -> Self {
        Self { kind, validity: Validity::default(), starts: ByteBuf::default(), phase: 0 }
    }

    /// Gives a slot to each of `entries` that has one here. Their child slots count from
    /// `children`.
    fn push_slots(&mut self, layer: &Layer, entries: &[Opening], children: usize) -> Result<()> {
        let (mut slots, mut count) = (Openings::from_slice(entries), 0);
        let slots = &mut slots[..];
        for entry in entries {
            slots[count] = *entry;
            count += usize::from(entry.def <= layer.last);
        }
        let slots = slots[..count].iter();
        if layer.meaning.list {
            self.starts
                .extend(slots.clone().map(|slot| children as i64 + i64::from(slot.child)))?;
        }
        if layer.first > layer.last {
            self.validity.push_valid(count);
            return Ok(());
        }
        self.validity.extend(slots.map(|slot| (slot.def < layer.first) | (slot.def == layer.empty)))
    }
}

type Openings = smallvec::SmallVec<[Opening; 8]>;

/// An entry that begins something in a layer. Layers are filled one at a time from lists of
/// these, without a branch on the levels, which are unpredictable.
#[derive(Clone, Copy)]
struct Opening {
    /// The slots that earlier entries have in the layer within.
    child: u32,
    rep: u16,
    def: u16,
}

impl Opening {
    /// Those of `layer`'s entries that also concern `outer`, the next layer.
    fn pass_outwards<'e>(entries: &'e mut [Self], layer: &Layer, outer: &Layer) -> &'e mut [Self] {
        let (mut kept, mut child) = (0, 0);
        for i in 0..entries.len() {
            let entry = entries[i];
            entries[kept] = Self { child, ..entry };
            kept += usize::from(entry.rep >= outer.rep);
            child += u32::from(entry.def <= layer.last);
        }
        &mut entries[..kept]
    }
}

/// Where one leaf column is decoded to.
pub(crate) struct Leaf<'a> {
    nodes: &'a mut [Node],
    /// The leaf's node and then its ancestors'.
    path: &'a [usize],
    /// How much of `path` this leaf fills in. An earlier sibling has done the rest.
    owned: usize,
    pub sink: &'a mut Sink,
}

/// Appends the u32 position of every level that is at least `least`.
pub(crate) fn positions(levels: &[u16], least: u16, out: &mut ByteBuf) -> Result<()> {
    vectorised(
        #[inline(always)]
        || {
            for (number, block) in levels.chunks(64).enumerate() {
                let mut flags = [0; 64];
                let flag = |(flag, &level): (&mut u8, &u16)| *flag = u8::from(level >= least);
                match <&[u16; 64]>::try_from(block) {
                    Ok(whole) => flags.iter_mut().zip(whole).for_each(flag),
                    Err(_) => flags.iter_mut().zip(block).for_each(flag),
                }
                let eights: [[u8; 8]; 8] = bytemuck::cast(flags);
                let mut mask = u64::from_le_bytes(eights.map(pack_eight));
                if mask != 0 {
                    out.extend((0..mask.count_ones()).map(|_| {
                        let position = 64 * number as u32 + mask.trailing_zeros();
                        mask &= mask - 1;
                        position
                    }))?;
                }
            }
            Ok(())
        },
    )
}

impl<'a> Leaf<'a> {
    pub fn new(nodes: &'a mut [Node], path: &'a [usize], owned: usize, sink: &'a mut Sink) -> Self {
        Self { nodes, path, owned, sink }
    }

    /// Fails unless a page's layers have the shape of this leaf's field.
    #[inline]
    pub fn check(&self, layers: &Layers) -> Result<()> {
        let lists = self.path.iter().map(|&node| self.nodes[node].kind == NodeKind::List);
        match lists.eq(layers.layers.iter().map(|layer| layer.meaning.list)) {
            true => Ok(()),
            false => Err(Error::corrupt("the page's layers do not fit the column's type")),
        }
    }

    pub fn is_valid(&self, slot: usize) -> bool {
        self.nodes[self.path[0]].validity.get(slot)
    }

    /// Appends null values whose ancestors, which cannot be lists, are all valid.
    pub fn push_nulls(&mut self, count: usize) -> Result<()> {
        let hollow = self.nodes[self.path[0]].kind == NodeKind::Hollow;
        let meaning =
            |depth| crate::page::Meaning { nulls: depth == 0 && !hollow, ..Default::default() };
        let layers = Layers::new((0..self.path.len()).map(meaning));
        self.check(&layers)?;
        self.sink.push_blanks(count)?;
        static NULLS: [u16; 1024] = [1; 1024];
        (0..count).step_by(NULLS.len()).try_for_each(|done| {
            let len = NULLS.len().min(count - done);
            self.unravel(&layers, &[], if hollow { &[] } else { &NULLS[..len] }, len)
        })
    }

    /// Appends `count` entries. `rep` or `def` is empty if it would be all zeros. The layers have
    /// passed `check`, and the levels `Layers::check`.
    pub fn unravel(
        &mut self,
        layers: &Layers,
        rep: &[u16],
        def: &[u16],
        count: usize,
    ) -> Result<()> {
        let (all, layers) = (layers, &layers.layers[..self.owned]);
        let kinds = || self.path[..self.owned].iter().map(|&node| self.nodes[node].kind);
        if kinds().any(|kind| matches!(kind, NodeKind::Repeated(_))) {
            let level = |levels: &[u16], i: usize| levels.get(i).copied().unwrap_or(0);
            return (0..count)
                .try_for_each(|i| self.push_repeated(layers, level(rep, i), level(def, i)));
        }
        // The layers within the innermost list have a slot for each value, and are done in bulk.
        let inner = layers.iter().take_while(|layer| layer.rep == 0).count();
        if inner < layers.len() {
            self.push_lists(layers, inner, rep, def)?;
        }
        let (values, most) = (all.visible(def, count), all.max_visible());
        if values == count || most == 0 {
            return self.push_items(
                &layers[..inner],
                if values == count { def } else { &[] },
                values,
            );
        }
        let visible: Vec<u16> = def.iter().copied().filter(|&level| level <= most).collect();
        self.push_items(&layers[..inner], &visible, values)
    }

    fn push_items(&mut self, layers: &[Layer], def: &[u16], count: usize) -> Result<()> {
        for (layer, &node) in layers.iter().zip(self.path) {
            let (validity, first) = (&mut self.nodes[node].validity, layer.first);
            if def.is_empty() || first > layer.last {
                validity.push_valid(count);
            } else {
                vectorised(
                    #[inline(always)]
                    || validity.extend(def.iter().map(|&level| level < first)),
                )?;
            }
        }
        Ok(())
    }

    /// Fills the layers from `inner` outwards, which only entries that open a list concern.
    fn push_lists(
        &mut self,
        layers: &[Layer],
        inner: usize,
        rep: &[u16],
        def: &[u16],
    ) -> Result<()> {
        let mut openings: Openings = scratch::with(|places| {
            positions(rep, 1, places)?;
            let (mut hidden, most) = (0, layers[0].last);
            let opening = |&i: &u32| {
                let (child, def) = (i - hidden, def.get(i as usize).copied().unwrap_or(0));
                hidden += u32::from(def > most);
                Opening { child, rep: rep[i as usize], def }
            };
            Ok::<_, Error>(places.typed::<u32>().iter().map(opening).collect())
        })?;
        let mut openings = &mut openings[..];
        let mut children = self.nodes[self.path[inner - 1]].validity.len();
        for (depth, layer) in layers.iter().enumerate().skip(inner) {
            let node = &mut self.nodes[self.path[depth]];
            let before = node.validity.len();
            node.push_slots(layer, openings, children)?;
            let Some(outer) = layers.get(depth + 1) else { break };
            (openings, children) = (Opening::pass_outwards(openings, layer, outer), before);
        }
        Ok(())
    }

    /// The general case, an entry at a time.
    fn push_repeated(&mut self, layers: &[Layer], rep: u16, def: u16) -> Result<()> {
        let mut reached = 0;
        while layers.get(reached).is_some_and(|layer| rep >= layer.rep) {
            let node = &mut self.nodes[self.path[reached]];
            if let NodeKind::Repeated(size) = node.kind {
                let repeat = node.phase > 0;
                node.phase = (node.phase + 1) % size;
                if repeat {
                    break;
                }
            }
            reached += 1;
        }
        for depth in (0..reached).rev() {
            let children = self.nodes[self.path[depth.saturating_sub(1)]].validity.len();
            let entry = Opening { child: 0, rep, def };
            self.nodes[self.path[depth]].push_slots(&layers[depth], &[entry], children)?;
        }
        Ok(())
    }
}
