//! The `ls` command.

use pennon::Result;
use serde_json::json;

use crate::{
    output::Output,
    table::{Storage, identifier},
};

#[derive(clap::Args)]
pub(crate) struct List {
    /// A folder or URI [default: .]; with --namespace, a namespace inside it, such as a.b
    place: Option<String>,
    #[command(flatten)]
    storage: Storage,
}

impl List {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let place = self.place.as_deref();
        let (uri, id) = match &self.storage.namespace {
            Some(uri) => (uri.as_str(), place.map(identifier).unwrap_or_default()),
            None => (place.unwrap_or("."), Vec::new()),
        };
        if !uri.contains("://") {
            std::fs::read_dir(uri).map_err(|error| pennon::Error::from(error).within(uri))?;
        }
        let namespace = self.storage.connect(uri)?;
        for name in namespace.list_tables(&id)? {
            out.result(json!({"name": name, "kind": "table"}), &name)?;
        }
        for name in namespace.list_namespaces(&id)? {
            out.result(
                json!({"name": name, "kind": "namespace"}),
                format_args!("{name} (namespace)"),
            )?;
        }
        Ok(())
    }
}
