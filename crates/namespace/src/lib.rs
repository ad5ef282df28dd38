//! Lance namespaces, which turn a table's name into its location.
//!
//! A namespace records that a table exists and where; it is never told of versions. An identifier
//! is a list of names, outermost first, and the root namespace is the empty list.
//!
//! ```no_run
//! use std::collections::HashMap;
//!
//! let properties = HashMap::from([("root".to_string(), "tables".to_string())]);
//! let namespace = pennon_namespace::connect("dir", &properties)?;
//! let found = pennon_namespace::locate(&*namespace, &["trips".into()], &HashMap::new())?;
//! println!("{} rows", found.open()?.count_rows()?);
//! # Ok::<(), pennon::Error>(())
//! ```

mod describe;
mod directory;
mod error;
mod locate;
mod names;
mod properties;
mod renewal;
mod rest;

use std::{collections::HashMap, sync::Arc};

pub use describe::{Describe, TableDetails};
pub use error::{Code, Error, Result};
pub use locate::{Location, locate, locate_for_write, locate_or_declare};
pub use renewal::{Reconnection, enable_renewal};

/// Keys and values, as text.
pub type Properties = HashMap<String, String>;

/// The two calls that reading and writing tables need. Use them through [`locate`] and its kin.
pub trait Client: Send + Sync {
    /// Where a table is. It may be only declared, with no version yet.
    fn describe_table(&self, id: &[String]) -> Result<Location>;

    /// Reserves a new table's name, and says where to write it.
    fn declare_table(&self, id: &[String]) -> Result<Location>;

    /// How to reach this namespace again, to renew credentials that it has vended.
    fn reconnection(&self) -> Option<Reconnection> {
        None
    }
}

/// A whole namespace.
pub trait Namespace: Client + std::fmt::Debug {
    /// The names of the tables directly in the namespace `id`, sorted.
    fn list_tables(&self, id: &[String]) -> Result<Vec<String>>;

    /// Whether the table has been declared.
    fn table_exists(&self, id: &[String]) -> Result<bool>;

    /// Removes a table and deletes its files.
    fn drop_table(&self, id: &[String]) -> Result<()>;

    /// Gives a table another name, which may be in another namespace.
    fn rename_table(&self, id: &[String], _new_id: &[String]) -> Result<()> {
        Err(Error::new(
            Code::Unsupported,
            format!("this namespace cannot rename {:?}", id.join(".")),
        ))
    }

    /// Makes a namespace inside one that exists.
    fn create_namespace(&self, id: &[String], properties: &Properties) -> Result<()>;

    /// The properties that a namespace was made with.
    fn describe_namespace(&self, id: &[String]) -> Result<Properties>;

    /// The names of the namespaces directly in the namespace `id`, sorted.
    fn list_namespaces(&self, id: &[String]) -> Result<Vec<String>>;

    /// Removes an empty namespace.
    fn drop_namespace(&self, id: &[String]) -> Result<()>;

    /// [`describe_table`](Client::describe_table), with more of what is known of the table.
    fn table_details(&self, id: &[String], wanted: &Describe) -> Result<(Location, TableDetails)> {
        let location = self.describe_table(id)?;
        TableDetails::of(&location, wanted).map(|details| (location, details))
    }

    /// Whether there is such a namespace.
    fn namespace_exists(&self, id: &[String]) -> Result<bool> {
        error::found(self.describe_namespace(id))
    }
}

/// Connects to a `"dir"` or a `"rest"` namespace, without any I/O. An unknown property is an error.
///
/// - `dir` takes `root`, `storage.*`, `manifest_enabled` and `dir_listing_enabled`.
/// - `rest` takes `uri`, `auth_token`, `header.*`, `storage.*`, `delimiter`, `timeout` and
///   `connect_timeout` (seconds), `max_retries`, `tls.ssl_ca_cert`, `tls.cert_file` and
///   `tls.key_file`.
pub fn connect(implementation: &str, properties: &Properties) -> Result<Arc<dyn Namespace>> {
    let settings = properties::Settings::new(implementation, properties);
    match implementation {
        "dir" => Ok(Arc::new(directory::Directory::new(settings)?)),
        "rest" => Ok(Arc::new(rest::Rest::new(settings, Reconnection::rest(properties))?)),
        other => Err(Error::invalid(format!(
            "there is no namespace implementation {other:?}: use \"dir\" or \"rest\""
        ))),
    }
}
