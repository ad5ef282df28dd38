//! All that Spark's driver can ask of a table or a namespace. `Request.java` has a record of the
//! same name and fields for each variant, and says what its reply is.

use pennon::{Error, MetadataChanges, Result};
use pennon_namespace::Properties;
use serde::{Deserialize, Serialize};

use crate::{
    alter::{self, ColumnChange},
    condition::Condition,
    encode,
    namespace::Connection,
    reader::{self, ScanQuery},
    table::{self, Location, Snapshot, VersionChoice},
    write_job::{self, Settings, WriteJob, WrittenFragment},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Request {
    DescribeTable { location: Location, at: VersionChoice },
    AcceptsFilter { snapshot: Snapshot, filter: Condition },
    PlanScan { query: ScanQuery },
    DeleteWhere { snapshot: Snapshot, filter: Condition },
    DeleteRows { snapshot: Snapshot, addresses: Vec<u64> },
    AlterTable { snapshot: Snapshot, columns: Vec<ColumnChange>, properties: MetadataChanges },
    CheckSchema { schema: String, properties: Settings },
    CheckWrite { job: WriteJob },
    CommitWrite { job: WriteJob, fragments: Vec<WrittenFragment> },
    DiscardWrite { job: WriteJob, fragments: Vec<WrittenFragment> },
    LocateTable { connection: Connection, id: Vec<String> },
    DeclareTable { connection: Connection, id: Vec<String> },
    ListTables { connection: Connection, id: Vec<String> },
    DropTable { connection: Connection, id: Vec<String> },
    ListNamespaces { connection: Connection, id: Vec<String> },
    NamespaceExists { connection: Connection, id: Vec<String> },
    DescribeNamespace { connection: Connection, id: Vec<String> },
    CreateNamespace { connection: Connection, id: Vec<String>, properties: Properties },
    DropNamespace { connection: Connection, id: Vec<String> },
}

impl Request {
    /// Carries the request out, and gives its reply as JSON.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn run(self) -> Result<String> {
        use Request::*;
        match self {
            DescribeTable { location, at } => reply(table::describe(location, at)),
            AcceptsFilter { snapshot, filter } => reply(snapshot.accepts_filter(&filter)),
            PlanScan { query } => reply(reader::plan(query)),
            DeleteWhere { snapshot, filter } => reply(snapshot.delete_where(&filter)),
            DeleteRows { snapshot, addresses } => reply(snapshot.delete_rows(&addresses)),
            AlterTable { snapshot, columns, properties } => {
                reply(alter::apply(&snapshot, columns, &properties))
            }
            CheckSchema { schema, properties } => {
                reply(write_job::check_schema(&schema, &properties))
            }
            CheckWrite { job } => reply(job.check()),
            CommitWrite { job, fragments } => reply(job.commit(&fragments)),
            DiscardWrite { job, fragments } => reply(job.discard(&fragments)),
            LocateTable { connection, id } => reply(connection.locate_table(&id)),
            DeclareTable { connection, id } => reply(connection.declare_table(&id)),
            ListTables { connection, id } => reply(connection.client()?.list_tables(&id)),
            DropTable { connection, id } => reply(connection.client()?.drop_table(&id)),
            ListNamespaces { connection, id } => reply(connection.client()?.list_namespaces(&id)),
            NamespaceExists { connection, id } => reply(connection.client()?.namespace_exists(&id)),
            DescribeNamespace { connection, id } => {
                reply(connection.client()?.describe_namespace(&id))
            }
            CreateNamespace { connection, id, properties } => {
                reply(connection.client()?.create_namespace(&id, &properties))
            }
            DropNamespace { connection, id } => reply(connection.client()?.drop_namespace(&id)),
        }
    }
}

fn reply<T: Serialize>(outcome: std::result::Result<T, impl Into<Error>>) -> Result<String> {
    encode(&outcome.map_err(Into::into)?)
}
