//! Compaction: joining small fragments, and leaving deleted rows and dropped columns behind.

use std::{collections::HashSet, str::FromStr};

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{
    RewriteInfo, file_settings,
    indexing::upkeep::{follow, is_pinned},
    rewritable,
};
use crate::{
    Error, Result,
    commit::{Pending, Rewrite, RewriteGroup, carry_lineage},
    file::Uncommitted,
    manifest::{DATA, Fragment, FragmentMetadata},
    query::Scan,
    snapshot::Snapshot,
    write::{FileSettings, FragmentWriter, Progress, report},
};

/// How to compact. What is `None` comes from the table's `lance.compaction.*` setting of the
/// same name, or else has its default.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CompactOptions {
    /// Neighbouring fragments with fewer rows are joined. 2^20 by default.
    pub target_rows_per_fragment: Option<u64>,
    pub max_bytes_per_file: Option<u64>,
    /// Whether deleted rows alone are a reason to rewrite a fragment. True by default.
    pub materialize_deletions: Option<bool>,
    /// The share of a fragment's rows that must be exceeded for that. 0.1 by default.
    pub materialize_deletions_threshold: Option<f64>,
    /// Fragments whose files are left alone.
    pub excluded_fragment_ids: Vec<u32>,
}

/// A part of a compaction, for one worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompactionTask {
    pub read_version: u64,
    pub fragments: Vec<FragmentMetadata>,
    max_rows: u64,
    max_bytes: u64,
}

/// What a compaction takes out of a table, and puts in.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Turnover {
    pub fragments: (u64, u64),
    pub files: (u64, u64),
}

pub(crate) fn compact(
    snapshot: &Snapshot,
    options: &CompactOptions,
) -> Result<(Pending, Turnover)> {
    snapshot.manifest.check_writable()?;
    let planner = Planner::new(snapshot, options)?;
    let runs = planner.runs();
    if !runs.is_empty() {
        snapshot.manifest.check_rewritable()?;
    }
    let (mut groups, mut written) = (Vec::new(), Uncommitted::default());
    let mut rows = (0, runs.iter().copied().flatten().map(Fragment::live_rows).sum());
    for run in &runs {
        let (new, files) = rewrite(snapshot, run, planner.settings.clone(), &mut rows)?;
        written.merge(files);
        groups.push(RewriteGroup { old: run.iter().map(|fragment| fragment.id).collect(), new });
    }
    let old = || runs.iter().copied().flatten();
    let new = || groups.iter().flat_map(|group| &group.new);
    let files =
        |fragment: &Fragment| (fragment.files.len() + fragment.deletion_file.iter().len()) as u64;
    let turnover = Turnover {
        fragments: (old().count() as u64, new().count() as u64),
        files: (old().map(files).sum(), new().map(files).sum()),
    };
    Ok((pending(snapshot, groups, written), turnover))
}

pub(super) fn pending(
    snapshot: &Snapshot,
    groups: Vec<RewriteGroup>,
    written: Uncommitted,
) -> Pending {
    if groups.is_empty() {
        return Pending::nothing(snapshot);
    }
    let table = snapshot.table();
    let reindex =
        Box::new(move |next: &_, moves: &_, staging: &mut _| follow(&table, next, moves, staging));
    Pending::new(snapshot, Rewrite { groups, is_pinned, reindex }, written)
}

/// The same work in tasks, each of which makes one fragment unless it is given a larger one.
pub(crate) fn plan(snapshot: &Snapshot, options: &CompactOptions) -> Result<Vec<CompactionTask>> {
    snapshot.manifest.check_writable()?;
    let (planner, mut tasks) = (Planner::new(snapshot, options)?, Vec::new());
    let FileSettings { max_rows, max_bytes, .. } = planner.settings;
    for mut run in planner.runs() {
        snapshot.manifest.check_rewritable()?;
        while !run.is_empty() {
            let mut size = (0, 0);
            let fits = |fragment: &&Fragment| {
                size = (size.0 + fragment.live_rows(), fragment.bytes().saturating_add(size.1));
                size.0 <= max_rows && size.1 <= max_bytes
            };
            let (part, rest) = run.split_at(run.iter().take_while(fits).count().max(1));
            if part.len() > 1 || planner.is_wasteful(&part[0]) {
                let (read_version, fragments) =
                    (snapshot.manifest.version, part.iter().map(Into::into));
                tasks.push(CompactionTask {
                    read_version,
                    fragments: fragments.collect(),
                    max_rows,
                    max_bytes,
                });
            }
            run = rest;
        }
    }
    Ok(tasks)
}

/// Writes a task's new fragments from the version that it was planned on, and commits nothing.
pub(crate) fn run_task(snapshot: &Snapshot, task: &CompactionTask) -> Result<RewriteInfo> {
    let snapshot = match snapshot.manifest.version == task.read_version {
        true => snapshot.clone(),
        false => snapshot.load(|root| root.load(task.read_version))?,
    };
    let manifest = &*snapshot.manifest;
    let own = |given: &FragmentMetadata| {
        let found =
            manifest.fragment(given.id).filter(|own| FragmentMetadata::from(*own) == *given);
        found.ok_or_else(|| Error::invalid("the task was planned for another table"))
    };
    let old = task.fragments.iter().map(own).collect::<Result<Vec<_>>>()?;
    let CompactionTask { max_rows, max_bytes, .. } = *task;
    let settings = FileSettings { max_rows, max_bytes, ..file_settings(&snapshot)? };
    let run: Vec<_> = old.iter().copied().cloned().collect();
    let mut rows = (0, run.iter().map(Fragment::live_rows).sum());
    let (mut new, written) = rewrite(&snapshot, &run, settings, &mut rows)?;
    if manifest.has_stable_row_ids() {
        carry_lineage(manifest, &old, &snapshot.root.deletions_of(manifest, &old)?, &mut new)?;
    }
    if !new.is_empty() {
        snapshot.root.store.sync_dir(DATA)?;
    }
    written.keep();
    let new_fragments = new.iter().map(Into::into).collect();
    Ok(RewriteInfo { old_fragments: task.fragments.clone(), new_fragments })
}

