//! Which versions a cleanup is asked to remove.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, SystemTime};

use crate::{Error, Result};

const HOUR: Duration = Duration::from_secs(60 * 60);
pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Which versions to remove: those that meet every condition given, or, if none is, those older
/// than two weeks. The latest stays, and so do those that a tag or a branch needs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CleanupOptions {
    pub older_than: Option<Duration>,
    /// Keeps this many of the newest.
    pub retain_versions: Option<u64>,
    /// Removes none but these.
    pub versions: Option<Vec<u64>>,
    /// Removes none from this one on.
    pub before_version: Option<u64>,
    /// Also removes most versions that are too young for `older_than`. By ascending age.
    pub thinning: Vec<Thinning>,
    /// Of those that would go, spares the newest in each such interval, of an hour or more.
    pub keep_one_per: Option<Duration>,
    /// Also removes files of no version that are under seven days old. They may belong to a
    /// write in progress, so this is safe only when there is none.
    pub delete_unverified: bool,
    /// Fails, and removes nothing, if only a tag saves a version. On by default. The tag of a
    /// shallow clone never makes it fail.
    pub error_if_tagged: bool,
    /// The most files to delete in a second.
    pub delete_rate_limit: Option<u64>,
    /// Only counts.
    pub dry_run: bool,
}

impl Default for CleanupOptions {
    fn default() -> Self {
        Self {
            older_than: None,
            retain_versions: None,
            versions: None,
            before_version: None,
            thinning: Vec::new(),
            keep_one_per: None,
            delete_unverified: false,
            error_if_tagged: true,
            delete_rate_limit: None,
            dry_run: false,
        }
    }
}

/// Of the versions that are `older_than` the latest by this much, which is at least two days,
/// keeps only the newest in each `interval` since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Thinning {
    pub interval: Duration,
    pub older_than: Duration,
}

pub(super) fn ago(age: Duration) -> SystemTime {
    SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// A version and its time.
type Dated = (u64, SystemTime);

impl CleanupOptions {
    pub(super) fn check(&self) -> Result<()> {
        let ages = self.thinning.iter().map(|rule| rule.older_than).chain(self.older_than);
        let fault = if self.retain_versions == Some(0) {
            "retain_versions must be at least 1"
        } else if self.delete_rate_limit == Some(0) {
            "delete_rate_limit must be at least 1"
        } else if self.keep_one_per.is_some_and(|interval| interval < HOUR) {
            "keep_one_per must be at least one hour"
        } else if self.thinning.iter().any(|rule| rule.interval.is_zero()) {
            "the interval in which to keep one version must be positive"
        } else if self.thinning.iter().any(|rule| rule.older_than < 2 * DAY) {
            "only versions older than at least two days can be thinned"
        } else if !ages.is_sorted_by(|a, b| a < b) {
            "the older_than of each rule must be greater than that of the one before"
        } else {
            return Ok(());
        };
        Err(Error::invalid(fault))
    }

    pub(super) fn has_condition(&self) -> bool {
        self.older_than.is_some()
            || self.retain_versions.is_some()
            || self.versions.is_some()
            || self.before_version.is_some()
            || !self.thinning.is_empty()
    }

    /// Those of `all`, which are in order, that meet the conditions. Thinning never picks one of
    /// `pinned` to stand for its interval, which would then be lost with a tag or a branch.
    pub(super) fn choose(&self, all: &[Dated], pinned: &BTreeSet<u64>) -> BTreeSet<u64> {
        let before = self.older_than.or((!self.has_condition()).then_some(14 * DAY)).map(ago);
        let retained = usize::try_from(self.retain_versions.unwrap_or(1)).unwrap_or(usize::MAX);
        let named = self.versions.as_ref().map(BTreeSet::from_iter);
        let eligible = all[..all.len().saturating_sub(retained)].iter().filter(|(version, _)| {
            self.before_version.is_none_or(|first| *version < first)
                && named.as_ref().is_none_or(|named| named.contains(version))
        });
        let (mut gone, mut young): (Vec<Dated>, Vec<Dated>) = eligible
            .partition(|(_, time)| before.map_or(self.thinning.is_empty(), |end| *time <= end));
        let latest = all.last().map_or(SystemTime::UNIX_EPOCH, |it| it.1).min(SystemTime::now());
        for rule in self.thinning.iter().rev() {
            let is_old =
                |it: &mut Dated| latest.duration_since(it.1).is_ok_and(|age| age > rule.older_than);
            let mut old: Vec<_> = young.extract_if(.., is_old).collect();
            gone.extend(old.extract_if(.., |(version, _)| pinned.contains(version)));
            gone.extend(all_but_newest(old, rule.interval));
        }
        if let Some(interval) = self.keep_one_per {
            gone = all_but_newest(gone, interval);
        }
        gone.into_iter().map(|(version, _)| version).collect()
    }
}

/// Leaves out the newest in each interval.
fn all_but_newest(mut versions: Vec<Dated>, interval: Duration) -> Vec<Dated> {
    let slot = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
            / interval.as_nanos()
    };
    versions.sort_unstable_by_key(|&(version, time)| (time, version));
    let newest: HashMap<_, _> = versions.iter().map(|it| (slot(it.1), it.0)).collect();
    versions.retain(|(version, time)| newest[&slot(*time)] != *version);
    versions
}
