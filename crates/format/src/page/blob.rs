//! Pages of version 1 blobs: an inner page of (position, size) pairs that has no levels. A null
//! has size 0 and its definition level in its position, shifted left by 16.

use std::ops::Range;

use super::{Layers, Layout, Reading, message::BlobLayout};
use crate::{
    Error, Result,
    bytes::ByteBuf,
    codec::mismatch,
    container::PageBuffer,
    decode::{Leaf, Node, NodeKind, Sink},
};

#[derive(Debug)]
pub(crate) struct Blob {
    layers: Layers,
    pub(super) inner: Box<Layout>,
}

impl Blob {
    pub(super) fn new(message: BlobLayout, rows: u64, buffers: &[PageBuffer]) -> Result<Self> {
        let layers = Layers::parse(&message.layers)?;
        if layers.max_rep > 0 {
            return Err(Error::unsupported("version 1 blobs inside lists cannot be read"));
        }
        let inner = Layout::parse(*message.inner.unwrap_or_default(), rows, buffers)?;
        Ok(Self { layers, inner: Box::new(inner) })
    }

    pub(super) fn read(&self, from: Reading, runs: &[Range<u64>], leaf: &mut Leaf) -> Result<()> {
        leaf.check(&self.layers)?;
        let numbers = || Sink::Fixed(8, ByteBuf::default());
        let mut pairs = Sink::Struct(vec![numbers(), numbers()]);
        self.inner.read(
            from,
            runs,
            &mut Leaf::new(&mut [Node::new(NodeKind::Item)], &[0], 1, &mut pairs),
        )?;
        let (Sink::Struct(pairs), Sink::Struct(out)) = (&mut pairs, &mut *leaf.sink) else {
            return Err(mismatch());
        };
        let ([Sink::Fixed(_, positions), Sink::Fixed(_, sizes)], [out_positions, out_sizes]) =
            (&pairs[..], &mut out[..])
        else {
            return Err(mismatch());
        };
        out_positions.push_flat(positions.as_slice(), 8)?;
        out_sizes.push_flat(sizes.as_slice(), 8)?;
        let level = |(&position, &size): (&u64, &u64)| match size {
            0 => u16::try_from(position >> 16).unwrap_or(u16::MAX), // Fails the check below.
            _ => 0,
        };
        let def: Vec<u16> = positions.typed().iter().zip(sizes.typed()).map(level).collect();
        self.layers.check(&[], &def)?;
        leaf.unravel(&self.layers, &[], &def, def.len())
    }
}
