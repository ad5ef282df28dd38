//! Turning the descriptors that a read returns into bytes or references.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{Array, ArrayRef, LargeBinaryArray, RecordBatch, cast::AsArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field as ArrowField, FieldRef, Schema, SchemaRef};
use pennon_expr::{BoundExpr, ColumnPath, Scope, SqlOrExpr};
use pennon_format::{Field, schema::EXTENSION_NAME};

use super::{
    BlobBuilder, BlobFile,
    descriptor::{Descriptor, Kind},
    loan::TableLoan,
    locate::Locator,
    nested::{Owners, replace_blobs, visit_blobs},
    values::value_field,
};
use crate::{
    Result,
    read::{self, BlobHandling, Projection, Selection, assemble, with_views},
    rows::{ROW_ADDRESS, address},
    snapshot::Snapshot,
};

/// How to get a projection's batches from those of `descriptors`.
#[derive(Debug)]
pub(crate) struct Conversion {
    /// The same columns with descriptors, and with the rows' addresses.
    pub descriptors: Projection,
    pub schema: SchemaRef,
    snapshot: Snapshot,
    handling: BlobHandling,
    /// For each column of the result, its field if that has blobs.
    fields: Vec<Option<Field>>,
}

impl Conversion {
    /// `None` if the descriptors are what `projection` asks for.
    pub(crate) fn new(snapshot: &Snapshot, projection: &Projection) -> Result<Option<Self>> {
        let handling = projection.blobs;
        if handling == BlobHandling::Descriptors
            || !snapshot.manifest.schema.walk().any(Field::is_blob)
        {
            return Ok(None);
        }
        let plain = Projection {
            blobs: BlobHandling::Descriptors,
            output_schema: None,
            ..projection.clone()
        };
        let natural = read::outputs(snapshot, &plain)?.schema.clone();
        let expressions = match &projection.selection {
            Selection::Expressions(named) => {
                named.iter().map(|(name, expr)| (&**name, expr)).collect()
            }
            _ => HashMap::new(),
        };
        let (names, scope) = (
            natural.fields().iter().map(|field| field.name()),
            read::scope_of(snapshot, projection)?,
        );
        let fields = names.map(|name| source_of(snapshot, &scope, &expressions, name));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        if fields.iter().all(Option::is_none) {
            return Ok(None);
        }
        let (descriptors, snapshot) = (plain.with_row_address(), snapshot.clone());
        let mut conversion =
            Self { descriptors, schema: natural.clone(), snapshot, handling, fields };
        let empty = RecordBatch::new_empty(natural.clone());
        let (mut columns, _) = conversion.columns(&empty, &[], &mut conversion.finder())?;
        if let Some(requested) = &projection.output_schema {
            columns = with_views(&columns, requested)?;
        }
        conversion.schema =
            Arc::new(Schema::new_with_metadata(columns, natural.metadata().clone()));
        Ok(Some(conversion))
    }

    fn finder(&self) -> Finder {
        Finder { locator: Locator::new(&self.snapshot), externals: HashMap::new() }
    }

