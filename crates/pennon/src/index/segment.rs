//! What every kind of segment does once it is loaded, and how it reaches its files and its cache.

use std::sync::Arc;

use arrow_schema::DataType;
use pennon_expr::Test;
use roaring::RoaringTreemap;

use super::Parameters;
use crate::{
    Error, Result,
    manifest::Index,
    session::{Cached, Key},
    snapshot::{Snapshot, filled},
};

/// It is loaded once in a session, whatever versions have it, since its files never change.
pub(super) trait Segment: Cached {
    /// How it would answer `test`, if it can. Nothing is read yet.
    fn probe<'a>(self: Arc<Self>, reach: Reach<'a>, test: &'a Test) -> Result<Option<Probe<'a>>>;

    fn parameters(&self) -> Parameters;

    /// Under pylance's names.
    fn statistics(&self) -> Result<serde_json::Value>;

    /// Loads every part.
    fn warm(&self, reach: Reach) -> Result<()>;
}

/// A search of one segment, ready to run.
pub(super) struct Probe<'a> {
    /// Roughly in nanoseconds, once the parts that it needs are in the session.
    pub cost: u64,
    pub run: Box<dyn FnOnce() -> Result<Found> + 'a>,
}

impl<'a> Probe<'a> {
    pub(super) fn of(cost: u64, run: impl FnOnce() -> Result<Found> + 'a) -> Result<Option<Self>> {
        Ok(Some(Self { cost, run: Box::new(run) }))
    }
}

/// Every row that passes a test, by the numbers that the segment stores.
pub(super) struct Found {
    pub rows: RoaringTreemap,
    /// Whether they are all the covered rows but those.
    pub is_complement: bool,
    /// Whether no other row is among them. That is believed only of Pennon's own files: another
    /// writer's may keep the old values of rows, and no checksum would show damage.
    pub is_exact: bool,
}

/// A segment as one version reaches it.
#[derive(Clone, Copy)]
pub(super) struct Reach<'a> {
    pub snapshot: &'a Snapshot,
    pub index: &'a Index,
}

impl Reach<'_> {
    fn keys(&self) -> Result<impl Fn(Option<u64>) -> Key> {
        let (table, segment) = (self.snapshot.table_serial(), self.index.uuid()?);
        Ok(move |part| Key::Index { table, segment, part })
    }

    /// The type of the indexed field.
    pub(super) fn data_type(&self) -> Result<DataType> {
        let schema = &self.snapshot.manifest.schema;
        let field = self.index.fields.first().and_then(|id| schema.field_by_id(*id));
        Ok(field.ok_or_else(|| Error::corrupt("its field is not in the table"))?.stored_type()?)
    }

    pub(super) fn load<T: Segment>(self, open: impl FnOnce(Self) -> Result<T>) -> Result<Arc<T>> {
        self.snapshot.session.get_or_load(self.keys()?(None), || open(self))
    }

    /// Those of the parts with these numbers that the session has.
    pub(super) fn known_parts<T: Cached>(
        &self,
        numbers: &[impl Into<u64> + Copy],
    ) -> Result<Vec<Option<Arc<T>>>> {
        let key = self.keys()?;
        Ok(self.snapshot.session.get_all(numbers.iter().map(|number| key(Some((*number).into())))))
    }

    /// The parts with these numbers. `read` is given those that the session lacks.
    pub(super) fn parts<T: Cached, N: Into<u64> + Copy>(
        &self,
        numbers: &[N],
        read: impl FnOnce(&[N]) -> Result<Vec<T>>,
    ) -> Result<Vec<Arc<T>>> {
        let (key, known) = (self.keys()?, self.known_parts(numbers)?);
        let missing = numbers.iter().zip(&known).filter(|(_, known)| known.is_none());
        let missing: Vec<N> = missing.map(|(number, _)| *number).collect();
        let read = if missing.is_empty() { Vec::new() } else { read(&missing)? };
        let read: Vec<_> = read.into_iter().map(Arc::new).collect();
        for (number, part) in missing.iter().zip(&read) {
            self.snapshot.session.insert(key(Some((*number).into())), part.clone());
        }
        Ok(filled(known, read))
    }
}
