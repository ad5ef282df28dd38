//! The statements that Spark's own SQL lacks. Each is planned on the driver, may have tasks for the
//! executors, and is finished on the driver. `Statement.java` has a record for each variant.

use std::{num::NonZeroUsize, time::Duration};

use chrono::{DateTime, Utc};
use pennon::{
    CleanupOptions, CompactOptions, CompactionTask, Dataset, ErrorKind, IndexPlan, IndexTask,
    OperationInfo, Result, RewriteInfo, Transaction, TransactionInfo, WriteOptions,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    decode, encode, indices, invalid,
    options::Options,
    table::{SESSION, Snapshot, VersionChoice},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Statement {
    Optimize { options: Options },
    Vacuum { options: Options },
    CreateIndex { name: String, method: String, path: Vec<String>, options: Options },
    RefreshIndex { name: String, options: Options },
    DropIndex { name: String, lenient: bool },
    CreateTag { name: String, at: VersionChoice, lenient: bool },
    DropTag { name: String, lenient: bool },
    CreateBranch { name: String, at: VersionChoice, lenient: bool },
    DropBranch { name: String, lenient: bool },
    ShowIndexes {},
    ShowTags {},
    ShowBranches {},
    ShowHistory {},
}

#[derive(Serialize, Deserialize)]
enum Task {
    Compact(CompactionTask),
    Index(Box<IndexTask>),
}

/// All its texts are JSON, which only Rust looks into.
#[derive(Default, Serialize)]
pub struct Work {
    plan: String,
    tasks: Vec<String>,
}

impl Work {
    fn new(plan: &impl Serialize, tasks: impl IntoIterator<Item = Task>) -> Result<Self> {
        Ok(Self {
            plan: encode(plan)?,
            tasks: tasks.into_iter().map(|it| encode(&it)).collect::<Result<_>>()?,
        })
    }
}

pub fn plan(snapshot: &Snapshot, statement: Statement, cores: usize) -> Result<Work> {
    let dataset = snapshot.open()?;
    let segments = |options: &mut Options| {
        Result::Ok(options.take("num_segments")?.map_or(cores, NonZeroUsize::get))
    };
    let plan = match statement {
        Statement::Optimize { options } => {
            return Work::new(
                &(),
                dataset.plan_compaction(&compaction(options)?)?.into_iter().map(Task::Compact),
            );
        }
        Statement::CreateIndex { name, method, path, mut options } => {
            let most = segments(&mut options)?;
            dataset.plan_index(&indices::new(name, &method, &path, options)?, most)?
        }
        Statement::RefreshIndex { name, mut options } => {
            let most = segments(&mut options)?;
            dataset.plan_index_update(&name, &indices::update(options)?, most)?
        }
        _ => return Ok(Work::default()),
    };
    Work::new(&plan, plan.tasks.iter().cloned().map(|task| Task::Index(task.into())))
}

pub fn run(snapshot: &Snapshot, task: &str) -> Result<String> {
    match decode(task)? {
        Task::Compact(task) => encode(&snapshot.open()?.run_compaction_task(&task)?),
        Task::Index(task) => encode(&snapshot.open()?.run_index_task(&task)?),
    }
}

fn decoded<T: DeserializeOwned>(results: &[String]) -> Result<Vec<T>> {
    results.iter().map(|result| decode(result)).collect()
}

/// The statement's rows, as objects. Java picks the keys that it shows.
pub fn finish(
    snapshot: &Snapshot,
    statement: Statement,
    plan: &str,
    results: &[String],
) -> Result<Vec<Value>> {
    use {ErrorKind::*, Statement::*};
    let dataset = snapshot.open()?;
    let named = |name: &str, done: Result<()>, spared: Option<ErrorKind>| match done {
        Err(error) if Some(error.kind()) != spared => Err(error),
        _ => Ok(vec![json!({ "name": name })]),
    };
    match statement {
        Optimize { .. } => compacted(snapshot, decoded(results)?).map(|row| vec![row]),
        Vacuum { options } => vacuum(&dataset, options).map(|row| vec![row]),
        CreateIndex { name, .. } | RefreshIndex { name, .. } => {
            let plan: IndexPlan = decode(plan)?;
            let next = dataset.commit_index_plan(&plan, &decoded(results)?)?;
            Ok(vec![indices::built(&name, &plan, [&dataset, &next])?])
        }
        DropIndex { name, lenient } => {
            named(&name, dataset.drop_index(&name).map(drop), lenient.then_some(NotFound))
        }
        CreateTag { name, at, lenient } => {
            let version = at.among(dataset)?;
            named(
                &name,
                version.create_tag(&name, version.version()),
                lenient.then_some(AlreadyExists),
            )
        }
        DropTag { name, lenient } => {
            named(&name, dataset.delete_tag(&name), lenient.then_some(NotFound))
        }
        CreateBranch { name, at, lenient } => named(
            &name,
            at.among(dataset)?.create_branch(&name).map(drop),
            lenient.then_some(AlreadyExists),
        ),
        DropBranch { name, lenient } => {
            named(&name, dataset.delete_branch(&name), lenient.then_some(NotFound))
        }
        ShowIndexes {} => indices::show(&dataset),
        ShowTags {} => tags(&dataset),
        ShowBranches {} => branches(&dataset),
        ShowHistory {} => history(&dataset),
    }
}

fn compaction(mut given: Options) -> Result<CompactOptions> {
    let mut options = CompactOptions::default();
    options.target_rows_per_fragment = given.take("target_rows_per_fragment")?;
    options.max_bytes_per_file = given.take("max_bytes_per_file")?;
    options.materialize_deletions = given.take("materialize_deletions")?;
    options.materialize_deletions_threshold = given.take("materialize_deletions_threshold")?;
    given.finish(&["max_rows_per_group", "num_threads", "batch_size", "defer_index_remap"])?;
    Ok(options)
}

fn compacted(snapshot: &Snapshot, groups: Vec<RewriteInfo>) -> Result<Value> {
    let old = || groups.iter().flat_map(|group| &group.old_fragments);
    let new = || groups.iter().flat_map(|group| &group.new_fragments);
    let files = |it: &pennon::FragmentMetadata| it.files.len() + it.deletion_file.iter().len();
    let row = json!({
        "fragments_removed": old().count(),
        "fragments_added": new().count(),
        "files_removed": old().map(files).sum::<usize>(),
        "files_added": new().map(files).sum::<usize>(),
    });
    let mut options = WriteOptions::default();
    (options.storage_options, options.session) =
        (snapshot.location.storage.clone(), Some(SESSION.clone()));
    let change = TransactionInfo::new(snapshot.version, OperationInfo::Rewrite { groups });
    Transaction::of_info(&snapshot.location.uri, &change, &options)?.commit().map(|_| row)
}

fn vacuum(dataset: &Dataset, mut given: Options) -> Result<Value> {
    let mut options = CleanupOptions::default();
    if let Some(millis) = given.take("before_timestamp_millis")? {
        let time = DateTime::from_timestamp_millis(millis)
            .ok_or_else(|| invalid("the time is out of range"))?;
        options.older_than = Some((Utc::now() - time).to_std().unwrap_or(Duration::ZERO));
    }
    options.before_version = given.take("before_version")?;
    options.retain_versions = given.take("retain_versions")?;
    options.error_if_tagged = given.take("error_if_tagged_old_versions")?.unwrap_or(false);
    given.set("delete_unverified", &mut options.delete_unverified)?;
    given.set("dry_run", &mut options.dry_run)?;
    given.finish(&[])?;
    let removed = dataset.cleanup(&options)?;
    Ok(json!({
        "bytes_removed": removed.bytes,
        "old_versions": removed.versions,
        "data_files_removed": removed.data_files,
        "transaction_files_removed": removed.transaction_files,
        "index_files_removed": removed.index_files,
        "deletion_files_removed": removed.deletion_files,
    }))
}

fn tags(dataset: &Dataset) -> Result<Vec<Value>> {
    let seconds = |time: Option<DateTime<Utc>>| time.map(|it| it.timestamp());
    let row = |tag: pennon::Tag| {
        json!({
            "name": tag.name,
            "branch": tag.branch,
            "version": tag.version,
            "created_at": seconds(tag.created_at),
            "updated_at": seconds(tag.updated_at),
            "manifest_size": tag.manifest_size,
        })
    };
    Ok(dataset.tags()?.into_iter().map(row).collect())
}

fn branches(dataset: &Dataset) -> Result<Vec<Value>> {
    let row = |branch: pennon::Branch| {
        json!({
            "name": branch.name,
            "parent_branch": branch.parent_branch,
            "parent_version": branch.parent_version,
            "created_at": branch.created_at.timestamp(),
            "manifest_size": branch.manifest_size,
        })
    };
    Ok(dataset.branches()?.into_iter().map(row).collect())
}

/// Newest first.
fn history(dataset: &Dataset) -> Result<Vec<Value>> {
    let row = |it: pennon::VersionInfo| {
        json!({
            "version": it.version,
            // Rounded up, so that TIMESTAMP AS OF it gives this version.
            "timestamp": (it.timestamp + Duration::from_nanos(999)).timestamp_micros(),
            "operation": it.operation,
            "rows": it.rows,
            "message": it.message,
        })
    };
    Ok(dataset.versions()?.into_iter().rev().map(row).collect())
}
