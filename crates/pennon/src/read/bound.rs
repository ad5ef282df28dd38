//! Finding, for each column that a read needs, the files of a fragment that hold it.

use std::sync::Arc;

use pennon_format::{Column, Field};

use super::{
    cache::filled,
    file::OpenFile,
    inputs::{Inputs, Stored},
    nested,
};
use crate::{
    Dataset, Error, Result,
    manifest::{DataFile, Manifest},
};

/// The part of a column that one file holds.
#[derive(Debug)]
pub(super) struct Part {
    /// An index into [`Bound::files`].
    pub file: usize,
    pub column: Column,
}

/// Where a fragment keeps a column.
#[derive(Debug)]
pub(super) enum Home {
    /// The column was added later, and reads as null.
    Absent,
    Whole(Part),
    /// Struct children were added or replaced on their own.
    Split(Vec<(Field, Part)>),
}

impl Home {
    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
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
pub(super) struct Bound {
    /// The id of the inputs.
    pub inputs: u64,
    /// The fragment's position in the manifest.
    pub fragment: usize,
    pub files: Vec<Arc<OpenFile>>,
    /// One for each stored column of the inputs.
    pub homes: Vec<Home>,
    /// The decoded size of an average row, at least 1.
    pub row_bytes: u64,
}

/// The column of `file` that belongs to a field.
pub(super) fn column_of(file: &DataFile, id: i32) -> Option<u32> {
    // Ids usually count up from 0, less those of structs and lists.
    let guess = usize::try_from(id).ok()?;
    let position = match file.fields.get(guess) {
        Some(&found) if found == id => guess,
        _ => file
            .fields
            .binary_search(&id)
            .ok()
            .or_else(|| file.fields.iter().position(|&f| f == id))?,
    };
    u32::try_from(*file.column_indices.get(position)?).ok()
}

/// Whether `file` holds any of the values of `field`.
fn holds(file: &DataFile, field: &Field) -> bool {
    match field.is_single_column() {
        true => column_of(file, field.id).is_some(),
        false => field.children.iter().any(|child| holds(file, child)),
    }
}

/// Whether every fragment holds all that is below `field`.
pub(super) fn is_everywhere(manifest: &Manifest, field: &Field) -> bool {
    let stored =
        |leaf| manifest.fragments.iter().all(|f| f.files.iter().any(|file| holds(file, leaf)));
    field.children.iter().all(|child| match child.is_single_column() {
        true => stored(child),
        false => is_everywhere(manifest, child),
    })
}

impl Bound {
    fn new(inputs: &Inputs, fragment: usize, files: &[(&DataFile, Arc<OpenFile>)]) -> Result<Self> {
        let homes = inputs.stored.iter().map(|stored| home(stored, files));
        let homes = homes.collect::<Result<Vec<_>>>()?;
        let rows = files.first().map_or(1, |(_, open)| open.reader.rows().max(1));
        let width = |(home, stored): (&Home, &Stored)| match home {
            Home::Absent => null_bytes(&stored.output),
            _ => home
                .parts()
                .fold(0, |sum: u64, part| sum.saturating_add(part.column.decoded_bytes() / rows)),
        };
        let widths = homes.iter().zip(&inputs.stored).map(width);
        let row_bytes = widths.fold(1, u64::saturating_add);
        let files = files.iter().map(|(_, open)| open.clone()).collect();
        Ok(Self { inputs: inputs.id, fragment, files, homes, row_bytes })
    }

    /// The stored size of an average value of a column, in bits and at least 1.
    pub(super) fn value_bits(&self, column: usize) -> u64 {
        let bits = |part: &Part| {
            part.column.stored_bytes().saturating_mul(8)
                / self.files[part.file].reader.rows().max(1)
        };
        self.homes[column].parts().map(bits).fold(0, u64::saturating_add).max(1)
    }

    pub(super) fn is_remote(&self) -> bool {
        self.files.iter().any(|open| open.file.is_remote())
    }

    /// Heap bytes held, roughly.
    pub(super) fn memory(&self) -> usize {
        self.homes.len() * (size_of::<Home>() + 128)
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

fn home(stored: &Stored, files: &[(&DataFile, Arc<OpenFile>)]) -> Result<Home> {
    let bind = |index: usize, field: &Field| {
        let (file, open) = &files[index];
        let column = open.reader.column(field, &|id| column_of(file, id));
        let column = column.map_err(|error| open.blame(error))?;
        Ok::<_, Error>(Part { file: index, column })
    };
    let mut holders = (0..files.len()).filter(|&index| holds(files[index].0, &stored.field));
    let Some(first) = holders.next() else { return Ok(Home::Absent) };
    let mut others = holders.peekable();
    if others.peek().is_none() || stored.field.is_single_column() {
        return Ok(Home::Whole(bind(first, &stored.field)?));
    }
    let mut parts = Vec::new();
    for index in [first].into_iter().chain(others) {
        if let Some(field) =
            nested::keep(&stored.field, &|id| column_of(files[index].0, id).is_some())
        {
            let part = bind(index, &field)?;
            parts.push((field, part));
        }
    }
    Ok(Home::Split(parts))
}

impl Dataset {
    /// Binds `inputs` to the fragments at these positions, opening their files together.
    pub(super) fn bind(
        &self,
        inputs: &Inputs,
        positions: &[usize],
        to_take: bool,
    ) -> Result<Vec<Arc<Bound>>> {
        let fragments = &self.manifest.fragments;
        let known: Vec<_> = {
            let mut cached = self.cached();
            let look_up = |&position: &usize| {
                let entry = cached.entry(fragments[position].id);
                entry.taken_from |= to_take;
                entry.bound(inputs.id)
            };
            positions.iter().map(look_up).collect()
        };
        let missing = positions.iter().zip(&known).filter(|(_, known)| known.is_none());
        for (&position, _) in missing.clone() {
            fragments[position].files.iter().try_for_each(DataFile::check_readable)?;
        }
        let needed =
            |file: &&DataFile| inputs.stored.iter().any(|stored| holds(file, &stored.field));
        let missing: Vec<(usize, Vec<_>)> = missing
            .map(|(&position, _)| {
                (position, fragments[position].files.iter().filter(needed).collect())
            })
            .collect();
        if missing.is_empty() {
            return Ok(filled(known, Vec::new()));
        }
        let files = missing
            .iter()
            .flat_map(|(position, files)| files.iter().map(|&file| (&fragments[*position], file)));
        let mut opened = self.open_files(&files.collect::<Vec<_>>())?.into_iter();
        let mut made = Vec::new();
        for (position, files) in missing {
            let files: Vec<_> = files.into_iter().zip(opened.by_ref()).collect();
            let bound = Arc::new(Bound::new(inputs, position, &files)?);
            self.cached().entry(fragments[position].id).add_bound(bound.clone());
            made.push(bound);
        }
        Ok(filled(known, made))
    }
}
