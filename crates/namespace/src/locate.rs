//! From a table's name to the place where it is read or written.

use std::{fmt, thread, time::Duration};

use pennon::{Dataset, ErrorKind, OpenOptions, WriteMode};
use pennon_store::{EXPIRY_OPTION, RENEWAL_OPTION};

use crate::{Client, Code, Error, Properties, Result, names, properties, renewal};

/// How long to wait for a rival's declaration, which can hold a name before it can be described.
const RIVAL_PAUSES_MS: [u64; 3] = [20, 100, 500];

/// Where a table is, and how to reach it. `Debug` shows no option's value.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Location {
    /// The table's path or URI.
    pub uri: String,
    /// Settings and credentials for its store.
    pub storage_options: Properties,
    /// Whether the namespace wants to arbitrate the table's versions itself.
    pub managed_versioning: bool,
}

impl Location {
    /// A location whose versions are kept in the table itself.
    pub fn new(uri: impl Into<String>, storage_options: Properties) -> Self {
        Self { uri: uri.into(), storage_options, managed_versioning: false }
    }

    /// Opens the latest version of the table.
    pub fn open(&self) -> pennon::Result<Dataset> {
        let mut options = OpenOptions::default();
        options.storage_options = self.storage_options.clone();
        Dataset::open_with(&self.uri, &options)
    }

    /// Checks a namespace's answer, and lays its options over the caller's.
    fn accept(self, client: &dyn Client, id: &[String], options: &Properties) -> Result<Self> {
        let name = id.join(".");
        if self.managed_versioning {
            let message = format!(
                "the namespace asks for managed versioning of table {name:?}, which Pennon does \
                 not support: turn managed_versioning off for it, or use pylance"
            );
            return Err(Error::new(Code::Unsupported, message));
        }
        if self.uri.is_empty() {
            let message = format!("the namespace gave no location for table {name:?}");
            return Err(Error::new(Code::Internal, message));
        }
        let mut options = properties::overlaid(options, &self.storage_options);
        options.remove(RENEWAL_OPTION);
        if self.storage_options.contains_key(EXPIRY_OPTION)
            && let Some(namespace) = client.reconnection()
        {
            options.insert(RENEWAL_OPTION.into(), renewal::note(namespace, id, &self.uri));
        }
        Ok(Self::new(self.uri, options))
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location").field("uri", &self.uri).finish_non_exhaustive()
    }
}

/// Finds a table that exists: one describe. The namespace's storage options override `options`.
pub fn locate(client: &dyn Client, id: &[String], options: &Properties) -> Result<Location> {
    names::split(id)?;
    client.describe_table(id)?.accept(client, id, options)
}

/// Finds where to write. A create declares the table, an append describes it, and an overwrite
/// is [`locate_or_declare`]. A create takes over a table that was declared but never written.
pub fn locate_for_write(
    client: &dyn Client,
    id: &[String],
    mode: WriteMode,
    options: &Properties,
) -> Result<Location> {
    match mode {
        WriteMode::Create => create(client, id, options),
        WriteMode::Overwrite => locate_or_declare(client, id, options),
        _ => locate(client, id, options),
    }
}

/// Finds a table, and declares it if it is absent. Racing callers get the same location.
pub fn locate_or_declare(
    client: &dyn Client,
    id: &[String],
    options: &Properties,
) -> Result<Location> {
    match locate(client, id, options) {
        Err(error) if error.code() == Code::TableNotFound => Ok(declare(client, id, options)?.0),
        located => located,
    }
}

fn create(client: &dyn Client, id: &[String], options: &Properties) -> Result<Location> {
    let (location, is_new) = declare(client, id, options)?;
    if is_new {
        return Ok(location);
    }
    match location.open() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(location),
        _ => Err(names::error(Code::TableAlreadyExists, id)),
    }
}

/// Declares a table or, if its name is taken, describes it. Says whether it was declared here.
fn declare(client: &dyn Client, id: &[String], options: &Properties) -> Result<(Location, bool)> {
    names::split(id)?;
    let mut pauses = RIVAL_PAUSES_MS.into_iter();
    loop {
        let refusal = match client.declare_table(id) {
            Ok(location) => return Ok((location.accept(client, id, options)?, true)),
            Err(error) => error,
        };
        if !matches!(refusal.code(), Code::TableAlreadyExists | Code::ConcurrentModification) {
            return Err(refusal);
        }
        match locate(client, id, options) {
            Err(error) if error.code() == Code::TableNotFound => {}
            located => return Ok((located?, false)),
        }
        thread::sleep(Duration::from_millis(pauses.next().ok_or(refusal)?));
    }
}
