//! The calls that a Spark catalog makes on a namespace.

use std::sync::{Arc, Mutex, PoisonError};

use pennon::{Result, WriteMode};
use pennon_namespace::{Namespace, Properties, locate, locate_for_write};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{invalid, table::Location};

#[derive(Deserialize)]
pub struct Request {
    kind: String,
    connection: Properties,
    id: Vec<String>,
    #[serde(default)]
    properties: Properties,
}

type Connected = (String, Properties, Arc<dyn Namespace>);

/// Keeps the last client, and with it a server's open connections.
fn connect(kind: &str, properties: &Properties) -> Result<Arc<dyn Namespace>> {
    static LAST: Mutex<Option<Connected>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, _, client)) = last.as_ref().filter(|(k, p, _)| k == kind && p == properties) {
        return Ok(client.clone());
    }
    let client = pennon_namespace::connect(kind, properties)?;
    *last = Some((kind.into(), properties.clone(), client.clone()));
    Ok(client)
}

pub fn run(operation: &str, request: Request) -> Result<Value> {
    let namespace = connect(&request.kind, &request.connection)?;
    let (id, none) = (&request.id, &Properties::new());
    let located = |found: pennon_namespace::Location| {
        json!(Location {
            uri: found.uri,
            storage: found.storage_options,
            external_prefixes: Vec::new()
        })
    };
    Ok(match operation {
        "locate_table" => located(locate(&*namespace, id, none)?),
        "declare_table" => located(locate_for_write(&*namespace, id, WriteMode::Create, none)?),
        "list_tables" => json!(namespace.list_tables(id)?),
        "drop_table" => json!(namespace.drop_table(id)?),
        "list_namespaces" => json!(namespace.list_namespaces(id)?),
        "namespace_exists" => json!(namespace.namespace_exists(id)?),
        "describe_namespace" => json!(namespace.describe_namespace(id)?),
        "create_namespace" => json!(namespace.create_namespace(id, &request.properties)?),
        "drop_namespace" => json!(namespace.drop_namespace(id)?),
        _ => return Err(invalid(format!("there is no operation {operation}"))),
    })
}
