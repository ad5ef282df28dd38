//! The namespace behind a Spark catalog.

use std::sync::{Arc, Mutex, PoisonError};

use pennon::{Result, WriteMode};
use pennon_namespace::{Namespace, Properties, locate, locate_for_write};
use serde::Deserialize;

use crate::table::Location;

/// A catalog's settings, as the user gave them.
#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    implementation: String,
    properties: Properties,
}

impl Connection {
    /// Keeps the last client, and with it a server's open connections.
    pub fn client(self) -> Result<Arc<dyn Namespace>> {
        static LAST: Mutex<Option<(Connection, Arc<dyn Namespace>)>> = Mutex::new(None);
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, client)) = last.as_ref().filter(|(connection, _)| *connection == self) {
            return Ok(client.clone());
        }
        let client = pennon_namespace::connect(&self.implementation, &self.properties)?;
        *last = Some((self, client.clone()));
        Ok(client)
    }

    pub fn locate_table(self, id: &[String]) -> Result<Location> {
        Ok(located(locate(&*self.client()?, id, &Properties::new())?))
    }

    pub fn declare_table(self, id: &[String]) -> Result<Location> {
        Ok(located(locate_for_write(&*self.client()?, id, WriteMode::Create, &Properties::new())?))
    }
}

fn located(found: pennon_namespace::Location) -> Location {
    Location { uri: found.uri, storage: found.storage_options, external_prefixes: Vec::new() }
}
