//! The commands that change a table or its history, and `verify`.

use std::time::Duration;

use pennon::{At, CleanupOptions, CompactOptions, Error, ErrorKind, Result, Retries};
use serde_json::json;

use crate::{
    interrupt,
    output::{Heading, Output},
    table::{ExternalBlobs, Table, Version},
    terminal::{Progress, count, note, size},
};

#[derive(clap::Args)]
pub(crate) struct Versions {
    #[command(flatten)]
    table: Table,
}

impl Versions {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let dataset = self.table.open(At::Latest)?;
        let (tags, branch, mut rows) = (dataset.tags()?, dataset.branch(), Vec::new());
        for info in dataset.versions()? {
            let tags =
                tags.iter().filter(|tag| tag.version == info.version && tag.branch == branch);
            let tags: Vec<&str> = tags.map(|tag| tag.name.as_str()).collect();
            let time = info.timestamp.to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
            let version = json!({
                "version": info.version, "time": time, "operation": info.operation, "rows": info.rows, "tags": tags,
                "message": info.message,
            });
            if out.json {
                out.json_line(&version.to_string())?;
            }
            let (number, count) =
                (info.version.to_string(), info.rows.map_or("?".into(), |rows| rows.to_string()));
            rows.push(vec![
                number,
                time,
                info.operation,
                count,
                tags.join(", "),
                info.message.unwrap_or_default(),
            ]);
        }
        let headings = ["version", "time", "operation", "rows", "tags", "message"]
            .map(|name| Heading { name, is_number: matches!(name, "version" | "rows") });
        if out.json { Ok(()) } else { out.wrapped_table(&headings, rows) }
    }
}

#[derive(clap::Args)]
pub(crate) struct Tag {
    /// The version to tag [default: the latest]
    #[arg(long, value_name = "NUMBER", requires = "name")]
    version: Option<u64>,
    /// Move a tag that exists
    #[arg(long = "move", requires = "name")]
    update: bool,
    /// Delete the tag
    #[arg(long, requires = "name", conflicts_with_all = ["version", "update"])]
    delete: bool,
    #[command(flatten)]
    table: Table,
    /// The tag to create; without it, tags are listed
    #[arg(help_heading = None)]
    name: Option<String>,
}

impl Tag {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let dataset = self.table.open(At::Latest)?;
        let mut print = |name: &str, version: u64, branch: Option<String>| {
            let place = branch.as_ref().map_or(String::new(), |branch| format!(" of {branch}"));
            out.result(
                json!({"tag": name, "version": version, "branch": branch}),
                format_args!("{name}: version {version}{place}"),
            )
        };
        let Some(name) = &self.name else {
            let mut tags = dataset.tags()?.into_iter();
            return tags.try_for_each(|tag| print(&tag.name, tag.version, tag.branch));
        };
        if self.delete {
            dataset.delete_tag(name)?;
            return out.result(json!({"deleted": name}), format_args!("deleted the tag {name}"));
        }
        let version = self.version.unwrap_or(dataset.version());
        if self.update {
            dataset.update_tag(name, version)?
        } else {
            dataset.create_tag(name, version)?
        };
        print(name, version, dataset.branch())
    }
}

#[derive(clap::Args)]
#[command(mut_group("Version", |group| group.required(true)))]
#[command(mut_arg("version", |arg| arg.help("The version to restore")))]
pub(crate) struct Restore {
    #[command(flatten)]
    version: Version,
    #[command(flatten)]
    table: Table,
}

impl Restore {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let earlier = self.table.open(self.version.at())?;
        if let (None, Some(branch)) = (&self.table.branch, earlier.branch()) {
            note(format_args!("restoring on the branch {branch}"));
        }
        let (restored, version) = (earlier.version(), earlier.restore()?.version());
        out.result(
            json!({"restored": restored, "version": version}),
            format_args!("restored version {restored} as version {version}"),
        )
    }
}

#[derive(clap::Args)]
pub(crate) struct Delete {
    /// The SQL condition; "true" deletes every row
    #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
    filter: String,
    /// Only count the rows
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    external: ExternalBlobs,
    #[command(flatten)]
    table: Table,
}

impl Delete {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let dataset = self.external.allow(self.table.open(At::Latest)?)?;
        let (rows, version) = long("deleting", || match self.dry_run {
            true => Ok((
                dataset.scan().filter(&self.filter).true_blob_sizes().count()?,
                dataset.version(),
            )),
            false => {
                let changed = dataset.delete(&self.filter, Retries::default())?;
                Ok((changed.deleted, changed.dataset.version()))
            }
        })?;
        let verb = if self.dry_run { "would delete" } else { "deleted" };
        out.result(
            json!({"rows": rows, "version": version, "dry_run": self.dry_run}),
            format_args!("{verb} {}; the table is at version {version}", count(rows, "row")),
        )
    }
}

