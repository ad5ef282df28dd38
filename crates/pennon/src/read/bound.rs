//! Finding, for each column that a read needs, the files of a fragment that hold it.

use std::{collections::HashMap, ops::Range, sync::Arc};

use pennon_format::{Column, Field};

use super::{
    cache,
    inputs::{Inputs, Stored},
    nested,
};
use crate::{
    Error, Result,
    file::OpenFile,
    manifest::DataFile,
    session::Serial,
    snapshot::{Snapshot, filled},
};

/// The part of a column that one file holds.
#[derive(Debug)]
pub(crate) struct Part {
    /// An index into [`Bound::files`].
    pub file: usize,
    pub column: Column,
}

/// The files of a fragment that hold a column.
#[derive(Debug)]
pub(crate) enum Holders {
    /// The column was added later, and reads as null.
    Absent,
    Whole(Part),
    /// Struct children were added or replaced on their own.
    Split(Vec<(Field, Part)>),
}

impl Holders {
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        let (whole, split) = match self {
            Self::Absent => (None, &[][..]),
            Self::Whole(part) => (Some(part), &[][..]),
            Self::Split(parts) => (None, &parts[..]),
        };
        whole.into_iter().chain(split.iter().map(|(_, part)| part))
    }
}

/// [`Inputs`] bound to one fragment.
#[derive(Debug)]
pub(crate) struct Bound {
    /// The id of the inputs.
    pub inputs: Serial,
    /// The fragment's position in the manifest.
    pub fragment: usize,
    pub files: Vec<Arc<OpenFile>>,
    /// One for each stored column of the inputs.
    pub holders: Vec<Holders>,
    /// The decoded size of an average row, at least 1.
    pub row_bytes: u64,
    /// The part of that which is in no file.
    absent_bytes: u64,
}

/// A data file, and which of its columns each field has.
pub(crate) struct FileColumns<'a> {
    pub file: &'a DataFile,
    /// Only where the ids are not in order, as once a column has been replaced.
    positions: Option<HashMap<i32, usize>>,
}

impl<'a> FileColumns<'a> {
    pub(crate) fn new(file: &'a DataFile) -> Self {
        let positions = || file.fields.iter().copied().zip(0..).collect();
        Self { file, positions: (!file.fields.is_sorted()).then(positions) }
    }

    pub(crate) fn column_of(&self, id: i32) -> Option<u32> {
        // Ids usually count up from 0, less those of structs and lists.
        let guess = usize::try_from(id).ok()?;
        let position = match &self.positions {
            _ if self.file.fields.get(guess) == Some(&id) => guess,
            Some(positions) => *positions.get(&id)?,
            None => self.file.fields.binary_search(&id).ok()?,
        };
        u32::try_from(*self.file.column_indices.get(position)?).ok()
    }

    /// Whether it holds any of the values of `field`.
    fn holds(&self, field: &Field) -> bool {
        match field.is_single_column() {
            true => self.column_of(field.id).is_some(),
            false => field.children.iter().any(|child| self.holds(child)),
        }
    }
}

/// Whether every fragment holds all that is below `field`.
pub(super) fn is_everywhere(fragments: &[Vec<FileColumns>], field: &Field) -> bool {
    let stored = |leaf| fragments.iter().all(|files| files.iter().any(|file| file.holds(leaf)));
    field.children.iter().all(|child| match child.is_single_column() {
        true => stored(child),
        false => is_everywhere(fragments, child),
    })
}

impl Bound {
    fn new(
        inputs: &Inputs,
        fragment: usize,
        files: &[(FileColumns, Arc<OpenFile>)],
    ) -> Result<Self> {
        let holders = inputs.stored.iter().map(|stored| holders_of(stored, files));
        let holders = holders.collect::<Result<Vec<_>>>()?;
        let rows = files.first().map_or(1, |(_, open)| open.reader.rows().max(1));
        let absent =
            holders.iter().zip(&inputs.stored).filter(|(h, _)| matches!(h, Holders::Absent));
        let absent = absent.map(|(_, stored)| null_bytes(&stored.output));
        let absent_bytes = absent.fold(1, u64::saturating_add);
        let widths =
            holders.iter().flat_map(Holders::parts).map(|p| p.column.sampled_bytes() / rows);
        let row_bytes = widths.fold(absent_bytes, u64::saturating_add);
        let files = files.iter().map(|(_, open)| open.clone()).collect();
        Ok(Self { inputs: inputs.id, fragment, files, holders, row_bytes, absent_bytes })
    }

