//! A client of the Lance REST namespace protocol: which request each call makes.

mod transport;

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use transport::{Request, Transport};

use crate::{
    Client, Code, Describe, Error, Location, Namespace, Properties, Reconnection, Result,
    TableDetails,
    error::found,
    names,
    properties::{Settings, overlaid},
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// A listing longer than either of these is taken to be endless.
const MAX_PAGES: usize = 10_000;
const MAX_LISTING_BYTES: usize = 256 << 20;

pub struct Rest {
    transport: Transport,
    delimiter: String,
    storage_options: Properties,
    reconnection: Reconnection,
}

#[derive(Deserialize)]
struct Table {
    location: Option<String>,
    storage_options: Option<Properties>,
    managed_versioning: Option<bool>,
}

#[derive(Deserialize)]
struct DetailedTable {
    #[serde(flatten)]
    table: Table,
    #[serde(flatten)]
    details: TableDetails,
}

#[derive(Deserialize)]
struct Page {
    #[serde(alias = "tables", alias = "namespaces")]
    names: Vec<String>,
    page_token: Option<String>,
}

#[derive(Deserialize)]
struct Description {
    properties: Option<Properties>,
}

impl Rest {
    pub fn new(mut settings: Settings, reconnection: Reconnection) -> Result<Self> {
        let transport = Transport::new(&mut settings)?;
        let delimiter = settings.text("delimiter").unwrap_or_else(|| "$".into());
        let storage_options = settings.prefixed("storage.");
        settings.finish()?;
        Ok(Self { transport, delimiter, storage_options, reconnection })
    }

    /// A GET of `action` on the `kind` of object called `id`.
    fn request(&self, kind: &str, id: &[String], action: &str) -> Result<Request> {
        if kind == "table" {
            names::split(id)?;
        }
        names::check(id)?;
        // The server splits the identifier again, so the delimiter must be one that no name holds.
        let keeps = |d: &&str| !d.is_empty() && (id.is_empty() || id.join(d).split(d).eq(id));
        let delimiter =
            [&self.delimiter, "$", "|", "~", "^"].into_iter().find(keeps).ok_or_else(|| {
                Error::invalid(format!("set a \"delimiter\" that no name in {id:?} holds"))
            })?;
        let joined = if id.is_empty() { delimiter.into() } else { id.join(delimiter) };
        let path =
            format!("/v1/{kind}/{}/{action}?delimiter={}", escape(&joined), escape(delimiter));
        let about = format!("{action} of {kind} {:?}", id.join("."));
        Ok(Request { path, about, body: None, repeatable: true, on_table: kind == "table" })
    }

    fn post(&self, kind: &str, id: &[String], action: &str) -> Result<Request> {
        let repeatable = matches!(action, "describe" | "exists");
        Ok(Request {
            body: Some(json!({ "id": id })),
            repeatable,
            ..self.request(kind, id, action)?
        })
    }

    fn reply<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        // The parser's own message may quote the reply, which can hold credentials.
        serde_json::from_slice(&self.transport.send(request)?).map_err(|error| {
            let problem = format!("the reply breaks the protocol at column {}", error.column());
            self.transport.error(Code::Internal, request, &problem)
        })
    }

    fn table(&self, id: &[String], action: &str) -> Result<Location> {
        let body = Some(json!({ "id": id, "vend_credentials": true }));
        Ok(self.location(self.reply(&Request { body, ..self.post("table", id, action)? })?))
    }

    fn location(&self, table: Table) -> Location {
        let options = overlaid(&self.storage_options, &table.storage_options.unwrap_or_default());
        Location {
            managed_versioning: table.managed_versioning == Some(true),
            // `Location::accept` refuses an empty one.
            ..Location::new(table.location.unwrap_or_default(), options)
        }
    }

    fn list(&self, id: &[String], action: &str) -> Result<Vec<String>> {
        let mut request = self.request("namespace", id, action)?;
        let first = request.path.clone();
        let (mut names, mut tokens, mut bytes) = (BTreeSet::new(), HashSet::new(), 0);
        while tokens.len() < MAX_PAGES {
            let page: Page = self.reply(&request)?;
            let texts = page.names.iter().chain(&page.page_token);
            bytes += texts.map(|text| text.len() + size_of::<String>()).sum::<usize>();
            if bytes > MAX_LISTING_BYTES {
                break;
            }
            names.extend(page.names);
            let Some(token) = page.page_token.filter(|token| !token.is_empty()) else {
                return Ok(names.into_iter().collect());
            };
            request.path = format!("{first}&page_token={}", escape(&token));
            if !tokens.insert(token) {
                break;
            }
        }
        let most = MAX_LISTING_BYTES >> 20;
        let problem =
            format!("the server's pages never end within {most} MiB and {MAX_PAGES} pages");
        Err(self.transport.error(Code::Internal, &request, &problem))
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl Client for Rest {
    fn describe_table(&self, id: &[String]) -> Result<Location> {
        self.table(id, "describe")
    }

    fn declare_table(&self, id: &[String]) -> Result<Location> {
        self.table(id, "declare")
    }

    fn reconnection(&self) -> Option<Reconnection> {
        Some(self.reconnection.clone())
    }
}

impl Namespace for Rest {
    fn list_tables(&self, id: &[String]) -> Result<Vec<String>> {
        self.list(id, "table/list")
    }

    fn table_exists(&self, id: &[String]) -> Result<bool> {
        found(self.transport.send(&self.post("table", id, "exists")?))
    }

    fn table_details(&self, id: &[String], wanted: &Describe) -> Result<(Location, TableDetails)> {
        let Describe { details, check_declared, version, tag, vend_credentials } = wanted;
        let (mut request, mut body) = (self.post("table", id, "describe")?, json!({ "id": id }));
        request.path += &format!(
            "&with_table_uri=true&load_detailed_metadata={details}&check_declared={check_declared}"
        );
        version.iter().for_each(|version| body["version"] = json!(version));
        tag.iter().for_each(|tag| body["tag"] = json!(tag));
        vend_credentials.iter().for_each(|vend| body["vend_credentials"] = json!(vend));
        let reply: DetailedTable = self.reply(&Request { body: Some(body), ..request })?;
        Ok((self.location(reply.table), reply.details))
    }

    fn drop_table(&self, id: &[String]) -> Result<()> {
        self.transport.send(&self.post("table", id, "drop")?).map(drop)
    }

    fn rename_table(&self, id: &[String], new_id: &[String]) -> Result<()> {
        let (name, parent) = names::split(new_id)?;
        let body = Some(json!({ "id": id, "new_table_name": name, "new_namespace_id": parent }));
        self.transport.send(&Request { body, ..self.post("table", id, "rename")? }).map(drop)
    }

    fn create_namespace(&self, id: &[String], properties: &Properties) -> Result<()> {
        let body = Some(json!({ "id": id, "properties": properties }));
        self.transport.send(&Request { body, ..self.post("namespace", id, "create")? }).map(drop)
    }

    fn describe_namespace(&self, id: &[String]) -> Result<Properties> {
        let description: Description = self.reply(&self.post("namespace", id, "describe")?)?;
        Ok(description.properties.unwrap_or_default())
    }

    fn list_namespaces(&self, id: &[String]) -> Result<Vec<String>> {
        self.list(id, "list")
    }

    fn drop_namespace(&self, id: &[String]) -> Result<()> {
        self.transport.send(&self.post("namespace", id, "drop")?).map(drop)
    }
}

impl fmt::Debug for Rest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RestNamespace(uri={:?})", self.transport.uri())
    }
}
