//! The segments that a manifest lists, and the fragments that each answers for.

use std::sync::Arc;

use pennon_vector::Metric;
use roaring::RoaringBitmap;

use super::{
    IndexKind, Recipe, TextOptions, TextSegment, VectorPlan, VectorSegment,
    inverted::Inverted,
    reuse::Reuse,
    segment::{Reach, Segment},
    vector::{Details, Ivf},
};
use crate::{
    Error, ErrorKind, Result,
    manifest::{Fragment, Index},
    session::{Cached, Key},
    snapshot::Snapshot,
};

/// The indices of one version.
pub(crate) struct Catalogue {
    /// In the manifest's order, without the entries that are no indices.
    pub segments: Vec<Listed>,
    /// The ids of all the version's fragments.
    pub fragments: RoaringBitmap,
    pub(super) reuse: Option<Reuse>,
}

/// One segment, as it stands in one version.
pub(crate) struct Listed {
    pub index: Index,
    /// Or why it cannot be used.
    pub kind: std::result::Result<IndexKind, String>,
    /// Those of the version's fragments for which it is believed.
    pub fragments: RoaringBitmap,
    /// Those, and the ones that it names which have left the table.
    pub named: RoaringBitmap,
}

impl Cached for Catalogue {
    fn memory(&self) -> usize {
        let segments = self.segments.iter().map(|it| 512 + 2 * it.index.fragment_bitmap.len());
        segments.chain(self.reuse.as_ref().map(Reuse::memory)).sum()
    }
}

impl Catalogue {
    pub(crate) fn of(snapshot: &Snapshot) -> Result<Arc<Self>> {
        snapshot.session.get_or_load(Key::Catalogue { snapshot: snapshot.serial }, || {
            let manifest = &*snapshot.manifest;
            let fragments = manifest.fragments.iter().map(Fragment::short_id).collect();
            let (reuse, obstacle) = match Reuse::of(snapshot) {
                Ok(reuse) => (reuse, None),
                Err(error) if is_unusable(&error) => (None, Some(error.to_string())),
                Err(error) => return Err(error),
            };
            let list = |index: &Index| {
                let silent = || Error::unsupported("it is too old to say which rows it covers");
                let covered = index.coverage().and_then(|covered| covered.ok_or_else(silent));
                let kind = match (&obstacle, &covered) {
                    (Some(why), _) => Err(why.clone()),
                    (_, Err(error)) => Err(error.to_string()),
                    _ => IndexKind::of(index, manifest).map_err(|error| error.to_string()),
                };
                let covered = reuse.iter().fold(covered.unwrap_or_default(), |covered, reuse| {
                    reuse.move_coverage(covered)
                });
                Listed {
                    index: index.clone(),
                    kind,
                    fragments: &covered & &fragments,
                    named: covered,
                }
            };
            let segments = manifest.indices.iter().filter(|it| !it.is_system()).map(list).collect();
            Ok(Self { segments, fragments, reuse })
        })
    }

    /// The segments of each index, in the order of their first.
    pub(crate) fn indices(&self) -> Vec<Vec<&Listed>> {
        let mut indices: Vec<Vec<&Listed>> = Vec::new();
        for segment in &self.segments {
            match indices.iter_mut().find(|own| own[0].index.name == segment.index.name) {
                Some(own) => own.push(segment),
                None => indices.push(vec![segment]),
            }
        }
        indices
    }

    /// The address now of a row that an index knows by `address`, unless a compaction left it behind.
    #[inline]
    pub(crate) fn moved(&self, address: u64) -> Option<u64> {
        self.reuse.as_ref().map_or(Some(address), |reuse| reuse.move_row(address))
    }

    /// The segments of one index. There is at least one.
    pub(crate) fn named(&self, name: &str) -> Result<Vec<&Listed>> {
        self.indices().into_iter().find(|own| own[0].index.name == name).ok_or_else(|| {
            let known: Vec<_> = self.indices().iter().map(|own| &own[0].index.name).collect();
            Error::not_found(format!("the index {name:?} was not found; the table has {known:?}"))
        })
    }
}

/// Whether an index failed for what it is, and not because storage did.
fn is_unusable(error: &Error) -> bool {
    error.is_damage() || error.kind() == ErrorKind::Unsupported
}

impl Listed {
    /// The fragments that any of `segments` covers.
    pub(crate) fn covered(segments: &[&Self]) -> RoaringBitmap {
        segments.iter().fold(RoaringBitmap::new(), |all, segment| all | &segment.fragments)
    }

