//! The cleanup that a table's config asks of every writer, under `lance.auto_cleanup.*`.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use super::{
    At, CleanupOptions, Thinning, branches, checkout,
    cleanup::{Extent, cleanup},
    refs::Family,
    retention::DAY,
};
use crate::{Result, snapshot::Snapshot};

/// Follows a commit, which has happened whatever becomes of this. Settings that cannot be
/// understood remove nothing.
pub(crate) fn cleanup_if_due(committed: &Snapshot) {
    let Some(asked) = Asked::of(committed) else { return };
    if committed.manifest.version.is_multiple_of(asked.interval.max(1)) {
        _ = asked.run(committed); // The next one that is due takes what this leaves.
    }
}

struct Asked {
    /// In versions.
    interval: u64,
    options: CleanupOptions,
    with_branches: bool,
}

#[derive(Deserialize)]
struct Policy {
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum Rule {
    KeepOne { per_interval: String, older_than: Option<String> },
    RemoveAll { older_than: String },
}

struct Settings<'a>(&'a BTreeMap<String, String>);

impl Settings<'_> {
    fn text(&self, name: &str) -> Option<String> {
        self.0.get(&format!("lance.auto_cleanup.{name}")).cloned()
    }

    /// `None` if it is malformed, and `Some(None)` if it is not set.
    fn parsed<T: FromStr>(&self, name: &str) -> Option<Option<T>> {
        self.text(name).map(|text| text.parse()).transpose().ok()
    }

    /// The interval and the rules, which can be given in three ways.
    fn schedule(&self) -> Option<(u64, Vec<Rule>)> {
        let expiry = self.text("older_than").map(|older_than| Rule::RemoveAll { older_than });
        let thinning = self.text("keep_one.per_interval").map(|per_interval| Rule::KeepOne {
            per_interval,
            older_than: self.text("keep_one.older_than"),
        });
        let intervals = (self.parsed("interval")?, self.parsed("policy_interval")?);
        match (intervals, self.text("policy"), thinning, expiry) {
            ((Some(every), None), None, None, expiry) => Some((every, Vec::from_iter(expiry))),
            ((None, Some(every)), None, Some(thinning), None) => Some((every, vec![thinning])),
            ((None, Some(every)), Some(policy), None, None) => {
                Some((every, serde_json::from_str::<Policy>(&policy).ok()?.rules))
            }
            _ => None,
        }
    }
}

fn duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok()
}

impl Asked {
    fn of(snapshot: &Snapshot) -> Option<Self> {
        let settings = Settings(Some(&snapshot.manifest.head.config).filter(|it| !it.is_empty())?);
        let (interval, rules) = settings.schedule()?;
        let mut options = CleanupOptions {
            retain_versions: settings.parsed("retain_versions")?,
            delete_rate_limit: settings.parsed("delete_rate_limit")?,
            error_if_tagged: false,
            ..CleanupOptions::default()
        };
        for rule in rules {
            match rule {
                _ if options.older_than.is_some() => return None,
                Rule::RemoveAll { older_than } => options.older_than = Some(duration(&older_than)?),
                Rule::KeepOne { per_interval, older_than } => options.thinning.push(Thinning {
                    interval: duration(&per_interval)?,
                    older_than: older_than.map_or(Some(2 * DAY), |age| duration(&age))?,
                }),
            }
        }
        let with_branches = settings.parsed("referenced_branch")?.unwrap_or(false);
        options.has_condition().then_some(Self { interval, options, with_branches })
    }

    fn run(self, snapshot: &Snapshot) -> Result<()> {
        if self.with_branches {
            let family = Family::of(snapshot);
            for (name, _) in branches::descendants(&family, family.own.as_deref())? {
                let branch = checkout(snapshot, &At::Branch { name: Some(name), version: None })?;
                Self::of(&branch).map_or(Ok(()), |own| own.clean(&branch))?;
            }
        }
        self.clean(snapshot)
    }

    /// The version that the commit followed stays: its readers have had no time to move on.
    fn clean(self, latest: &Snapshot) -> Result<()> {
        let before_version = Some(latest.manifest.version.saturating_sub(1));
        cleanup(latest, &CleanupOptions { before_version, ..self.options }, Extent::Files).map(drop)
    }
}
