//! The rows that a merge updates: the source's values, and the table's where it gives none.

use arrow_array::RecordBatch;
use pennon_format::{Field, Schema};

use super::{Merge, omissions::filled};
use crate::{
    Error, Result,
    change::{
        patch::Patch,
        rewritable,
        source::{SourceRow, Uniform},
    },
    query::Scan,
    rows::address,
};

type Updates<'a> = &'a [(u64, SourceRow)];

impl Merge<'_> {
    /// The new values of `columns`, which the source has, and then the old ones of `kept`.
    pub(super) fn updated<'a>(
        &'a self,
        mut updates: Updates<'a>,
        columns: &'a Schema,
        kept: &'a [Field],
    ) -> Result<impl Iterator<Item = Result<Patch>>> {
        let needs_old = !kept.is_empty() || !self.partial.fields.is_empty();
        let rows = || updates.iter().map(|(address, _)| *address).collect();
        let old = rewritable(self.partial.fields.iter().chain(kept)).with_row_address();
        let scan =
            needs_old.then(|| Scan::of(self.snapshot).within(&rows()).project(old).batches());
        let (mut olds, mut rest) = (scan.transpose()?, None);
        let mut uniform = Uniform::new(&self.partial, &arrow_schema::Schema::empty())?;
        let mut reader = self.reader(columns, updates.iter().map(|(_, place)| *place))?;
        let lost = || Error::corrupt("the rows that a merge matched cannot be found again");
        let mut next = move || {
            if updates.is_empty() {
                return Ok(None);
            }
            let old = olds.as_mut().map(|olds| rest.take().map(Ok).or_else(|| olds.next()));
            let old: Option<RecordBatch> = old.map(|old| old.ok_or_else(lost)?).transpose()?;
            let most = old.as_ref().map_or(usize::MAX, RecordBatch::num_rows).min(updates.len());
            if most == 0 {
                return Err(lost());
            }
            let new = reader.next(updates[..most].iter().map(|(_, place)| *place))?;
            let (addresses, places): (Vec<_>, Vec<_>) =
                updates[..new.num_rows()].iter().copied().unzip();
            updates = &updates[places.len()..];
            let old = old.map(|old| {
                let left = old.num_rows() - places.len();
                rest = (left > 0).then(|| old.slice(places.len(), left));
                old.slice(0, places.len())
            });
            if old.as_ref().is_some_and(|old| address::column(old) != addresses) {
                return Err(lost());
            }
            let values = self.combine(new, &places, old, &mut uniform)?;
            Ok(Some(Patch { addresses, values }))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    /// `old` has the partial columns, then the kept ones, and then the addresses.
    fn combine(
        &self,
        new: RecordBatch,
        places: &[SourceRow],
        old: Option<RecordBatch>,
        uniform: &mut Uniform,
    ) -> Result<RecordBatch> {
        let gaps = places.iter().map(|(batch, _)| &self.gaps[self.source.origins[*batch]]);
        let gaps: Vec<_> = gaps.collect();
        gaps.iter().try_for_each(|gaps| gaps.check_updatable(&self.given))?;
        let Some(old) = old else { return Ok(new) };
        let names = new.schema_ref().fields().iter().map(|field| field.name().as_str());
        let mut new: Vec<_> = names.zip(new.columns().iter().cloned()).collect();
        let partial = self.partial.fields.len();
        if partial > 0 {
            let had = uniform.convert(&old.project(&Vec::from_iter(0..partial))?)?;
            // Both are in the table's order.
            let mut columns = new.iter_mut();
            for (field, had) in self.partial.fields.iter().zip(had.columns()) {
                let found = columns.find(|(name, _)| *name == field.name);
                let (_, column) = found.expect("partial columns are the source's, and no keys");
                *column = filled(field, column, had, &gaps)?;
            }
        }
        let kept = partial..old.num_columns() - 1;
        new.extend(
            kept.map(|at| (old.schema_ref().field(at).name().as_str(), old.column(at).clone())),
        );
        Ok(RecordBatch::try_from_iter(new)?)
    }
}
