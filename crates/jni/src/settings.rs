//! What the properties of a table and the options of a write say of its columns and its files.

use std::{collections::BTreeMap, str::FromStr};

use arrow_schema::Schema;
use pennon::{ExternalBlobs, FileVersion, Result, WriteOptions};

use crate::{
    declare::{self, Declarations},
    invalid, properties, spark_types,
};

pub type Settings = BTreeMap<String, String>;

pub fn parse<T: FromStr>(key: &str, value: &str) -> Result<T> {
    value.to_lowercase().parse().map_err(|_| invalid(format!("{key} cannot be {value:?}")))
}

/// Applies a setting, and says whether it is one of a write's.
pub fn configure(options: &mut WriteOptions, key: &str, value: &str) -> Result<bool> {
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
pub fn is_known(option: &str) -> bool {
    const OTHERS: [&str; 12] = [
        "path",
        "branch",
        "mergeschema",
        "checkpointlocation",
        "queryname",
        "overwrite-mode",
        "batch_size",
        "max_rows_per_group",
        "use_queued_write_buffer",
        "queue_depth",
        "streamingqueryid",
        "lance.streaming.dedupe.lookback.versions",
    ];
    let lower = option.to_lowercase();
    OTHERS.contains(&lower.as_str())
        || lower.starts_with("storage.")
        || declare::split(option).is_some()
}

/// The schema of a new table. Properties that say nothing of columns or files are its metadata.
pub fn new_schema(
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
