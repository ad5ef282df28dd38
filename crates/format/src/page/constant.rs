//! Constant pages: one value or none, and perhaps levels.
//!
//! | inline value | buffers |
//! |---|---|
//! | yes | none; or rep, def |
//! | no | none (all null); scalar; rep, def (no values); or scalar, rep, def |
//!
//! A scalar is a u32 count of buffers, a u32 size for each, and the Arrow buffers of one value.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{Layers, Planning, Reading, message::ConstantLayout};
use crate::{
    Error, Result,
    bytes::{ByteBuf, Cursor, number},
    codec::{Codec, mismatch},
    container::PageBuffer,
    decode::{Items, Leaf, Sink, positions},
    lazy::get_or_load,
    limits::CONSTANT_LEVELS,
};

#[derive(Debug)]
pub(crate) struct Constant {
    layers: Layers,
    rows: u64,
    inline: Option<Vec<u8>>,
    pub has_scalar: bool,
    /// For rep and def: the codec and the count, unless the levels are plain.
    codecs: [Option<(Codec, u64)>; 2],
    loaded: OnceLock<Loaded>,
}

#[derive(Debug, Default)]
struct Loaded {
    value: Option<Arc<Items>>,
    rep: ByteBuf,
    def: ByteBuf,
    /// With lists, the u32 level at which each row starts, and the end.
    starts: ByteBuf,
}

fn malformed() -> Error {
    Error::corrupt("a constant page's buffers do not match its rows")
}

impl Constant {
    pub(super) fn new(message: ConstantLayout, rows: u64, buffers: &[PageBuffer]) -> Result<Self> {
        let has_scalar = buffers.len() % 2 == 1;
        if buffers.len() > 3 || has_scalar && message.inline.is_some() {
            return Err(malformed());
        }
        let codec = |codec: Option<_>, count| {
            codec.is_some().then(|| Ok::<_, Error>((Codec::parse(codec)?, count))).transpose()
        };
        Ok(Self {
            layers: Layers::parse(&message.layers)?,
            rows,
            inline: message.inline,
            has_scalar,
            codecs: [
                codec(message.rep, message.rep_count)?,
                codec(message.def, message.def_count)?,
            ],
            loaded: OnceLock::new(),
        })
    }

    /// The number of entries, which only lists make more than the rows.
    pub(super) fn levels(&self, buffers: &[PageBuffer]) -> u64 {
        let plain = || buffers.get(usize::from(self.has_scalar)).map_or(0, |rep| rep.len() / 2);
        self.codecs[0].as_ref().map_or_else(plain, |(_, count)| *count).max(self.rows)
    }

    fn load(&self, from: Reading, sink: &Sink) -> Result<Loaded> {
        let (scalar, levels) = from.buffers.split_at(self.has_scalar.into());
        let mut loaded = Loaded::default();
        if let Some(bytes) = &self.inline {
            loaded.value = Some(value(&[bytes], sink)?);
        } else if let [scalar] = scalar {
            loaded.value =
                Some(value(&arrow_buffers(scalar.read_all(from.source)?.as_slice())?, sink)?);
        }
        for ((buffer, codec), out) in
            levels.iter().zip(&self.codecs).zip([&mut loaded.rep, &mut loaded.def])
        {
            let (codec, count) = codec
                .as_ref()
                .map_or((&Codec::Flat(2), buffer.len() / 2), |(codec, count)| (codec, *count));
            if codec.width() != Some(2) {
                return Err(malformed());
            } else if count > CONSTANT_LEVELS {
                return Err(Error::unsupported("a constant page has more than 2^28 levels"));
            }
            if count > 0 {
                let all = Range { start: 0, end: count as usize };
                codec.decode_fixed_block(
                    buffer.read_all(from.source)?.as_slice(),
                    all.end,
                    &[all],
                    out,
                )?;
            }
        }
        let (rep, def) = (loaded.rep.typed::<u16>(), loaded.def.typed::<u16>());
        self.layers.check(rep, def)?;
        let mut levels = self.rows as usize;
        if self.layers.max_rep > 0 {
            positions(rep, self.layers.max_rep, &mut loaded.starts)?;
            loaded.starts.repeat(rep.len() as u32, 1)?; // At most `CONSTANT_LEVELS`.
            let starts = loaded.starts.typed::<u32>();
            if starts.len() != levels + 1 || starts[0] != 0 {
                return Err(malformed());
            }
            levels = rep.len();
        }
        if !def.is_empty() && def.len() != levels {
            return Err(malformed());
        }
        from.file.note_memory(loaded.rep.len() + loaded.def.len() + loaded.starts.len());
        Ok(loaded)
    }

    pub(super) fn read(&self, from: Reading, runs: &[Range<u64>], leaf: &mut Leaf) -> Result<()> {
        let loaded = get_or_load(&self.loaded, || self.load(from, leaf.sink))?;
        let (rep, def) = (loaded.rep.typed::<u16>(), loaded.def.typed::<u16>());
        if loaded.value.is_none() && rep.is_empty() && def.is_empty() {
            return leaf.push_nulls(runs.iter().map(|run| (run.end - run.start) as usize).sum());
        }
        leaf.check(&self.layers)?;
        let level = |row: u64| {
            loaded
                .starts
                .typed::<u32>()
                .get(row as usize)
                .map_or(row as usize, |&start| start as usize)
        };
        for run in runs {
            let levels = level(run.start)..level(run.end);
            let [rep, def] = [rep, def].map(|all| all.get(levels.clone()).unwrap_or_default());
            leaf.unravel(&self.layers, rep, def, levels.len())?;
            let count = self.layers.visible(def, levels.len());
            match &loaded.value {
                None if def.contains(&0) && !matches!(leaf.sink, Sink::Nothing(_)) => {
                    return Err(malformed());
                }
                None => leaf.sink.push_blanks(count)?,
                Some(value) => {
                    static FIRST: [u32; 1024] = [0; 1024];
                    for done in (0..count).step_by(FIRST.len()) {
                        leaf.sink.gather(value, &FIRST[..FIRST.len().min(count - done)])?;
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn plan(&self, plan: &mut Planning) -> Result<()> {
        let mut missing = plan.reading.buffers.iter().filter(|_| self.loaded.get().is_none());
        missing.try_for_each(|buffer| buffer.plan_all(plan.fetched, plan.wanted).map(drop))
    }
}

fn arrow_buffers(scalar: &[u8]) -> Result<Vec<&[u8]>> {
    let mut scalar = Cursor(scalar);
    let count = scalar.size(4)?;
    let sizes = scalar.take(count.min(3) * 4)?;
    sizes.chunks(4).map(|size| scalar.take(number(size) as usize)).collect()
}

/// The value in the Arrow buffers of an array of one.
fn value(buffers: &[&[u8]], like: &Sink) -> Result<Arc<Items>> {
    let mut sink = like.for_items()?;
    match (&mut sink, buffers) {
        (Sink::Booleans(out), [[bits, ..]]) => out.push(&[bits & 1])?,
        (Sink::Fixed(width, out), [bytes]) => out.push(Cursor(bytes).take(*width)?)?,
        (Sink::Strings(out), [offsets, bytes]) if matches!(offsets.len(), 8 | 16) => {
            let (start, end) = offsets.split_at(offsets.len() / 2);
            out.push(
                bytes.get(number(start) as usize..number(end) as usize).ok_or_else(malformed)?,
            )?;
        }
        _ => return Err(mismatch()),
    }
    sink.into_items().map(Arc::new)
}