/// It counts its rows among those `done`, of a `total`.
fn rewrite(
    snapshot: &Snapshot,
    run: &[Fragment],
    settings: FileSettings,
    (done, total): &mut (u64, u64),
) -> Result<(Vec<Fragment>, Uncommitted)> {
    let schema = &snapshot.manifest.schema;
    let mut writer = FragmentWriter::new(&snapshot.root.store, schema, settings)?;
    let scan = Scan::of(snapshot).project(rewritable(&schema.fields));
    for batch in scan.fragments(run.iter().map(Fragment::short_id)).batches()? {
        let batch = batch?;
        writer.write(&batch)?;
        *done += batch.num_rows() as u64;
        report(|| Progress::Rows { done: *done, total: *total });
    }
    writer.finish()
}

struct Planner<'a> {
    fragments: &'a [Fragment],
    settings: FileSettings,
    /// The share of deleted rows above which a fragment is rewritten.
    threshold: f64,
    fields: HashSet<i32>,
    excluded: HashSet<u64>,
    /// What each segment covers that can follow its rows, but cannot be given others.
    kept_apart: Vec<RoaringBitmap>,
}

impl<'a> Planner<'a> {
    fn new(snapshot: &'a Snapshot, options: &CompactOptions) -> Result<Self> {
        fn chosen<T: FromStr>(
            given: Option<T>,
            snapshot: &Snapshot,
            name: &str,
        ) -> Result<Option<T>> {
            let key = format!("lance.compaction.{name}");
            let Some(text) = snapshot.manifest.head.config.get(&key).filter(|_| given.is_none())
            else {
                return Ok(given);
            };
            let invalid =
                |_| Error::invalid(format!("the table's setting {key} cannot be {text:?}"));
            text.to_lowercase().parse().map(Some).map_err(invalid)
        }
        let mut settings = file_settings(snapshot)?;
        let rows = chosen(options.target_rows_per_fragment, snapshot, "target_rows_per_fragment")?;
        let bytes = chosen(options.max_bytes_per_file, snapshot, "max_bytes_per_file")?;
        settings.max_rows = rows.unwrap_or(settings.max_rows).min(u32::MAX.into());
        settings.max_bytes = bytes.unwrap_or(settings.max_bytes);
        let materialize = chosen(options.materialize_deletions, snapshot, "materialize_deletions")?;
        let threshold = chosen(
            options.materialize_deletions_threshold,
            snapshot,
            "materialize_deletions_threshold",
        )?;
        if settings.max_rows == 0 || settings.max_bytes == 0 {
            return Err(Error::invalid(
                "target_rows_per_fragment and max_bytes_per_file must be above 0",
            ));
        } else if threshold.is_some_and(f64::is_nan) {
            return Err(Error::invalid("materialize_deletions_threshold must be a number"));
        }
        let of_ids =
            snapshot.manifest.indices.iter().filter(|it| snapshot.manifest.holds_stable_ids(it));
        Ok(Self {
            kept_apart: of_ids.filter_map(|it| it.coverage().transpose()).collect::<Result<_>>()?,
            fragments: &snapshot.manifest.fragments,
            settings,
            threshold: if materialize == Some(false) {
                f64::INFINITY
            } else {
                threshold.unwrap_or(0.1).max(0.0)
            },
            fields: snapshot.manifest.schema.walk().map(|field| field.id).collect(),
            excluded: options.excluded_fragment_ids.iter().map(|id| u64::from(*id)).collect(),
        })
    }

    fn is_wasteful(&self, fragment: &Fragment) -> bool {
        let mut stored = fragment.files.iter().flat_map(|file| &file.fields);
        fragment.deleted_rows() as f64 > self.threshold * fragment.physical_rows as f64
            || stored.any(|id| *id >= 0 && !self.fields.contains(id))
    }

    fn is_candidate(&self, fragment: &Fragment) -> bool {
        let is_small = fragment.physical_rows < self.settings.max_rows
            && fragment.bytes() < self.settings.max_bytes / 20 * 19;
        !self.excluded.contains(&fragment.id) && (is_small || self.is_wasteful(fragment))
    }

    /// The runs of neighbouring fragments that a rewrite would improve.
    fn runs(&self) -> Vec<&'a [Fragment]> {
        let improves = |run: &&[Fragment]| {
            let by_rows =
                run.iter().map(Fragment::live_rows).sum::<u64>().div_ceil(self.settings.max_rows);
            let by_bytes = run
                .iter()
                .map(Fragment::bytes)
                .fold(0, u64::saturating_add)
                .div_ceil(self.settings.max_bytes);
            by_rows.max(by_bytes) < run.len() as u64
                || run.iter().any(|fragment| self.is_wasteful(fragment))
        };
        let are_alike = |a: &Fragment, b: &Fragment| {
            self.kept_apart.iter().all(|it| it.contains(a.short_id()) == it.contains(b.short_id()))
        };
        let runs = self.fragments.split(|fragment| !self.is_candidate(fragment));
        runs.flat_map(|run| run.chunk_by(are_alike)).filter(improves).collect()
    }
}
