//! Changing rows where they are, by rewriting only the changed columns of their fragments.

use std::{collections::HashSet, iter::Peekable};

use arrow_array::{Array, RecordBatch};
use pennon_format::{Schema, Sizes};

use super::{column_files::ColumnFiles, file_settings, rewritable, source::BATCH_BYTES};
use crate::{
    Error, Result,
    commit::Update,
    conform::shared::interleave,
    file::Uncommitted,
    query::Scan,
    rows::{RowSetBuilder, address},
    snapshot::Snapshot,
    write::FileSettings,
};

/// New values, in the types of a [`Uniform`](super::source::Uniform), for some rows. Never empty.
pub(super) struct Patch {
    pub addresses: Vec<u64>,
    pub values: RecordBatch,
}

/// Applies `patches` of the columns `schema`, which come in the order of a scan.
pub(super) fn apply(
    snapshot: &Snapshot,
    schema: &Schema,
    patches: impl Iterator<Item = Result<Patch>>,
) -> Result<(Update, Uncommitted)> {
    apply_with(snapshot, schema, file_settings(snapshot)?, patches)
}

pub(super) fn apply_with(
    snapshot: &Snapshot,
    schema: &Schema,
    settings: FileSettings,
    patches: impl Iterator<Item = Result<Patch>>,
) -> Result<(Update, Uncommitted)> {
    let mut unapplied = Unapplied {
        patches: patches.peekable(),
        used: 0,
        changed: RowSetBuilder::default(),
        lenders: Vec::new(),
    };
    let mut files = ColumnFiles::with(settings);
    let mut done = HashSet::new();
    while let Some(address) = unapplied.next_address()? {
        let fragment = snapshot.manifest.fragment(address::fragment(address).into());
        let fragment = fragment.filter(|fragment| done.insert(fragment.id));
        let fragment = fragment
            .ok_or_else(|| Error::corrupt(format!("row {address} cannot be found again")))?;
        let scan = Scan::of(snapshot).project(rewritable(&schema.fields).with_row_address());
        let (mut olds, mut rest) = (scan.fragments([fragment.short_id()]).batches()?, None);
        let batches = std::iter::from_fn(|| {
            let old = rest.take().map(Ok).or_else(|| olds.next())?;
            Some(old.and_then(|old| {
                let new = unapplied.apply_to(&old)?;
                let left = old.num_rows() - new.num_rows();
                rest = (left > 0).then(|| old.slice(new.num_rows(), left));
                Ok(new)
            }))
        });
        files.write(snapshot, schema, std::slice::from_ref(fragment), batches)?;
    }
    let (columns, written) = files.finish()?;
    Ok((Update { columns, changed: unapplied.changed.finish(), ..Update::default() }, written))
}

struct Unapplied<I: Iterator> {
    patches: Peekable<I>,
    /// The rows of the first patch that have been applied.
    used: usize,
    changed: RowSetBuilder,
    /// What the last batch was made from, which may own the blobs that it names.
    lenders: Vec<RecordBatch>,
}

impl<I: Iterator<Item = Result<Patch>>> Unapplied<I> {
    fn first(&mut self) -> Result<Option<&Patch>> {
        if self
            .patches
            .next_if(|patch| patch.as_ref().is_ok_and(|p| p.addresses.len() == self.used))
            .is_some()
        {
            self.used = 0;
        }
        self.patches.next_if(Result::is_err).transpose()?;
        Ok(self.patches.peek().and_then(|patch| patch.as_ref().ok()))
    }

    fn next_address(&mut self) -> Result<Option<u64>> {
        self.first()?;
        let used = self.used;
        Ok(self.first()?.map(|patch| patch.addresses[used]))
    }

    /// `old` without its addresses, and with the new values of its rows: all of it, or as much as
    /// keeps those values within a batch's bytes.
    fn apply_to(&mut self, old: &RecordBatch) -> Result<RecordBatch> {
        let rows = address::column(old);
        let mut picks: Vec<_> = (0..rows.len()).map(|row| (0, row)).collect();
        let (mut sources, mut changed, mut bytes) = (vec![old.clone()], Vec::new(), 0);
        while let Some(address) = self.next_address()? {
            let Ok(row) = rows.binary_search(&address) else { break };
            if self.used == 0 || sources.len() == 1 {
                if bytes >= BATCH_BYTES {
                    picks.truncate(row);
                    break;
                }
                let (used, values) = (self.used, self.first()?.map(|patch| patch.values.clone()));
                bytes += values.as_ref().map_or(0, |it| Sizes::of(it).bytes(used..it.num_rows()));
                sources.extend(values);
            }
            picks[row] = (sources.len() - 1, self.used);
            changed.push(address);
            self.used += 1;
        }
        self.changed.add(&changed);
        let fields = &old.schema_ref().fields()[..old.num_columns() - 1];
        let columns = fields.iter().enumerate().map(|(index, field)| {
            let arrays: Vec<&dyn Array> =
                sources.iter().map(|batch| batch.column(index).as_ref()).collect();
            let array = if changed.is_empty() {
                old.column(index).clone()
            } else {
                interleave(&arrays, &picks)?
            };
            Ok((field.name(), array))
        });
        let new = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?;
        self.lenders = sources;
        Ok(new)
    }
}
