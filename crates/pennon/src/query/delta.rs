//! How the rows of two versions differ, by their stable ids.
//!
//! The two are compared, since the versions that rows were created at do not tell of those that a
//! restore has brought back. Fragments that both have alike are passed over.

use std::{iter::from_fn, ops::Range, sync::Arc};

use arrow_array::{RecordBatch, UInt64Array};
use arrow_schema::{DataType, Field, Schema};

use super::{Batches, Scan};
use crate::{
    Error, Result, interrupt,
    manifest::Fragment,
    read::{BatchBounds, Projection},
    rows::{FragmentRows, ROW_CREATED_AT, ROW_ID, ROW_UPDATED_AT, address},
    snapshot::Snapshot,
};

/// The changes from one version to a later one. The earlier, less the deleted rows, with the updated
/// ones replaced and the inserted ones added, is the later. Rows that came and went between them are in
/// none of the three.
#[derive(Debug, Clone)]
pub struct Delta {
    /// `None` for the empty table that comes before the first version.
    begin: Option<Snapshot>,
    end: Snapshot,
}

/// Live rows that lie together, have consecutive ids, and were last changed by one version.
struct Run {
    ids: Range<u64>,
    version: u64,
    first_address: u64,
}

impl Delta {
    pub(crate) fn new(begin: Option<Snapshot>, end: Snapshot) -> Result<Self> {
        for snapshot in begin.iter().chain([&end]) {
            snapshot.check_counted()?;
            if !snapshot.manifest.has_stable_row_ids() {
                return Err(Error::invalid(format!(
                    "the changes to rows require stable row ids, which version {} lacks; a table \
                     gets them when it is created",
                    snapshot.manifest.version
                )));
            }
        }
        Ok(Self { begin, end })
    }

    /// A scan of the rows that only the later version has. After the table's columns come `_rowid`,
    /// `_row_created_at_version` and `_row_last_updated_at_version`.
    pub fn inserted_rows(&self) -> Result<Scan> {
        self.later_rows(|_, earlier| earlier.is_none())
    }

    /// The same for the rows that both have and that have changed, with their later values.
    pub fn updated_rows(&self) -> Result<Scan> {
        self.later_rows(|run, earlier| earlier.is_some_and(|it| it.version != run.version))
    }

    /// The `_rowid` of each row that only the earlier version has, in ascending order.
    pub fn deleted_row_ids(&self) -> Result<Batches> {
        let ((earlier, later), mut gone) = (self.runs()?, Vec::new());
        compare(&earlier, &later, |ids, _, later| gone.extend(later.is_none().then_some(ids)));
        let schema = Arc::new(Schema::new(vec![Field::new(ROW_ID, DataType::UInt64, true)]));
        let (mut ids, own) = (gone.into_iter().flatten(), schema.clone());
        let mut next = move || {
            let ids =
                Vec::from_iter(ids.by_ref().take(BatchBounds::default().most_rows() as usize));
            let batch = RecordBatch::try_new(own.clone(), vec![Arc::new(UInt64Array::from(ids))])?;
            Ok(Some(batch).filter(|batch| batch.num_rows() > 0))
        };
        Ok(Batches::new(schema, Box::new(from_fn(move || next().transpose()))))
    }

    fn later_rows(&self, is_wanted: impl Fn(&Run, Option<&Run>) -> bool) -> Result<Scan> {
        let ((earlier, later), mut addresses) = (self.runs()?, Vec::new());
        compare(&later, &earlier, |ids, run, earlier| {
            let at = |id: u64| run.first_address + (id - run.ids.start);
            addresses.extend(is_wanted(run, earlier).then(|| at(ids.start)..at(ids.end)));
        });
        addresses.sort_unstable_by_key(|run| run.start);
        let columns = self.end.schema.fields().iter().map(|field| field.name().as_str());
        let columns = Projection::columns(columns.chain([ROW_ID, ROW_CREATED_AT, ROW_UPDATED_AT]));
        Ok(Scan::of(&self.end).project(columns).within(&self.end.rows_at(&addresses)))
    }

    /// Of the earlier version and of the later.
    fn runs(&self) -> Result<(Vec<Run>, Vec<Run>)> {
        let earlier = self.begin.as_ref().map(|begin| runs(begin, Some(&self.end))).transpose()?;
        Ok((earlier.unwrap_or_default(), runs(&self.end, self.begin.as_ref())?))
    }
}

/// The rows of the fragments that `other` does not have just so, by ascending id.
fn runs(snapshot: &Snapshot, other: Option<&Snapshot>) -> Result<Vec<Run>> {
    let (manifest, mut runs) = (&snapshot.manifest, Vec::<Run>::new());
    let differs = |(_, own): &(usize, &Fragment)| {
        other.and_then(|other| other.manifest.fragment(own.id)) != Some(*own)
    };
    for (position, fragment) in manifest.fragments.iter().enumerate().filter(differs) {
        interrupt::check()?;
        let ids = manifest.row_ids(fragment)?.unwrap_or_default();
        let (versions, all) =
            (manifest.updated_versions(fragment)?, FragmentRows::range(0..fragment.physical_rows));
        let live = snapshot.deleted(&[position])?.remove(0).map_or(all.clone(), |it| &all - &it);
        for row in live.iter() {
            let (id, version, at) =
                (ids.get(row), versions.get(row), address::of(fragment.id, row));
            let follows = |run: &Run| run.first_address + (run.ids.end - run.ids.start) == at;
            match runs.last_mut() {
                Some(run) if run.ids.end == id && run.version == version && follows(run) => {
                    run.ids.end += 1;
                }
                _ => runs.push(Run { ids: id..id + 1, version, first_address: at }),
            }
        }
    }
    runs.sort_unstable_by_key(|run| run.ids.start);
    match runs.array_windows().find(|[a, b]| b.ids.start < a.ids.end) {
        Some([_, twice]) => {
            Err(Error::corrupt(format!("two rows have the id {}", twice.ids.start)))
        }
        None => Ok(runs),
    }
}

/// Visits the ids of `own` in order, each part with its run, and with the one of `others` that has it too.
fn compare(own: &[Run], others: &[Run], mut visit: impl FnMut(Range<u64>, &Run, Option<&Run>)) {
    let mut others = others.iter().peekable();
    for run in own {
        let mut start = run.ids.start;
        while start < run.ids.end {
            while others.next_if(|other| other.ids.end <= start).is_some() {}
            let (end, other) = match others.peek() {
                Some(&other) if other.ids.start <= start => (other.ids.end, Some(other)),
                next => (next.map_or(u64::MAX, |other| other.ids.start), None),
            };
            visit(start..end.min(run.ids.end), run, other);
            start = end;
        }
    }
}
