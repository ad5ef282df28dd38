//! A manifest as a file.
//!
//! ```text
//! seal                        only in Pennon's own; see `seal`
//! u32 length, Transaction     optional
//! u32 length, IndexSection    optional
//! u32 length, Manifest        gives the positions of the two above
//! u64 position of the last length, u16 0, u16 2, "LANC"
//! ```

use std::mem::take;

use chrono::{DateTime, Utc};
use pennon_format::Schema;
use prost::Message;
use prost::bytes::{BufMut, Bytes};

use super::{Fragment, Head, Index, Manifest, Naming, Timestamp, Writer, parts, seal};
use crate::{Error, Result};

/// The largest manifest, deletion file or transaction that is read or written.
pub(super) const MAX_BYTES: u64 = 512 << 20;
const FOOTER: usize = 16;
pub(super) const LIBRARY: &str = "pennon";

pub(super) fn check_size(what: impl std::fmt::Display, bytes: u64) -> Result<()> {
    match bytes > MAX_BYTES {
        true => Err(Error::unsupported(format!("{what} is limited to {} MiB", MAX_BYTES >> 20))),
        false => Ok(()),
    }
}

/// The stored form of a version, checked against its seal.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ManifestFile {
    pub naming: Naming,
    pub bytes: Bytes,
}

impl std::fmt::Debug for ManifestFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.bytes.len())
    }
}

/// Where a version keeps the record of the change that made it.
pub(crate) struct TransactionRef {
    pub inline: Option<Bytes>,
    /// A name in `_transactions`, or empty.
    pub file: String,
}

#[derive(prost::Message)]
struct IndexSection {
    #[prost(message, repeated, tag = "1")]
    indices: Vec<Index>,
}

/// The few fields of a manifest that history needs. Decoding it skips the fragments.
#[derive(prost::Message)]
struct Outline {
    #[prost(message, optional, tag = "7")]
    timestamp: Option<Timestamp>,
    #[prost(string, tag = "12")]
    transaction_file: String,
    #[prost(uint64, optional, tag = "21")]
    old_transaction_position: Option<u64>,
    #[prost(uint64, optional, tag = "23")]
    transaction_position: Option<u64>,
}

impl ManifestFile {
    pub(super) fn new(naming: Naming, bytes: Bytes) -> Result<Self> {
        if let Some((seal, contents)) = bytes.split_first_chunk() {
            seal::check(seal, contents)?;
        }
        Ok(Self { naming, bytes })
    }

    fn section(&self, position: u64) -> Result<Bytes> {
        let found = usize::try_from(position).ok().and_then(|at| {
            let (length, rest) = self.bytes.get(at..)?.split_first_chunk()?;
            rest.get(..u32::from_le_bytes(*length) as usize)
        });
        let found = found.ok_or_else(|| Error::corrupt("a section lies outside the manifest"))?;
        Ok(self.bytes.slice_ref(found))
    }

    fn body(&self) -> Result<Bytes> {
        let footer = self.bytes.last_chunk::<FOOTER>().filter(|footer| footer.ends_with(b"LANC"));
        let Some(position) = footer.and_then(|footer| footer.first_chunk()) else {
            return Err(Error::corrupt("the manifest is cut short, or is not a Lance manifest"));
        };
        let position = u64::from_le_bytes(*position);
        let body = self.section(position)?;
        if position as usize + 4 + body.len() + FOOTER != self.bytes.len() {
            return Err(Error::corrupt("the manifest does not end at its footer"));
        }
        Ok(body)
    }

    pub(super) fn timestamp(&self) -> Result<Option<DateTime<Utc>>> {
        Ok(Outline::decode(self.body()?)?.timestamp.as_ref().and_then(Timestamp::time))
    }

    pub(crate) fn transaction(&self) -> Result<TransactionRef> {
        let outline = Outline::decode(self.body()?)?;
        let position = outline.transaction_position.or(outline.old_transaction_position);
        let inline = position.map(|position| self.section(position)).transpose()?;
        Ok(TransactionRef { inline, file: outline.transaction_file })
    }

