//! Building Lance's `ZONEMAP` index, whose layout [`crate::read::zone_map`] describes.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, RecordBatch, UInt32Array, UInt64Array, cast::AsArray, types::Float64Type,
};
use arrow_schema::{DataType, SortOptions};
use arrow_select::{concat::concat_batches, take::take};
use pennon_expr::{ColumnPath, Scope};
use pennon_format::Schema;

use super::{FileSettings, Uncommitted, data_file::Encoding};
use crate::{
    Dataset, Error, ErrorKind, Projection, Result,
    commit::Operation,
    manifest::{Fragment, INDICES, Index, IndexDetails, IndexFile, IndexId},
    read::zone_map::{FILE, VERSION},
};

const ROWS_PER_ZONE: usize = 8192;

impl Dataset {
    /// Indexes a column or a nested field, in a new version. The only `kind` is `ZONEMAP`. The
    /// default `name` is the column's followed by `_idx`.
    ///
    /// Files that Pennon wrote are pruned without it. It serves other writers' files, and pylance.
    pub fn create_scalar_index(
        &self,
        column: &str,
        kind: &str,
        name: Option<&str>,
        replace: bool,
    ) -> Result<Self> {
        if !kind.eq_ignore_ascii_case("ZONEMAP") {
            return Err(Error::unsupported(format!(
                "a {kind} index cannot be built: the only kind is ZONEMAP"
            )));
        }
        self.manifest.check_writable()?;
        let path = ColumnPath::find(column, &Scope::new(self.schema()))?.0.to_string();
        let field = self.indexable_field(&path)?;
        let name = name.map_or_else(|| format!("{path}_idx"), str::to_owned);
        if let Some(old) = self.manifest.indices.iter().find(|index| index.name == name)
            && (!replace || old.fields != [field.id])
        {
            let advice = if replace { "it is of another column" } else { "replace it" };
            let message = format!(
                "there is an index named {name:?} already; {advice}, or choose another name"
            );
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        let uuid = uuid::Uuid::new_v4();
        let (folder, mut written) = (format!("{INDICES}/{uuid}"), Uncommitted::default());
        written.add(&self.root.store, format!("{folder}/{FILE}"));
        let size = self.write_zones(&path, &field.stored_type()?, &format!("{folder}/{FILE}"))?;
        self.root.store.sync_dir(&folder)?;
        let mut index = Index {
            id: Some(IndexId { uuid: uuid.as_bytes().to_vec().into(), ..Default::default() }),
            fields: vec![field.id],
            name,
            dataset_version: self.version(),
            details: Some(IndexDetails { type_url: Index::ZONE_MAP.into(), ..Default::default() }),
            index_version: Some(VERSION),
            created_at: Some(chrono::Utc::now().timestamp_millis() as u64),
            files: vec![IndexFile { path: FILE.into(), size, ..Default::default() }],
            ..Default::default()
        };
        index.set_coverage(&self.manifest.fragments.iter().map(Fragment::short_id).collect());
        self.commit(Operation::CreateIndex { index }, written)
    }

    fn indexable_field(&self, path: &str) -> Result<&pennon_format::Field> {
        let chain = self.manifest.schema.resolve(path)?;
        let field = chain[chain.len() - 1];
        let data_type = field.stored_type()?;
        if data_type.is_nested()
            || matches!(data_type, DataType::Null | DataType::Dictionary(..))
            || chain.iter().any(|field| field.is_json() || field.is_blob() || field.is_packed())
        {
            return Err(Error::unsupported(format!(
                "a zone map needs numbers, times, booleans, text or bytes in a column of their \
                 own, which {path:?} ({}) is not",
                field.logical_type
            )));
        }
        Ok(field)
    }

    /// Writes the index file, and returns its size. Deleted rows count: they only loosen bounds.
    fn write_zones(&self, column: &str, data_type: &DataType, path: &str) -> Result<u64> {
        let layout = zone(&arrow_array::new_empty_array(data_type), 0, 0)?.schema();
        let settings = FileSettings { version: self.file_version()?, ..FileSettings::default() };
        let mut schema = Schema::from_arrow(&layout, settings.version)?;
        schema.metadata.insert("rows_per_zone".into(), ROWS_PER_ZONE.to_string().into());
        let mut file = Encoding::new(&self.root.store, path, &schema, &settings)?;
        let scan = self
            .scan()
            .project(Projection::columns([column]))
            .with_deleted_rows()
            .batch_size(ROWS_PER_ZONE);
        for fragment in &self.manifest.fragments {
            let (mut zones, mut start) = (Vec::new(), 0);
            for batch in scan.clone().fragments([fragment.short_id()]).batches()? {
                let values = batch?.remove_column(0);
                zones.push(zone(&values, fragment.id, start)?);
                start += values.len() as u64;
            }
            file.push(&concat_batches(&layout, &zones)?)?;
        }
        Ok(file.close()?.finish()?)
    }
}

/// The row of the index for `values`, which begin at the offset `start` of a fragment. They
/// are at most `ROWS_PER_ZONE`, so every count fits 32 bits.
fn zone(values: &ArrayRef, fragment: u64, start: u64) -> Result<RecordBatch> {
    let floats = values
        .data_type()
        .is_floating()
        .then(|| arrow_cast::cast(values, &DataType::Float64))
        .transpose()?;
    let floats = floats.as_ref().map(|floats| floats.as_primitive::<Float64Type>());
    let is_nan = |row: &usize| floats.is_some_and(|floats| floats.value(*row).is_nan());
    let (nans, ordered): (Vec<_>, Vec<_>) =
        (0..values.len()).filter(|&row| values.is_valid(row)).partition(is_nan);
    let negative_nans = nans
        .iter()
        .filter(|&&row| floats.is_some_and(|floats| floats.value(row).is_sign_negative()));
    let compare = arrow_ord::ord::make_comparator(values, values, SortOptions::default())?;
    let value = |row: Option<&usize>| match row {
        Some(&row) => take(values, &UInt32Array::from(vec![row as u32]), None),
        None => Ok(arrow_array::new_null_array(values.data_type(), 1)),
    };
    let count = |count: usize| Arc::new(UInt32Array::from(vec![count as u32])) as ArrayRef;
    let number = |number: u64| Arc::new(UInt64Array::from(vec![number])) as ArrayRef;
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("min", value(ordered.iter().min_by(|&&a, &&b| compare(a, b)))?, true),
        ("max", value(ordered.iter().max_by(|&&a, &&b| compare(a, b)))?, true),
        ("null_count", count(values.null_count()), false),
        ("nan_count", count(nans.len()), false),
        ("negative_nan_count", count(negative_nans.count()), false),
        ("fragment_id", number(fragment), false),
        ("zone_start", number(start), false),
        ("zone_length", number(values.len() as u64), false),
    ])?)
}
