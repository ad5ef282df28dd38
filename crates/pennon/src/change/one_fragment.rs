//! A worker's change to one fragment: new files, and the fragment as it would be with them.
//!
//! It is worked out like any other, on a version that has no other fragment, and then handed over.

use std::{cell::Cell, collections::BTreeMap};

use arrow_array::{RecordBatchIterator, RecordBatchReader};

use super::{
    NewColumns, OperationInfo, UpdateInfo, add_columns, delete, given::hand_over, merge, rewritable,
};
use crate::{
    Error, ErrorKind, Result, blob,
    commit::Pending,
    error::check_count,
    manifest::{Fragment, FragmentMetadata, LanceSchema},
    query::{Filter, Scan},
    rows::{ROW_ADDRESS, address},
    snapshot::Snapshot,
};

/// One fragment of one version. Its changes write files and commit nothing: a coordinator gathers
/// what they return in an [`OperationInfo`].
#[derive(Debug, Clone)]
pub struct FragmentEditor {
    whole: Snapshot,
    alone: Snapshot,
}

/// A fragment with new values in some columns, for an [`UpdateInfo`].
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct UpdatedColumns {
    pub fragment: FragmentMetadata,
    pub fields_modified: Vec<i32>,
    /// A Roaring bitmap of the rows that got them.
    pub offsets: Vec<u8>,
}

impl FragmentEditor {
    pub(crate) fn new(whole: &Snapshot, id: u32) -> Result<Self> {
        whole.check_counted()?;
        let missing = || Error::not_found(format!("{whole:?} has no fragment {id}"));
        let fragment = whole.manifest.fragment(id.into()).ok_or_else(missing)?;
        let alone = whole.table().at(whole.manifest.with_only(vec![fragment.clone()]))?;
        Ok(Self { whole: whole.clone(), alone })
    }

    fn own(&self) -> &Fragment {
        &self.alone.manifest.fragments[0]
    }

    fn scan(&self) -> Scan {
        Scan::of(&self.whole).fragments([self.own().short_id()])
    }

    /// The fragment without the rows that pass a filter, or `None` if it has none left.
    pub fn delete(&self, filter: impl Into<Filter>) -> Result<Option<FragmentMetadata>> {
        let rows = self.scan().filter(filter).true_blob_sizes().row_set()?;
        self.without(delete::of(&self.alone, rows))
    }

    /// The same for rows by their offsets among those stored.
    pub fn delete_rows(&self, offsets: &[u64]) -> Result<Option<FragmentMetadata>> {
        let Fragment { id, physical_rows, .. } = *self.own();
        if let Some(offset) = offsets.iter().find(|offset| **offset >= physical_rows) {
            let message =
                format!("offset {offset} is out of range: fragment {id} has {physical_rows} rows");
            return Err(Error::new(ErrorKind::OutOfRange, message));
        }
        let addresses: Vec<_> = offsets.iter().map(|at| address::of(id, *at as u32)).collect();
        self.without(delete::at(&self.alone, &addresses)?)
    }

    fn without(&self, delete: Pending) -> Result<Option<FragmentMetadata>> {
        Ok(match hand_over(delete)?.map(|it| it.operation) {
            Some(OperationInfo::Delete { mut updated_fragments, .. }) => updated_fragments.pop(),
            _ => Some(self.own().into()),
        })
    }

    /// The fragment with new columns, and the schema that the table has with them.
    pub fn add_columns(&self, columns: NewColumns) -> Result<(FragmentMetadata, LanceSchema)> {
        match hand_over(add_columns::add(&self.alone, self.scan(), columns)?)?
            .map(|it| it.operation)
        {
            Some(OperationInfo::Merge { mut fragments, schema, .. }) => {
                Ok((fragments.remove(0), schema))
            }
            _ => unreachable!("new columns are a merge"),
        }
    }

    /// Gives the columns of `data` other than `right_on` new values, in the rows whose `left_on` is
    /// there. That may be `_rowid` or `_rowaddr`. Of several rows with one key, the last counts.
    pub fn update_columns(
        &self,
        data: impl RecordBatchReader,
        left_on: &str,
        right_on: &str,
    ) -> Result<UpdatedColumns> {
        self.updated(data, left_on, right_on, |_| Ok(()))
    }

    /// The same where `data` has each live row once, with its `_rowaddr`.
    pub fn replace_columns(&self, data: impl RecordBatchReader) -> Result<UpdatedColumns> {
        let (schema, given, due) = (data.schema(), Cell::new(0), self.own().live_rows());
        let counted = data.inspect(|batch| {
            batch.iter().for_each(|it| given.update(|n| n + it.num_rows() as u64))
        });
        self.updated(RecordBatchIterator::new(counted, schema), ROW_ADDRESS, ROW_ADDRESS, |matched| {
            match (given.get(), matched) == (due, due) {
                true => Ok(()),
                false => Err(Error::invalid(format!(
                    "the data must have each of the fragment's {due} rows once, but has {matched} of them in {} rows",
                    given.get()
                ))),
            }
        })
    }

    fn updated(
        &self,
        data: impl RecordBatchReader,
        left_on: &str,
        right_on: &str,
        check: impl FnOnce(u64) -> Result<()>,
    ) -> Result<UpdatedColumns> {
        let (update, written) = merge::update_by_key(&self.alone, data, left_on, right_on)?;
        check(update.changed.len())?;
        let info = hand_over(Pending::new(&self.alone, update, written))?;
        let Some(OperationInfo::Update(info)) = info.map(|it| it.operation) else {
            unreachable!("new values are an update")
        };
        let UpdateInfo { mut updated_fragments, fields_modified, updated_fragment_offsets, .. } =
            info;
        let none = || crate::manifest::deletions::bitmap_bytes(&Default::default());
        Ok(UpdatedColumns {
            fragment: updated_fragments.pop().unwrap_or_else(|| self.own().into()),
            fields_modified,
            offsets: BTreeMap::into_values(updated_fragment_offsets).next().unwrap_or_else(none),
        })
    }

    /// Reads all of it, and checks every checksum.
    pub fn validate(&self) -> Result<()> {
        let snapshot = self.alone.table().afresh().at(self.alone.manifest.clone())?;
        let scan = Scan::of(&snapshot).project(rewritable(&snapshot.manifest.schema.fields));
        let rows =
            scan.batches()?.map(|batch| Ok(batch?.num_rows() as u64)).sum::<Result<u64>>()?;
        check_count(format_args!("fragment {}", self.own().id), rows, self.own().live_rows())?;
        blob::verify(&snapshot, 0).into_iter().next().map_or(Ok(()), Err)
    }
}
