//! Opening a version of a table, describing it to Spark, and deleting from it.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{LazyLock, Mutex, PoisonError},
};

use chrono::DateTime;
use pennon::{At, Dataset, Error, ErrorKind, OpenOptions, Projection, Result, Retries, Session};
use serde::{Deserialize, Serialize};

use crate::{condition::Condition, invalid, properties, spark_types};

/// What this process, a driver or an executor, remembers of tables from one task to the next.
pub static SESSION: LazyLock<Session> = LazyLock::new(|| Session::new(256 << 20));

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Location {
    pub uri: String,
    pub storage: HashMap<String, String>,
    pub external_prefixes: Vec<String>,
}

impl Location {
    pub fn open(&self, at: At) -> Result<Dataset> {
        let mut options = OpenOptions::default();
        options.at = at;
        options.storage_options = self.storage.clone();
        options.session = Some(SESSION.clone());
        Dataset::open_with(&self.uri, &options)?
            .with_external_blob_prefixes(&self.external_prefixes)
    }
}

/// One version of a table. `stamp` tells it from that of a later table at the same place.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    pub location: Location,
    /// Where the table is, spelt one way however the location is.
    pub root: String,
    pub version: u64,
    pub stamp: i64,
}

/// The versions that the driver last described. Planning one query asks about each many times,
/// and an open reads the manifest whatever the session holds.
static PLANNED: Mutex<VecDeque<(Snapshot, Dataset)>> = Mutex::new(VecDeque::new());
const MOST_PLANNED: usize = 8;

pub fn stamp(dataset: &Dataset) -> i64 {
    dataset.timestamp().timestamp_nanos_opt().unwrap_or_default()
}

impl Snapshot {
    pub fn open(&self) -> Result<Dataset> {
        let dataset = self.location.open(At::Version(self.version))?;
        if stamp(&dataset) != self.stamp {
            let uri = &self.location.uri;
            let message =
                format!("the table at {uri} was replaced since it was loaded; load it again");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(dataset)
    }

    /// For planning only, as it may not notice that the table is gone.
    pub fn planned(&self) -> Result<Dataset> {
        let planned = PLANNED.lock().unwrap_or_else(PoisonError::into_inner);
        let found = planned.iter().find(|(key, _)| key == self).map(|(_, dataset)| dataset.clone());
        drop(planned);
        found.map_or_else(|| self.open(), Ok)
    }

    /// Whether a filter fits the stored types. One on a blob's bytes, for example, does not.
    pub fn accepts_filter(&self, filter: &Condition) -> Result<bool> {
        let dataset = self.planned()?;
        let filter = filter.to_expr(dataset.schema().fields())?;
        Ok(dataset.scan().project(Projection::none()).filter(filter).schema().is_ok())
    }

    pub fn delete_where(&self, filter: &Condition) -> Result<()> {
        let dataset = self.open()?;
        dataset.delete(filter.to_expr(dataset.schema().fields())?, Retries::default()).map(drop)
    }

    pub fn of(location: Location, dataset: &Dataset) -> Self {
        Self {
            location,
            root: dataset.uri().into(),
            version: dataset.version(),
            stamp: stamp(dataset),
        }
    }

    fn remembered(location: Location, dataset: &Dataset) -> Self {
        let snapshot = Self::of(location, dataset);
        let mut planned = PLANNED.lock().unwrap_or_else(PoisonError::into_inner);
        planned.retain(|(key, _)| *key != snapshot);
        planned.truncate(MOST_PLANNED - 1);
        planned.push_front((snapshot.clone(), dataset.clone()));
        snapshot
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub enum VersionChoice {
    Latest {},
    Number { version: u64 },
    Tag { name: String },
    Time { micros: i64 },
    Branch { name: String, at: Box<VersionChoice> },
}

impl VersionChoice {
    pub fn among(self, latest: Dataset) -> Result<Dataset> {
        match self {
            Self::Latest {} => Ok(latest),
            Self::Number { version } => latest.checkout(&At::Version(version)),
            Self::Tag { name } => latest.checkout(&At::Tag(name)),
            Self::Time { micros } => {
                let time = DateTime::from_timestamp_micros(micros);
                latest.checkout(&At::Time(time.ok_or_else(|| invalid("the time is out of range"))?))
            }
            Self::Branch { name, at } => {
                at.among(latest.checkout(&At::Branch { name: Some(name), version: None })?)
            }
        }
    }
}

#[derive(Serialize)]
pub struct Description {
    snapshot: Snapshot,
    schema: String,
    inexact: Vec<Vec<String>>,
    rounded: Vec<String>,
    ids: BTreeMap<String, i32>,
    properties: BTreeMap<String, String>,
}

/// `None` if no table is there.
pub fn describe(mut location: Location, at: VersionChoice) -> Result<Option<Description>> {
    let latest = match location.open(At::Latest) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let dataset = at.among(latest.clone())?;
    if dataset.uri() != latest.uri() {
        location.uri = dataset.uri().into(); // Its number is that of another branch.
    }
    let schema = dataset.schema();
    Ok(Some(Description {
        snapshot: Snapshot::remembered(location, &dataset),
        schema: spark_types::show(schema.fields()).to_string(),
        inexact: spark_types::inexact_paths(schema.fields()),
        rounded: spark_types::rounded_columns(schema.fields()),
        ids: dataset.lance_schema().fields.into_iter().map(|it| (it.name, it.id)).collect(),
        properties: properties::of(&dataset),
    }))
}
