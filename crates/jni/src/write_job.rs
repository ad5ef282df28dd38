//! A write as the driver and every task understand it alike: its schema, its options, its commit.

use std::{collections::BTreeMap, str::FromStr, sync::Arc};

use arrow_array::{cast::AsArray, new_empty_array};
use arrow_schema::{DataType, Schema, SchemaRef};
use pennon::{Dataset, ExternalBlobs, FileVersion, NewFragment, Result, WriteMode, WriteOptions};
use serde::{Deserialize, Serialize};

use crate::{
    declare::{self, Declarations},
    from_spark, invalid, properties,
    references::BlobSources,
    spark_types,
    table::{Location, SESSION, Snapshot},
};

pub type Settings = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Mode {
    Create,
    Append,
    Overwrite,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteTarget {
    pub location: Location,
    mode: Mode,
    base: Option<Snapshot>,
    schema: Option<String>,
    properties: Settings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteJob {
    pub target: WriteTarget,
    pub input: String,
    options: Settings,
    pub sources: Vec<Snapshot>,
}

/// Applies a setting, and says whether it is one of a write's.
pub fn configure(options: &mut WriteOptions, key: &str, value: &str) -> Result<bool> {
    fn parse<T: FromStr>(key: &str, value: &str) -> Result<T> {
        value.to_lowercase().parse().map_err(|_| invalid(format!("{key} cannot be {value:?}")))
    }
    match key.to_lowercase().as_str() {
        "file_format_version" => options.file_version = Some(value.parse::<FileVersion>()?),
        "enable_stable_row_ids" => options.stable_row_ids = parse(key, value)?,
        "max_rows_per_file" | "max_row_per_file" => options.max_rows_per_file = parse(key, value)?,
        "max_bytes_per_file" => options.max_bytes_per_file = parse(key, value)?,
        "favour_size" => options.favour_size = parse(key, value)?,
        "allow_external_blob_outside_bases" => {
            options.external_blobs = if parse(key, value)? {
                ExternalBlobs::Anywhere
            } else {
                ExternalBlobs::WithinBases
            };
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// Whether an option is taken up elsewhere, or is one of lance-spark's tuning hints.
fn is_known(option: &str) -> bool {
    const OTHERS: [&str; 5] =
        ["path", "batch_size", "max_rows_per_group", "use_queued_write_buffer", "queue_depth"];
    let lower = option.to_lowercase();
    OTHERS.contains(&lower.as_str())
        || lower.starts_with("storage.")
        || declare::split(option).is_some()
}

/// The schema of a new table. Properties that say nothing of columns or files are its metadata.
fn new_schema(
    columns: &str,
    properties: &Settings,
    mut declarations: Declarations,
    version: FileVersion,
) -> Result<Schema> {
    properties.keys().try_for_each(|key| properties::check(key))?;
    let fields = declarations.apply(&spark_types::parse(columns)?, "", version)?;
    declarations.finish()?;
    let spent =
        |key: &str| declare::split(key).is_some() || declare::FIXED_AT_CREATION.contains(&key);
    let kept = properties.iter().filter(|(key, _)| !spent(key));
    let metadata: std::collections::HashMap<_, _> =
        kept.map(|(k, v)| (k.clone(), v.clone())).collect();
    Ok(Schema::new_with_metadata(fields, metadata))
}

impl WriteJob {
    /// The schema of the batches to write, and the options to write them with.
    pub fn resolve(&self) -> Result<(SchemaRef, WriteOptions)> {
        let target = &self.target;
        let base = target.base.as_ref().map(Snapshot::open).transpose()?;
        let mut options = self.write_options()?;
        let mut declarations = Declarations::among(target.properties.iter().chain(&self.options));
        let schema = match (&target.schema, &base) {
            (Some(columns), _) => {
                let inherited = base.as_ref().map(Dataset::file_version).transpose()?;
                let version = options.file_version.or(inherited).unwrap_or_default();
                new_schema(columns, &target.properties, declarations, version)?
            }
            (None, Some(base)) => {
                let schema = Schema::clone(&base.schema());
                declarations.confirm(schema.fields(), "")?;
                declarations.finish()?;
                schema
            }
            (None, None) => return Err(invalid("a new table needs columns")),
        };
        // A table's property lets all its writers store URIs, unless the write says otherwise.
        const EXTERNAL: &str = "allow_external_blob_outside_bases";
        if let Some(value) = schema.metadata().get(EXTERNAL)
            && !self.options.keys().any(|key| key.eq_ignore_ascii_case(EXTERNAL))
        {
            configure(&mut options, EXTERNAL, value)?;
        }
        let fields: Vec<_> = schema.fields().iter().map(from_spark::written).collect();
        Ok((Arc::new(Schema::new_with_metadata(fields, schema.metadata)), options))
    }

    /// Refuses wrong options and columns before any task starts.
    pub fn check(&self) -> Result<()> {
        let (schema, _) = self.resolve()?;
        let no_rows = new_empty_array(&DataType::Struct(spark_types::parse(&self.input)?));
        let sources = &mut BlobSources::new(Vec::new());
        from_spark::convert_struct(no_rows.as_struct(), schema.fields(), sources).map(drop)
    }

    pub fn commit(&self, written: &[WrittenFragment]) -> Result<()> {
        let (schema, options) = self.resolve()?;
        let WriteTarget { location, base, .. } = &self.target;
        let (fragments, version) = (new_fragments(written)?, base.as_ref().map(|it| it.version));
        Dataset::commit_fragments(&location.uri, fragments, Some(&schema), version, &options)
            .map(drop)
    }

    pub fn discard(&self, written: &[WrittenFragment]) -> Result<()> {
        let uri = &self.target.location.uri;
        Dataset::discard_fragments(uri, &new_fragments(written)?, &self.write_options()?)
    }

    fn write_options(&self) -> Result<WriteOptions> {
        let mut options = WriteOptions::from(match self.target.mode {
            Mode::Create => WriteMode::Create,
            Mode::Append => WriteMode::Append,
            Mode::Overwrite => WriteMode::Overwrite,
        });
        options.storage_options = self.target.location.storage.clone();
        options.session = Some(SESSION.clone());
        for (key, value) in &self.target.properties {
            configure(&mut options, key, value)?;
        }
        for (key, value) in &self.options {
            if !configure(&mut options, key, value)? && !is_known(key) {
                return Err(invalid(format!("there is no write option {key:?}")));
            }
            properties::check_setting(key)?;
        }
        Ok(options)
    }
}

/// Refuses a table that cannot be made, before its name is declared in a namespace.
pub fn check_schema(schema: &str, properties: &Settings) -> Result<()> {
    let mut options = WriteOptions::default();
    for (key, value) in properties {
        configure(&mut options, key, value)?;
    }
    let version = options.file_version.unwrap_or_default();
    let schema = new_schema(schema, properties, Declarations::among(properties), version)?;
    Ok(pennon_format::Schema::from_arrow(&schema, version).map(drop)?)
}

/// A task's fragment on its way to the driver. Only Rust looks into it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenFragment {
    bytes: Vec<u8>,
}

impl From<&NewFragment> for WrittenFragment {
    fn from(fragment: &NewFragment) -> Self {
        Self { bytes: fragment.to_bytes() }
    }
}

fn new_fragments(written: &[WrittenFragment]) -> Result<Vec<NewFragment>> {
    written.iter().map(|fragment| NewFragment::from_bytes(&fragment.bytes)).collect()
}