    pub(super) fn decode(self, version: u64) -> Result<Manifest> {
        let mut head = Head::decode(plausible(self.body()?, FILES_OF_FRAGMENTS)?)?;
        if head.version != version {
            return Err(Error::corrupt(format!("the manifest is of version {}", head.version)));
        }
        let indices = match head.index_position {
            Some(position) => {
                IndexSection::decode(plausible(self.section(position)?, FILES_OF_INDICES)?)?.indices
            }
            None => Vec::new(),
        };
        let (fields, metadata) = (take(&mut head.fields), take(&mut head.schema_metadata));
        let fragments = take(&mut head.fragments);
        let schema = Schema::default();
        let mut manifest = Manifest { version, schema, fragments, indices, head, file: self };
        manifest.check_readable()?;
        manifest.schema = Schema::from_messages(fields, metadata)?;
        manifest.check_fragment_ids()?;
        Ok(manifest)
    }
}

const FILES_OF_FRAGMENTS: (u32, u32) = (2, 2);
const FILES_OF_INDICES: (u32, u32) = (1, 10);

/// Refuses a message with far more entries than real ones of its size have, counting those at
/// its top and those numbered `inner` within `outer`. Two bytes can stand for a fragment or a
/// file, which takes a hundred times that in memory.
fn plausible(message: Bytes, (outer, inner): (u32, u32)) -> Result<Bytes> {
    let within = |part| parts(part).filter(|(tag, _)| *tag == inner).count();
    let entries = |(tag, part)| 1 + if tag == outer { within(part) } else { 0 };
    if message.len() > 1 << 20 && parts(&message).map(entries).sum::<usize>() > message.len() / 8 {
        return Err(Error::corrupt("the manifest is full of empty entries"));
    }
    Ok(message)
}

impl Manifest {
    /// What all other code takes for granted.
    fn check_fragment_ids(&self) -> Result<()> {
        if let Some(fragment) = self.fragments.iter().find(|it| it.id > u32::MAX.into()) {
            return Err(Error::corrupt(format!(
                "fragment {} has an id beyond 32 bits",
                fragment.id
            )));
        }
        if !self.fragments.is_sorted_by(|a, b| a.id < b.id) {
            let mut ids: Vec<u64> = self.fragments.iter().map(|fragment| fragment.id).collect();
            ids.sort_unstable();
            if let Some(pair) = ids.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(Error::corrupt(format!("two fragments have the id {}", pair[0])));
            }
        }
        Ok(())
    }

    /// Stamps the manifest as written now, by Pennon, and sets `file` to its stored form.
    pub(crate) fn encode(&mut self, transaction: &[u8]) -> Result<()> {
        self.check_fragment_ids()?;
        self.fragments.iter().try_for_each(Fragment::check_counts)?;
        self.derive_flags();
        let (library, version) = (LIBRARY.into(), env!("CARGO_PKG_VERSION").into());
        let mut head = Head {
            version: self.version,
            timestamp: Some(Utc::now().into()),
            writer: Some(Writer { library, version, unknown: Vec::new() }),
            auxiliary_position: 0,
            tag: String::new(),
            old_transaction_position: None,
            ..take(&mut self.head)
        };
        let mut out = Vec::with_capacity(self.file.bytes.len() + 2 * transaction.len() + 256);
        out.put_bytes(0, seal::SIZE);
        head.transaction_position = Some(put_section(&mut out, |out| out.put_slice(transaction)));
        let indices = IndexSection { indices: self.indices.clone() };
        head.index_position = (!self.indices.is_empty())
            .then(|| put_section(&mut out, |out| indices.encode_raw(out)));

        head.fields = self.schema.to_messages();
        head.schema_metadata = self.schema.metadata.clone();
        head.fragments = take(&mut self.fragments);
        let position = put_section(&mut out, |out| head.encode_raw(out));
        self.fragments = take(&mut head.fragments);
        self.head = Head { fields: Vec::new(), schema_metadata: Default::default(), ..head };

        out.put_u64_le(position);
        out.put_slice(b"\0\0\x02\0LANC");
        check_size("a manifest", out.len() as u64)?;
        let (seal, contents) = out.split_at_mut(seal::SIZE);
        seal.copy_from_slice(&seal::of(contents));
        self.file.bytes = out.into();
        plausible(self.file.body()?, FILES_OF_FRAGMENTS)?;
        Ok(())
    }
}

/// Appends what `write` gives behind its length, and returns the position of that length.
fn put_section(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> u64 {
    let position = out.len();
    out.put_u32_le(0);
    write(out);
    let length = (out.len() - position - 4) as u32; // A longer one fails `check_size`.
    out[position..position + 4].copy_from_slice(&length.to_le_bytes());
    position as u64
}