#[derive(clap::Args)]
pub(crate) struct Compact {
    /// The number of rows that a fragment should have [default: 1048576]
    #[arg(long, value_name = "ROWS")]
    target_rows: Option<u64>,
    /// Leave deleted rows in a fragment where they are at most this share of it, such as 0.1
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share)]
    deleted_threshold: f64,
    #[command(flatten)]
    table: Table,
}

impl Compact {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let dataset = self.table.open(At::Latest)?;
        let mut options = CompactOptions::default();
        options.target_rows_per_fragment = self.target_rows;
        options.materialize_deletions = Some(true);
        options.materialize_deletions_threshold = Some(self.deleted_threshold);
        let done = long("compacting", || dataset.compact_files(&options))?;
        let (removed, added, version) =
            (done.fragments_removed, done.fragments_added, done.dataset.version());
        out.result(
            json!({"fragments_removed": removed, "fragments_added": added, "version": version}),
            format_args!(
                "rewrote {} as {added}; the table is at version {version}",
                count(removed, "fragment")
            ),
        )
    }
}

fn share(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected from 0 to 1")
}

#[derive(clap::Args)]
pub(crate) struct Cleanup {
    /// Remove versions older than this, such as 90s, 30m, 12h, 7d or 2w [default: 14d, unless --keep]
    #[arg(long, value_name = "AGE", value_parser = age)]
    older_than: Option<Duration>,
    /// Keep this many of the newest versions
    #[arg(long, value_name = "VERSIONS", value_parser = clap::value_parser!(u64).range(1..))]
    keep: Option<u64>,
    /// Also remove recent files of no version. Safe only while nothing is writing
    #[arg(long)]
    delete_unverified: bool,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    table: Table,
}

impl Cleanup {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let dataset = self.table.open(At::Latest)?;
        let mut options = CleanupOptions::default();
        (options.older_than, options.retain_versions) = (self.older_than, self.keep);
        (options.delete_unverified, options.dry_run) = (self.delete_unverified, self.dry_run);
        options.error_if_tagged = false;
        let cleaned = long("cleaning up", || dataset.cleanup(&options))?;
        let verb = if self.dry_run { "would remove" } else { "removed" };
        out.result(
            json!({
                "versions": cleaned.versions, "data_files": cleaned.data_files, "bytes": cleaned.bytes,
                "dry_run": self.dry_run,
            }),
            format_args!(
                "{verb} {} and {}, {} in all",
                count(cleaned.versions, "version"),
                count(cleaned.data_files, "data file"),
                size(cleaned.bytes)
            ),
        )
    }
}

fn age(text: &str) -> std::result::Result<Duration, &'static str> {
    let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)];
    let seconds = |(unit, seconds): (&str, u64)| {
        Some(u64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * seconds)
    };
    let seconds = units.into_iter().find_map(seconds).or((text == "0").then_some(0));
    seconds.map(Duration::from_secs).ok_or("expected a number and one of s, m, h, d or w")
}

#[derive(clap::Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    table: Table,
}

impl Verify {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let (uri, options) = self.table.locate(At::Latest)?;
        let found = long("verifying", || pennon::verify(&uri, &options))?;
        let damage: Vec<String> = found.damage.iter().map(ToString::to_string).collect();
        let verdict = match found.newest_intact {
            Some(version) if damage.is_empty() => {
                format!("no damage; the latest version is {version}")
            }
            Some(version) => format!("the newest intact version is {version}"),
            None => "no version is intact".into(),
        };
        let lines = damage.iter().filter(|_| !out.json).collect::<Vec<_>>();
        let printed = lines.into_iter().try_for_each(|line| out.line(line)).and_then(|()| {
            let summary = json!({
                "damage": damage, "latest_version": found.latest_version, "newest_intact": found.newest_intact,
            });
            out.result(summary, verdict)
        });
        if damage.is_empty() {
            return printed;
        }
        let faults = count(damage.len() as u64, "fault");
        Err(Error::new(ErrorKind::Corrupt, format!("{} is damaged: {faults}", self.table.table)))
    }
}

/// Runs work that may take a while, and that tidies up after Ctrl-C.
pub(crate) fn long<T>(doing: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    interrupt::defer();
    let _progress = Progress::unmeasured(doing);
    work()
}