    pub(super) fn reach<'a>(&'a self, snapshot: &'a Snapshot) -> Reach<'a> {
        Reach { snapshot, index: &self.index }
    }

    pub(super) fn load(&self, snapshot: &Snapshot) -> Result<Arc<dyn Segment>> {
        self.kind.clone().map_err(Error::unsupported)?.load(self.reach(snapshot))
    }

    /// Whether it is of a vector index of this field, usable or not.
    pub(crate) fn is_of_vectors(&self, field: i32) -> bool {
        self.index.fields == [field] && IndexKind::Vector.is_type_of(&self.index)
    }

    /// The kind and the metric of a vector index, if the manifest has them.
    pub(crate) fn family(&self) -> Option<(IndexKind, Metric)> {
        IndexKind::Vector.is_type_of(&self.index).then(|| Details::of(&self.index).family())?
    }

    pub(crate) fn vectors<'a>(&'a self, snapshot: &'a Snapshot) -> Result<VectorSegment<'a>> {
        self.kind.clone().map_err(Error::unsupported)?;
        Ok(VectorSegment { listed: self, snapshot, loaded: self.reach(snapshot).load(Ivf::open)? })
    }

    /// Whether it is of an index of this field's text, usable or not.
    pub(crate) fn is_of_text(&self, field: i32) -> bool {
        self.index.fields == [field] && IndexKind::Inverted.is_type_of(&self.index)
    }

    pub(crate) fn texts<'a>(&'a self, snapshot: &'a Snapshot) -> Result<TextSegment<'a>> {
        self.kind.clone().map_err(Error::unsupported)?;
        Ok(TextSegment {
            listed: self,
            snapshot,
            loaded: self.reach(snapshot).load(Inverted::open)?,
        })
    }

    /// Those of an index of text.
    pub(crate) fn text_options(&self, snapshot: &Snapshot) -> Result<Option<TextOptions>> {
        let own =
            (self.kind == Ok(IndexKind::Inverted)).then(|| Inverted::options(self.reach(snapshot)));
        own.transpose().map_err(|error| self.blame(error))
    }

    /// Whether its files open. If not, it has to be built again.
    pub(crate) fn opens(&self, snapshot: &Snapshot) -> Result<bool> {
        match self.load(snapshot) {
            Err(error) if !is_unusable(&error) => Err(error),
            loaded => Ok(loaded.is_ok()),
        }
    }

    /// For another segment like it.
    pub(crate) fn recipe(&self, snapshot: &Snapshot) -> Result<Recipe> {
        let kind = self.kind.clone().map_err(|why| self.blame(Error::unsupported(why)))?;
        let own = self.opens(snapshot)?.then(|| self.load(snapshot)).transpose()?;
        let plan = || {
            let loaded = own.is_some().then(|| self.vectors(snapshot)).transpose()?;
            let loaded = loaded.as_ref().map(|own| &*own.loaded);
            VectorPlan::like(&self.index, loaded, &self.reach(snapshot).data_type()?)
        };
        let vector = kind.is_vector().then(plan).transpose().map_err(|error| self.blame(error))?;
        let own = own.map(|own| own.parameters()).filter(|it| kind.check_parameters(*it).is_ok());
        let (name, field) = (self.index.name.clone(), self.index.fields[0]);
        let (parameters, text) = (own.unwrap_or_default(), self.text_options(snapshot)?);
        Ok(Recipe { kind, name, field, parameters, vector, text, memory: None, progress: None })
    }

    /// Fails unless its files open as those of its kind and its column.
    pub(crate) fn check(&self, snapshot: &Snapshot) -> Result<()> {
        if self.named.is_empty() && self.index.files.is_empty() {
            return Ok(());
        }
        self.load(snapshot).map(drop).map_err(|error| self.blame(error))
    }

    /// Reads all of it into the session, as far as the budget goes.
    pub(crate) fn warm(&self, snapshot: &Snapshot) -> Result<()> {
        if self.kind.is_ok() && self.fragments.is_empty() {
            return Ok(()); // It may have no files.
        }
        let warmed = self.load(snapshot).and_then(|segment| segment.warm(self.reach(snapshot)));
        warmed.map_err(|error| self.blame(error))
    }

    /// Names the index in an error.
    #[cold]
    pub(crate) fn blame(&self, error: Error) -> Error {
        let name = &self.index.name;
        match error.is_damage() {
            true => Error::corrupt(error.to_string())
                .within(format_args!("index {name:?} is damaged; build it again, or drop it")),
            false => error.within(format_args!("index {name:?}")),
        }
    }
}
