//! Building one array from rows of any number of files.

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::DataType;
use arrow_select::concat::concat;

use super::{Column, Rows, categories::without_repeats, column::Leaves, tree::Tree};
use crate::{Error, Field, Result, Source};

/// Builds one array from rows of files of any versions, in the order in which they are read.
pub struct Decoder<'a> {
    output: &'a DataType,
    /// Gone after a failure, which may have left it half written.
    tree: Option<Tree>,
    /// Rows of version 2.0 files, which come as arrays, each after so many rows of `tree`.
    pieces: Vec<(usize, ArrayRef)>,
    name: &'a str,
    budget: usize,
}

fn spent() -> Error {
    Error::invalid("a decoder cannot be used after it has failed")
}

impl<'a> Decoder<'a> {
    /// `field` is the one given to `FileReader::column`. `output` is its Arrow type, with views
    /// in place of strings or binaries where they are wanted. `rows` is the expected total.
    pub fn new(field: &'a Field, output: &'a DataType, rows: usize) -> Result<Self> {
        let tree = Some(Tree::new(field, output, rows)?);
        Ok(Self { output, tree, pieces: Vec::new(), name: &field.name, budget: usize::MAX })
    }

    /// Makes `read` fail with `ErrorKind::Overflow` once the strings of a leaf pass `bytes`. They
    /// are the only values whose size the metadata of a page does not tell.
    pub fn with_budget(mut self, bytes: usize) -> Self {
        self.tree.iter_mut().for_each(|tree| tree.set_budget(bytes));
        Self { budget: bytes, ..self }
    }

    pub fn read(&mut self, column: &Column, source: &dyn Source, rows: &Rows) -> Result<()> {
        let tree = self.tree.as_mut().ok_or_else(spent)?;
        let read = column.with_runs(rows, |runs| match &column.leaves {
            Leaves::Levelled(leaves) => column.read(leaves, source, runs, tree),
            Leaves::V2_0(column) => {
                self.pieces
                    .push((tree.rows(), column.read(source, runs, self.output, self.budget)?));
                Ok(())
            }
        });
        read.inspect_err(|_| self.tree = None)
    }

    pub fn append_nulls(&mut self, rows: usize) -> Result<()> {
        let tree = self.tree.as_mut().ok_or_else(spent)?;
        tree.pad(tree.rows() + rows).inspect_err(|_| self.tree = None)
    }

    /// The validated array, whose dictionaries have each value once. `ErrorKind::Overflow`, here
    /// or from `read`, means that fewer rows must be asked for.
    pub fn finish(self) -> Result<ArrayRef> {
        let array = self.tree.ok_or_else(spent)?.finish(self.output);
        let array = array.and_then(|array| {
            if self.pieces.is_empty() { Ok(array) } else { splice(&array, self.pieces) }
        });
        array.map_err(|error| error.within(format_args!("column {:?}", self.name)))
    }
}

fn splice(array: &ArrayRef, pieces: Vec<(usize, ArrayRef)>) -> Result<ArrayRef> {
    let (mut parts, mut done) = (Vec::new(), 0);
    for (before, piece) in
        pieces.into_iter().chain([(array.len(), new_empty_array(array.data_type()))])
    {
        parts.extend((before > done).then(|| array.slice(done, before - done)));
        parts.extend((!piece.is_empty()).then_some(piece));
        done = before;
    }
    match &parts[..] {
        [] => Ok(array.clone()),
        [only] => Ok(only.clone()),
        _ => without_repeats(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
    }
}
