//! Finding a table, by location or by name, and choosing its version, rows and columns.

use std::sync::Arc;

use arrow_schema::{Fields, Schema};
use pennon::{At, Dataset, OpenOptions, Projection, Result, Scan, WriteMode};
use pennon_expr::{ColumnPath, Scope};
use pennon_namespace::{Location, Namespace, Properties};

use crate::failure::invalid;

#[derive(clap::Args)]
#[command(next_help_heading = "Storage")]
pub(crate) struct Storage {
    /// Find tables by name (a.b.table) in this folder, s3:// prefix or http(s):// REST service
    #[arg(long, value_name = "URI")]
    pub namespace: Option<String>,
    /// A property of the namespace, such as auth_token=...
    #[arg(long, value_name = "KEY=VALUE", requires = "namespace")]
    namespace_property: Vec<String>,
    /// A setting of the store, such as region=eu-west-1
    #[arg(long, value_name = "KEY=VALUE")]
    storage_option: Vec<String>,
}

/// Parsed here, not by clap, whose message would repeat what may be a secret.
pub(crate) fn pairs(flag: &str, given: &[String]) -> Result<Properties> {
    let pair = |text: &String| text.split_once('=').map(|(key, value)| (key.into(), value.into()));
    given
        .iter()
        .map(pair)
        .collect::<Option<_>>()
        .ok_or_else(|| invalid(format!("{flag} takes KEY=VALUE")))
}

/// The names in `a.b.table`. Backticks keep a name with dots whole.
pub(crate) fn identifier(name: &str) -> Vec<String> {
    let mut quoted = false;
    let parts = name.split(|c| {
        quoted ^= c == '`';
        c == '.' && !quoted
    });
    parts.map(|part| part.replace('`', "")).collect()
}

impl Storage {
    fn options(&self) -> Result<Properties> {
        pairs("--storage-option", &self.storage_option)
    }

    pub fn connect(&self, uri: &str) -> Result<Arc<dyn Namespace>> {
        let is_rest = uri.starts_with("http://") || uri.starts_with("https://");
        let (implementation, key) = if is_rest { ("rest", "uri") } else { ("dir", "root") };
        let mut properties = pairs("--namespace-property", &self.namespace_property)?;
        properties.insert(key.into(), uri.into());
        let storage = self.options()?.into_iter().filter(|_| !is_rest);
        properties.extend(storage.map(|(key, value)| (format!("storage.{key}"), value)));
        Ok(pennon_namespace::connect(implementation, &properties)?)
    }

    /// Where `table` is. With a `mode`, a namespace may declare it.
    pub fn locate(&self, table: &str, mode: Option<WriteMode>) -> Result<Location> {
        let options = self.options()?;
        let Some(uri) = &self.namespace else { return Ok(Location::new(table, options)) };
        let (namespace, id) = (self.connect(uri)?, identifier(table));
        Ok(match mode {
            Some(mode) => pennon_namespace::locate_for_write(&*namespace, &id, mode, &options)?,
            None => pennon_namespace::locate(&*namespace, &id, &options)?,
        })
    }
}

#[derive(clap::Args)]
pub(crate) struct Table {
    /// The table's path or URI, or its name in --namespace
    #[arg(help_heading = None)]
    pub table: String,
    /// Use this branch of the table [default: main]
    #[arg(long, value_name = "NAME", help_heading = None)]
    pub branch: Option<String>,
    #[command(flatten)]
    storage: Storage,
}

impl Table {
    /// The table's URI, and the options that open the version `at`.
    pub fn locate(&self, at: At) -> Result<(String, OpenOptions)> {
        let at = match (self.branch.clone(), at) {
            (None, at) => at,
            (name, At::Latest) => At::Branch { name, version: None },
            (name, At::Version(version)) => At::Branch { name, version: Some(version) },
            _ => return Err(invalid("a tag has its own branch, so give --tag without --branch")),
        };
        let location = self.storage.locate(&self.table, None)?;
        let mut options = OpenOptions::default();
        (options.at, options.storage_options) = (at, location.storage_options);
        Ok((location.uri, options))
    }

    pub fn open(&self, at: At) -> Result<Dataset> {
        let (uri, options) = self.locate(at)?;
        Dataset::open_with(&uri, &options)
    }

    pub fn drop_table(&self) -> Result<()> {
        if let Some(uri) = &self.storage.namespace {
            return Ok(self.storage.connect(uri)?.drop_table(&identifier(&self.table))?);
        }
        let (uri, options) = self.locate(At::Latest)?;
        Dataset::drop_table(&uri, &options)
    }
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub(crate) struct Version {
    /// Use this version of the table [default: the latest]
    #[arg(long, value_name = "NUMBER")]
    version: Option<u64>,
    /// Use the version that has this tag
    #[arg(long, value_name = "NAME")]
    tag: Option<String>,
}

impl Version {
    pub fn at(&self) -> At {
        self.version.map(At::Version).or_else(|| self.tag.clone().map(At::Tag)).unwrap_or_default()
    }
}

/// A version of a table, and some of its rows.
#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Keep only the rows that match this SQL condition
    #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
    pub filter: Option<String>,
    #[command(flatten)]
    version: Version,
    #[command(flatten)]
    pub table: Table,
}

impl Selection {
    pub fn open(&self) -> Result<Dataset> {
        self.table.open(self.version.at())
    }

    pub fn scan(&self, dataset: &Dataset) -> Scan {
        self.filter.iter().fold(dataset.scan(), Scan::filter)
    }
}

#[derive(clap::Args)]
pub(crate) struct Columns {
    /// Only these columns or nested fields, such as id,to.city
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    pub columns: Vec<String>,
}

impl Columns {
    pub fn projection(&self) -> Projection {
        if self.columns.is_empty() { Projection::all() } else { Projection::columns(&self.columns) }
    }
}

#[derive(clap::Args)]
pub(crate) struct ExternalBlobs {
    /// Follow the URIs of external blobs under this folder or URI [default: none]
    #[arg(long, value_name = "PREFIX")]
    external_blobs: Vec<String>,
}

impl ExternalBlobs {
    pub fn allow(&self, dataset: Dataset) -> Result<Dataset> {
        let prefixes = self.external_blobs.iter().filter(|prefix| *prefix != "none");
        dataset.with_external_blob_prefixes(&prefixes.cloned().collect::<Vec<_>>())
    }
}

/// The position of the top-level column that a flag names.
pub(crate) fn column_index(flag: &str, name: &str, fields: &Fields) -> Result<usize> {
    fields.find(name).map(|(index, _)| index).ok_or_else(|| {
        // The library finds a name in another letter case, or else suggests one.
        match ColumnPath::column(name).resolve(&Scope::new(Schema::new(fields.clone()).into())) {
            Ok((_, field)) => invalid(format!("{flag}: {name:?} is spelt {:?}", field.name())),
            Err(error) => invalid(format!("{flag}: {error}")),
        }
    })
}
