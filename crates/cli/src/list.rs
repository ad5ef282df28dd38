//! The `ls` command.

use pennon::Result;
use pennon_store::Store;
use serde_json::json;

use crate::{
    output::Output,
    table::{Storage, identifier},
};

#[derive(clap::Args)]
pub(crate) struct List {
    /// A folder or URI [default: .]; with --namespace, a namespace inside it, such as a.b
    location: Option<String>,
    #[command(flatten)]
    storage: Storage,
}

impl List {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let location = self.location.as_deref();
        let (uri, id) = match &self.storage.namespace {
            Some(uri) => (uri.as_str(), location.map(identifier).unwrap_or_default()),
            None => (location.unwrap_or("."), Vec::new()),
        };
        // To a namespace a missing folder is an empty one. A REST service is no store.
        if let Ok(store) = Store::open(uri, &Default::default())
            && let Some(folder) = store.local_path()
        {
            std::fs::read_dir(folder).map_err(|error| pennon::Error::from(error).within(uri))?;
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
