//! Where rows went in the compactions for which pylance left the indices as they were.
//!
//! Each group of old fragments lists the addresses that survived. The n-th of those is the n-th row
//! of its new fragments.

use prost::Message;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::postings::Form;
use crate::{
    Error, Result,
    manifest::{Index, Root},
    rows::{FragmentRows, address},
    snapshot::Snapshot,
};

#[derive(Message)]
struct Details {
    #[prost(message, optional, tag = "1")]
    inline: Option<Content>,
    #[prost(message, optional, tag = "2")]
    external: Option<External>,
}

#[derive(Message)]
struct External {
    #[prost(string, tag = "1")]
    path: String,
    #[prost(uint64, tag = "2")]
    offset: u64,
    #[prost(uint64, tag = "3")]
    size: u64,
}

#[derive(Message)]
struct Content {
    #[prost(message, repeated, tag = "1")]
    compactions: Vec<Compaction>,
}

#[derive(Message)]
struct Compaction {
    #[prost(uint64, tag = "1")]
    version: u64,
    #[prost(message, repeated, tag = "3")]
    groups: Vec<StoredGroup>,
}

#[derive(Message)]
struct StoredGroup {
    #[prost(bytes, tag = "1")]
    survivors: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    old: Vec<Digest>,
    #[prost(message, repeated, tag = "3")]
    new: Vec<Digest>,
}

#[derive(Message)]
struct Digest {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    rows: u32,
}

struct Group {
    old: RoaringBitmap,
    /// By ascending fragment.
    survivors: Vec<(u32, FragmentRows)>,
    /// For each of those, how many come before it.
    before: Vec<u64>,
    new: Vec<Digest>,
}

/// The groups of all such compactions, oldest first.
pub(super) struct Reuse(Vec<Group>);

impl Reuse {
    pub(super) fn of(snapshot: &Snapshot) -> Result<Option<Self>> {
        let Some(entry) = snapshot.manifest.indices.iter().find(|it| it.name == Index::REUSE)
        else {
            return Ok(None);
        };
        let reuse = Self::read(snapshot, entry);
        reuse.map(Some).map_err(|error| error.within("the record of a deferred remapping"))
    }

    fn read(snapshot: &Snapshot, entry: &Index) -> Result<Self> {
        if let Some(version @ 1..) = entry.index_version {
            return Err(Error::unsupported(format!("its version {version} is not supported")));
        }
        let details = entry.details.as_ref().map(|it| it.value.clone()).unwrap_or_default();
        let mut content = match Details::decode(details)? {
            Details { inline: Some(content), .. } => content,
            Details { external: Some(External { path, offset, size }), .. } => {
                let (store, path) = snapshot.root.index_file(&snapshot.manifest, entry, &path)?;
                let bytes = Root::read_small(&store, &[path]).remove(0)?;
                let own = bytes.get(offset as usize..offset.saturating_add(size) as usize);
                Content::decode(own.ok_or_else(|| Error::corrupt("its file is cut short"))?)?
            }
            _ => return Err(Error::corrupt("it is empty")),
        };
        content.compactions.sort_by_key(|compaction| compaction.version);
        let group = |StoredGroup { survivors, old, new }| {
            let survivors = Form::Treemap.decode(&survivors)?;
            if survivors.len() != new.iter().map(|new| u64::from(new.rows)).sum::<u64>() {
                return Err(Error::corrupt("its counts of rows disagree"));
            }
            let own =
                survivors.bitmaps().map(|(id, rows)| Ok((id, FragmentRows::of_bitmap(rows)?)));
            let old = old.iter().map(|old| old.id).collect();
            let counts = survivors.bitmaps().map(|(_, rows)| rows.len());
            let before =
                counts.scan(0, |all, own| Some(std::mem::replace(all, *all + own))).collect();
            Ok(Group { old, survivors: own.collect::<Result<_>>()?, before, new })
        };
        let groups = content.compactions.into_iter().flat_map(|compaction| compaction.groups);
        groups.map(group).collect::<Result<_>>().map(Self)
    }

    pub(super) fn memory(&self) -> usize {
        self.0.iter().flat_map(|group| &group.survivors).map(|(_, rows)| 64 + rows.memory()).sum()
    }

    /// New fragments are covered by a segment that covered all of their old ones.
    pub(super) fn move_coverage(&self, mut covered: RoaringBitmap) -> RoaringBitmap {
        for Group { old, new, .. } in &self.0 {
            if !old.is_empty() && old.is_subset(&covered) {
                covered.extend(new.iter().map(|new| new.id));
            }
            covered -= old;
        }
        covered
    }

    /// The address that a row has now, if it has survived.
    pub(super) fn move_row(&self, mut row: u64) -> Option<u64> {
        for Group { old, survivors, before, new } in &self.0 {
            let (id, offset) = (address::fragment(row), address::offset(row));
            if old.contains(id) {
                let at = survivors.binary_search_by_key(&id, |(own, _)| *own).ok()?;
                let own = Some(&survivors[at].1).filter(|own| own.contains(offset))?;
                let mut rank = before[at] + own.rank(offset.into());
                let holds = |new: &&Digest| {
                    rank.checked_sub(new.rows.into()).map(|rest| rank = rest).is_none()
                };
                row = address::of(new.iter().find(holds)?.id.into(), rank as u32);
            }
        }
        Some(row)
    }

    /// Adds the addresses that the rows have now. The old ones stay, as no fragment has those.
    pub(super) fn move_rows(&self, mut rows: RoaringTreemap) -> Result<RoaringTreemap> {
        for Group { old, survivors, before, new } in &self.0 {
            let (mut ranks, mut moved) = (Vec::new(), RoaringTreemap::new());
            for (id, offsets) in rows.bitmaps().filter(|(id, _)| old.contains(*id)) {
                let at = survivors.partition_point(|(own, _)| *own < id);
                let Some((_, own)) = survivors.get(at).filter(|(own, _)| *own == id) else {
                    continue;
                };
                let before = before[at];
                let runs = FragmentRows::of_bitmap(offsets)?.runs();
                ranks.extend(
                    runs.map(|run| before + own.rank(run.start)..before + own.rank(run.end)),
                );
            }
            let mut first = 0;
            for Digest { id, rows } in new {
                let (base, end) = (address::of((*id).into(), 0), first + u64::from(*rows));
                let from = &ranks[ranks.partition_point(|run| run.end <= first)..];
                for run in from.iter().take_while(|run| run.start < end).filter(|it| !it.is_empty())
                {
                    let own = run.start.max(first) - first..run.end.min(end) - first;
                    moved.insert_range(base + own.start..base + own.end);
                }
                first = end;
            }
            rows |= moved;
        }
        Ok(rows)
    }
}
