//! The columns that Spark wants: what has to be read for them, and its conversion.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{
    ArrayRef, RecordBatch, StructArray,
    cast::AsArray,
    new_null_array,
    types::{Int32Type, UInt64Type},
};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use pennon::{BlobHandling, Dataset, Projection, ROW_ADDRESS, ROW_ID, Result, is_blob_field};
use pennon_format::schema::join_path;

use crate::{
    invalid,
    spark_types::carrier,
    to_spark::{self, Origin},
};

/// lance-spark's name for the id of a row's fragment.
const FRAGMENT_ID: &str = "_fragid";

enum Source {
    Read(FieldRef),
    FragmentId,
    Nulls,
}

/// What has to be read for the wanted columns.
#[derive(Default)]
struct Needs {
    paths: Vec<String>,
    addresses: bool,
    blob_bytes: bool,
}

impl Needs {
    fn add(&mut self, parent: &[&str], stored: &Field, wanted: &DataType) {
        let path = [parent, &[stored.name()]].concat();
        match (wanted, stored.data_type()) {
            (DataType::Struct(fields), _) if is_blob_field(stored) => {
                self.addresses |= carrier(fields).is_some();
            }
            _ if is_blob_field(stored) => self.blob_bytes = true,
            (DataType::Struct(wanted), DataType::Struct(fields)) if !wanted.is_empty() => {
                for field in wanted {
                    if let Some((_, stored)) = fields.find(field.name()) {
                        self.add(&path, stored, field.data_type());
                    }
                }
                return;
            }
            (DataType::List(wanted), DataType::List(item) | DataType::LargeList(item)) => {
                return self.add(&path, item, wanted.data_type());
            }
            (DataType::List(wanted), DataType::FixedSizeList(item, _)) => {
                self.add_whole(item, wanted.data_type());
            }
            (DataType::Map(wanted, _), DataType::Map(entry, _)) => {
                self.add_whole(entry, &DataType::Struct(to_spark::named_as(wanted, entry)));
            }
            _ => {}
        }
        self.paths.push(join_path(&path));
    }

    /// Notes what the blobs need inside a field that is read whole.
    fn add_whole(&mut self, stored: &Field, wanted: &DataType) {
        let paths = self.paths.len();
        self.add(&[], stored, wanted);
        self.paths.truncate(paths);
    }
}

pub struct Columns {
    dataset: Dataset,
    columns: Vec<(Source, FieldRef)>,
    pub projection: Projection,
}

impl Columns {
    /// `supplied` are those that a search adds to its rows.
    pub fn new(dataset: &Dataset, wanted: &Fields, supplied: &Fields) -> Result<Self> {
        Self::found_by(dataset, wanted, |name| {
            let missing = || invalid(format!("the table has no column {name:?}"));
            Ok(Source::Read(supplied.find(name).ok_or_else(missing)?.1.clone()))
        })
    }

    /// Those of another version, in which they had `ids`. This one may call them otherwise, or lack them.
    pub fn across_versions(
        dataset: &Dataset,
        wanted: &Fields,
        ids: &HashMap<String, i32>,
    ) -> Result<Self> {
        let (own, schema, mut renamed) = (dataset.lance_schema(), dataset.schema(), Vec::new());
        for field in wanted {
            let same = own.fields.iter().position(|it| Some(&it.id) == ids.get(field.name()));
            renamed.push(match same.filter(|_| schema.fields().find(field.name()).is_none()) {
                Some(at) => Field::clone(field).with_name(schema.field(at).name()),
                None => Field::clone(field),
            });
        }
        Self::found_by(dataset, &renamed.into(), |_| Ok(Source::Nulls))
    }

    /// `other` says where a column is from that the table lacks.
    fn found_by(
        dataset: &Dataset,
        wanted: &Fields,
        other: impl Fn(&str) -> Result<Source>,
    ) -> Result<Self> {
        let (schema, mut needs, mut row_id) = (dataset.schema(), Needs::default(), false);
        let mut source = |wanted: &Field| match schema.fields().find(wanted.name()) {
            Some((_, stored)) => {
                needs.add(&[], stored, wanted.data_type());
                Ok(Source::Read(stored.clone()))
            }
            None => match wanted.name().as_str() {
                name @ (ROW_ID | ROW_ADDRESS) => {
                    row_id |= name == ROW_ID;
                    needs.addresses |= name == ROW_ADDRESS;
                    Ok(Source::Read(Arc::new(Field::new(name, DataType::UInt64, false))))
                }
                FRAGMENT_ID => {
                    needs.addresses = true;
                    Ok(Source::FragmentId)
                }
                name => other(name),
            },
        };
        let columns = wanted.iter().map(|field| Ok((source(field)?, field.clone())));
        let columns = columns.collect::<Result<_>>()?;
        needs.paths.sort();
        needs.paths.dedup();
        let mut projection = Projection::fields(needs.paths);
        if needs.blob_bytes {
            projection = projection.blobs(BlobHandling::Bytes);
        }
        if row_id {
            projection = projection.with_row_id();
        }
        if needs.addresses {
            projection = projection.with_row_address();
        }
        Ok(Self { dataset: dataset.clone(), columns, projection })
    }

    /// Each wanted column of a batch that was read with the projection.
    pub fn arrays(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let read = |name: &str| Result::Ok(batch.column(batch.schema_ref().index_of(name)?));
        let addresses = batch.column_by_name(ROW_ADDRESS).into_iter();
        let addresses = &addresses.flat_map(|a| a.as_primitive::<UInt64Type>()).collect::<Vec<_>>();
        let convert = |(source, wanted): &(Source, FieldRef)| match source {
            Source::Read(stored) => {
                let origin = Origin { dataset: &self.dataset, path: Vec::new(), addresses };
                to_spark::convert(read(stored.name())?, stored, wanted.data_type(), &origin)
                    .map_err(|error| error.within(format_args!("column {:?}", stored.name())))
            }
            Source::FragmentId => {
                let addresses = read(ROW_ADDRESS)?.as_primitive::<UInt64Type>();
                Ok(Arc::new(addresses.unary::<_, Int32Type>(|at| (at >> 32) as i32)) as ArrayRef)
            }
            Source::Nulls => Ok(new_null_array(wanted.data_type(), batch.num_rows())),
        };
        self.columns.iter().map(convert).collect()
    }

    /// The same as one struct.
    pub fn convert(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        row_struct(self.arrays(batch)?, batch.num_rows())
    }
}

pub fn row_struct(columns: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    Ok(Arc::new(StructArray::try_new_with_length(fields.collect(), columns, None, rows)?))
}