    /// A guess at the decoded size of just these rows, from their pages. At least 1 for each.
    pub(super) fn bytes(&self, rows: &Range<u64>) -> u64 {
        let parts = self.holders.iter().flat_map(Holders::parts);
        let absent = self.absent_bytes.saturating_mul(rows.end - rows.start);
        parts.map(|part| part.column.decoded_bytes(rows)).fold(absent, u64::saturating_add)
    }

    /// The stored size of an average value of a column, in bits and at least 1.
    pub(super) fn value_bits(&self, column: usize) -> u64 {
        let bits = |part: &Part| {
            part.column.stored_bytes().saturating_mul(8)
                / self.files[part.file].reader.rows().max(1)
        };
        self.holders[column].parts().map(bits).fold(0, u64::saturating_add).max(1)
    }

    pub(super) fn is_remote(&self) -> bool {
        self.files.iter().any(|open| open.file.is_remote())
    }

    /// Heap bytes held, roughly.
    pub(super) fn memory(&self) -> usize {
        self.holders.len() * (size_of::<Holders>() + 128)
    }
}

/// The room that a null takes.
fn null_bytes(data_type: &arrow_schema::DataType) -> u64 {
    use arrow_schema::DataType::*;
    match data_type {
        FixedSizeList(item, width) => null_bytes(item.data_type()).saturating_mul(*width as u64),
        FixedSizeBinary(width) => *width as u64,
        Struct(fields) => {
            fields.iter().fold(0, |sum, f| sum.saturating_add(null_bytes(f.data_type())))
        }
        other => other.primitive_width().unwrap_or(8) as u64,
    }
}

fn holders_of(stored: &Stored, files: &[(FileColumns, Arc<OpenFile>)]) -> Result<Holders> {
    let bind = |index: usize, field: &Field| {
        let (file, open) = &files[index];
        let column = open.reader.column(field, &|id| file.column_of(id));
        let column = column.map_err(|error| open.blame(error))?;
        Ok::<_, Error>(Part { file: index, column })
    };
    let mut holding = (0..files.len()).filter(|&index| files[index].0.holds(&stored.field));
    let Some(first) = holding.next() else { return Ok(Holders::Absent) };
    let mut others = holding.peekable();
    if others.peek().is_none() || stored.field.is_single_column() {
        return Ok(Holders::Whole(bind(first, &stored.field)?));
    }
    let mut parts = Vec::new();
    for index in [first].into_iter().chain(others) {
        if let Some(field) =
            nested::keep(&stored.field, &|id| files[index].0.column_of(id).is_some())
        {
            let part = bind(index, &field)?;
            parts.push((field, part));
        }
    }
    Ok(Holders::Split(parts))
}

/// Binds `inputs` to the fragments at these positions, opening their files together.
pub(crate) fn bind(
    snapshot: &Snapshot,
    inputs: &Inputs,
    positions: &[usize],
    to_take: bool,
) -> Result<Vec<Arc<Bound>>> {
    let fragments = &snapshot.manifest.fragments;
    let known = |&at: &usize| cache::known_bound(snapshot, &fragments[at], inputs.id, to_take);
    let known: Vec<_> = positions.iter().map(known).collect();
    let missing = positions.iter().zip(&known).filter(|(_, known)| known.is_none());
    for (&position, _) in missing.clone() {
        fragments[position].files.iter().try_for_each(DataFile::check_readable)?;
    }
    let needed = |file: &FileColumns| inputs.stored.iter().any(|stored| file.holds(&stored.field));
    let missing: Vec<(usize, Vec<_>)> = missing
        .map(|(&position, _)| {
            (
                position,
                fragments[position].files.iter().map(FileColumns::new).filter(needed).collect(),
            )
        })
        .collect();
    if missing.is_empty() {
        return Ok(filled(known, Vec::new()));
    }
    let files = missing
        .iter()
        .flat_map(|(position, files)| files.iter().map(|of| (&fragments[*position], of.file)));
    let mut opened = cache::open_files(snapshot, &files.collect::<Vec<_>>())?.into_iter();
    let mut made = Vec::new();
    for (position, files) in missing {
        let files: Vec<_> = files.into_iter().zip(opened.by_ref()).collect();
        let bound = Arc::new(Bound::new(inputs, position, &files)?);
        cache::keep_bound(snapshot, &fragments[position], bound.clone(), to_take);
        made.push(bound);
    }
    Ok(filled(known, made))
}
