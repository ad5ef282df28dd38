//! Table properties. They are free text, so one that is meant for Lance but misspelt would do nothing.

use std::collections::BTreeMap;

use pennon::{Dataset, FileVersion, Result};

use crate::{declare, invalid};

const OF_TABLES: [&str; 7] = [
    "allow_external_blob_outside_bases",
    "enable_stable_row_ids",
    "favour_size",
    "file_format_version",
    "max_bytes_per_file",
    "max_row_per_file",
    "max_rows_per_file",
];

/// What may follow `lance-encoding:`. Those that Pennon does not obey are kept for pylance.
const SETTINGS: [&str; 16] = [
    "blob",
    "blob-dedicated-size-threshold",
    "blob-inline-size-threshold",
    "blob-pack-file-size-threshold",
    "blob-v2",
    "bss",
    "compression",
    "compression-level",
    "dict-divisor",
    "dict-size-ratio",
    "dict-values-compression",
    "dict-values-compression-level",
    "minichunk-size",
    "packed",
    "rle-threshold",
    "structural-encoding",
];

fn is_near(given: &str, known: &str) -> bool {
    given.len() < 64 && strsim::osa_distance(given, known) <= known.len().div_ceil(7)
}

/// Refuses a misspelt `COLUMN.lance-encoding:KEY`. pylance has more keys than are known here.
pub fn check_setting(name: &str) -> Result<()> {
    let key = declare::split(name).and_then(|(_, key)| key.strip_prefix(declare::SETTING));
    let Some(key) = key.filter(|key| !SETTINGS.contains(key)) else { return Ok(()) };
    let lower = key.to_lowercase().replace('_', "-");
    let meant =
        SETTINGS.into_iter().filter(|known| is_near(&lower, known) || lower.starts_with("blob"));
    match meant.min_by_key(|known| strsim::osa_distance(&lower, known)) {
        Some(meant) => Err(invalid(format!("there is no setting {name:?}; did you mean {meant}?"))),
        None => Ok(()),
    }
}

/// Refuses a property that is not one of Lance's, but is spelt as if it were.
pub fn check(name: &str) -> Result<()> {
    let lower = name.to_lowercase();
    if OF_TABLES.contains(&lower.as_str()) || declare::split(name).is_some() {
        return check_setting(name);
    }
    let tails = || lower.match_indices('.').map(|(at, _)| &lower[at + 1..]).chain([&*lower]);
    let resembles = |known: &str| tails().any(|tail| is_near(tail, known));
    let hint = match OF_TABLES.into_iter().find(|known| resembles(known)) {
        Some(known) => format!("did you mean {known}?"),
        None if lower == "data_storage_version" => "did you mean file_format_version?".into(),
        None if declare::keys().any(resembles)
            || tails()
                .any(|it| ["lance.", "lance-", "arrow."].iter().any(|p| it.starts_with(p))) =>
        {
            let keys: String = declare::keys().map(|key| format!("COLUMN.{key}, ")).collect();
            format!("a column takes {keys}and COLUMN.lance-encoding:KEY")
        }
        None => return Ok(()),
    };
    Err(invalid(format!("there is no Lance table property {name:?}; {hint}")))
}

/// Those with which `CREATE TABLE` makes the table again. So none declares a column that is not there.
pub fn of(dataset: &Dataset) -> BTreeMap<String, String> {
    let schema = dataset.schema();
    let own = schema.metadata().iter().filter(|(key, _)| declare::split(key).is_none());
    let mut all = own.map(|(key, value)| (key.clone(), value.clone())).collect();
    declare::declarations_of(schema.fields(), "", &mut all);
    if let Some(version) = dataset.file_version().ok().filter(|it| *it != FileVersion::default()) {
        all.insert("file_format_version".into(), version.to_string());
    }
    if dataset.has_stable_row_ids() {
        all.insert("enable_stable_row_ids".into(), "true".into());
    }
    all
}