    /// The result for a whole batch of `descriptors`.
    pub(crate) fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.convert(batch, &mut self.finder())
    }

    /// The result for `batches` of `descriptors`, cut up so that a batch has at most
    /// `most_bytes` of blobs, or a single row. Each is read when it is asked for.
    pub(crate) fn stream(
        self,
        mut batches: impl Iterator<Item = Result<RecordBatch>>,
        most_bytes: u64,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut rest = RecordBatch::new_empty(self.schema.clone());
        let (mut finder, mut sizes) = (self.finder(), Vec::new().into_iter());
        let mut next = move || {
            while rest.num_rows() == 0 {
                let Some(batch) = batches.next() else { return Ok(None) };
                (rest, finder) = (batch?, self.finder());
                sizes = self.row_sizes(&rest, &mut finder)?.into_iter();
            }
            let (mut total, mut rows) = (sizes.next().unwrap_or(0), 1);
            while let Some(size) =
                sizes.as_slice().first().filter(|&&size| total.saturating_add(size) <= most_bytes)
            {
                (total, rows) = (total + size, rows + 1);
                sizes.next();
            }
            let part = rest.slice(0, rows);
            rest = rest.slice(rows, rest.num_rows() - rows);
            self.convert(&part, &mut finder).map(Some)
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn row_sizes(&self, batch: &RecordBatch, finder: &mut Finder) -> Result<Vec<u64>> {
        let (mut sizes, addresses) = (vec![0u64; batch.num_rows()], address::column(batch));
        let (mut rows, mut files) = (Vec::new(), Vec::new());
        let columns = self
            .fields
            .iter()
            .zip(batch.columns())
            .filter(|_| self.handling == BlobHandling::Bytes);
        for (field, array) in columns.filter_map(|(field, array)| Some((field.as_ref()?, array))) {
            visit_blobs(field, array, |field, blobs, slot, row| {
                if is_whole(field, blobs)
                    && let Some(blob) = Descriptor::at(blobs, slot)?
                {
                    files.push(finder.find(addresses[row], field, blob)?);
                    rows.push(row);
                }
                Ok(())
            })?;
        }
        for (row, size) in rows.into_iter().zip(BlobFile::sizes(&files.iter().collect::<Vec<_>>())?)
        {
            sizes[row] = sizes[row].saturating_add(size);
        }
        Ok(sizes)
    }

    fn convert(&self, batch: &RecordBatch, finder: &mut Finder) -> Result<RecordBatch> {
        let (_, arrays) = self.columns(batch, address::column(batch), finder)?;
        let typed = self
            .schema
            .fields()
            .iter()
            .zip(arrays)
            .map(|(field, array)| assemble(field.data_type(), &[array]));
        Ok(RecordBatch::try_new(self.schema.clone(), typed.collect::<Result<_>>()?)?)
    }

    fn columns(
        &self,
        batch: &RecordBatch,
        addresses: &[u64],
        finder: &mut Finder,
    ) -> Result<(Vec<FieldRef>, Vec<ArrayRef>)> {
        let mut replace = |field: &Field, blobs: &ArrayRef, owners: &Owners| {
            let at = |(slot, row): (usize, &Option<usize>)| match row {
                Some(row) => Ok(Descriptor::at(blobs, slot)?.map(|blob| (addresses[*row], blob))),
                None => Ok(None),
            };
            let all = || owners.iter().enumerate().map(at).collect::<Result<Vec<_>>>();
            match self.handling {
                _ if !is_whole(field, blobs) => {
                    Ok((ArrowField::new("", blobs.data_type().clone(), true), blobs.clone()))
                }
                BlobHandling::Bytes => {
                    Ok((bytes_field(field)?, finder.bytes(field, all()?, blobs)?))
                }
                _ => Ok((value_field(field)?, self.references(field, all()?, blobs))),
            }
        };
        let columns = self.fields.iter().zip(batch.schema_ref().fields()).zip(batch.columns());
        let convert =
            |((field, arrow), array): ((&Option<Field>, &FieldRef), &ArrayRef)| match field {
                Some(field) => replace_blobs(field, arrow, array, &mut replace),
                None => Ok((arrow.clone(), array.clone())),
            };
        columns.map(convert).collect()
    }

    fn references(
        &self,
        field: &Field,
        all: Vec<Option<(u64, Descriptor)>>,
        blobs: &ArrayRef,
    ) -> ArrayRef {
        let (loan, mut values) = (TableLoan::of(&self.snapshot), BlobBuilder::default());
        for (slot, blob) in all.into_iter().enumerate() {
            match blob {
                Some((address, blob)) => {
                    values.push_uri(&loan.uri(address::fragment(address), field.id, &blob), None)
                }
                None if blobs.is_null(slot) => values.push_null(),
                None => values.push_bytes(b""),
            }
        }
        values.finish()
    }
}

/// Finds each external file once, though it is first measured and then read.
struct Finder {
    locator: Locator,
    externals: HashMap<Descriptor, BlobFile>,
}

impl Finder {
    fn find(&mut self, address: u64, field: &Field, blob: Descriptor) -> Result<BlobFile> {
        let file = self.locator.locate(address::fragment(address), field.id, &blob)?;
        Ok(match blob.kind {
            Kind::External => self.externals.entry(blob).or_insert(file).clone(),
            _ => file,
        })
    }

    fn bytes(
        &mut self,
        field: &Field,
        all: Vec<Option<(u64, Descriptor)>>,
        blobs: &ArrayRef,
    ) -> Result<ArrayRef> {
        let files = all
            .into_iter()
            .map(|blob| blob.map(|(address, blob)| self.find(address, field, blob)).transpose());
        let files = files.collect::<Result<Vec<_>>>()?;
        let present: Vec<_> = files.iter().flatten().collect();
        let read = BlobFile::sizes(&present)
            .and_then(|sizes| Ok((BlobFile::read_joined(&present, &sizes)?, sizes.into_iter())));
        let (bytes, mut sizes) =
            read.map_err(|error| error.within(format!("blob column {:?}", field.name)))?;
        let lengths =
            files.iter().map(|file| file.as_ref().and_then(|_| sizes.next()).unwrap_or(0) as usize);
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(LargeBinaryArray::try_new(offsets, bytes.into(), blobs.nulls().cloned())?))
    }
}

/// Whether a projection has kept every part of these descriptors.
fn is_whole(field: &Field, blobs: &ArrayRef) -> bool {
    let names: &[&str] = match field.is_blob_v1() {
        true => &["position", "size"],
        false => &["kind", "position", "size", "blob_id", "blob_uri"],
    };
    blobs.as_struct_opt().is_some_and(|blobs| blobs.column_names() == names)
}

fn bytes_field(field: &Field) -> Result<ArrowField> {
    let mut field = field.clone();
    for key in [EXTENSION_NAME, "ARROW:extension:metadata", "lance-encoding:blob-v2"] {
        field.metadata.remove(key);
    }
    Ok(field.to_arrow()?.with_data_type(DataType::LargeBinary))
}

/// The field that the output column `name` is, if it has blobs.
fn source_of(
    snapshot: &Snapshot,
    scope: &Scope,
    expressions: &HashMap<&str, &SqlOrExpr>,
    name: &str,
) -> Result<Option<Field>> {
    let path = match expressions.get(name) {
        Some(_) if name == ROW_ADDRESS => {
            return Err(crate::Error::invalid(
                "an expression cannot be named _rowaddr when blobs are read",
            ));
        }
        Some(&expr) => BoundExpr::value(expr.clone(), scope)?.as_column().cloned(),
        None => Some(ColumnPath::find(name, scope)?.0),
    };
    let found = path.and_then(|path| read::field_at(snapshot, scope, &path));
    Ok(found
        .filter(|(field, is_whole)| *is_whole && field.has_blobs())
        .map(|found| found.0.clone()))
}
