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
    search::SearchQuery,
    settings::{self, Settings},
    stream::{self, Limits, Position},
    table::{self, Location, Snapshot, VersionChoice},
    upkeep::{self, Statement},
    write_job::{Epoch, WriteJob},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Request {
    DescribeTable { location: Location, at: VersionChoice },
    AcceptsFilter { snapshot: Snapshot, filter: Condition },
    PlanScan { query: ScanQuery },
    DeleteWhere { snapshot: Snapshot, filter: Condition },
    DescribeSearch { query: SearchQuery },
    AdvanceStream { location: Location, from: Position, limits: Limits },
    PlanStream { location: Location, from: Position, to: Position },
    PlanStatement { snapshot: Snapshot, statement: Statement, cores: usize },
    RunTask { snapshot: Snapshot, task: String },
    FinishStatement { snapshot: Snapshot, statement: Statement, plan: String, results: Vec<String> },
    AlterTable { snapshot: Snapshot, columns: Vec<ColumnChange>, properties: MetadataChanges },
    CheckSchema { schema: String, properties: Settings },
    CheckWrite { job: WriteJob },
    CommitWrite { job: WriteJob, results: Vec<String>, epoch: Option<Epoch> },
    DiscardWrite { job: WriteJob, results: Vec<String> },
    LocateTable { connection: Connection, id: Vec<String> },
    DeclareTable { connection: Connection, id: Vec<String> },
    ListTables { connection: Connection, id: Vec<String> },
    DropTable { connection: Connection, id: Vec<String> },
    RenameTable { connection: Connection, id: Vec<String>, to: Vec<String> },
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
            DescribeSearch { query } => reply(query.describe()),
            AdvanceStream { location, from, limits } => {
                reply(stream::advance(&location, from, &limits))
            }
            PlanStream { location, from, to } => reply(stream::between(&location, from, to)),
            PlanStatement { snapshot, statement, cores } => {
                reply(upkeep::plan(&snapshot, statement, cores))
            }
            RunTask { snapshot, task } => reply(upkeep::run(&snapshot, &task)),
            FinishStatement { snapshot, statement, plan, results } => {
                reply(upkeep::finish(&snapshot, statement, &plan, &results))
            }
            AlterTable { snapshot, columns, properties } => {
                reply(alter::apply(&snapshot, columns, &properties))
            }
            CheckSchema { schema, properties } => {
                reply(settings::check_schema(&schema, &properties))
            }
            CheckWrite { job } => reply(job.check()),
            CommitWrite { job, results, epoch } => reply(job.commit(&results, epoch)),
            DiscardWrite { job, results } => reply(job.discard(&results)),
            LocateTable { connection, id } => reply(connection.locate_table(&id)),
            DeclareTable { connection, id } => reply(connection.declare_table(&id)),
            ListTables { connection, id } => reply(connection.client()?.list_tables(&id)),
            DropTable { connection, id } => reply(connection.client()?.drop_table(&id)),
            RenameTable { connection, id, to } => {
                reply(connection.client()?.rename_table(&id, &to))
            }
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
