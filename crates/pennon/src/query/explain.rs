//! A plan in words. The words for indices and for reads are those that pylance's users look for.

use std::time::Instant;

use arrow_schema::Schema;

use super::plan::{Limit, Plan};
use crate::{Result, read::Stop, snapshot::Snapshot};

pub(super) fn extent(stops: &[Stop], snapshot: &Snapshot) -> String {
    let rows: u64 = stops.iter().map(|stop| stop.rows.len()).sum();
    format!("rows={rows}, fragments={} of {}", stops.len(), snapshot.manifest.fragments.len())
}

/// One step to a line, each drawing on those that are indented below it. `steps` are those of a sort
/// and a search.
pub(super) fn explain(
    mut plan: Plan,
    columns: &Schema,
    condition: Option<String>,
    steps: Vec<String>,
) -> String {
    let names: Vec<_> =
        columns.fields().iter().map(|it| it.name().escape_debug().to_string()).collect();
    let mut lines = vec![format!("Read: columns=[{}]", names.join(", "))];
    match plan.limit {
        Limit { skip: 0, rows: None } => {}
        Limit { skip, rows: None } => lines.push(format!("Limit: offset={skip}")),
        Limit { skip, rows: Some(rows) } => {
            lines.push(format!("Limit: offset={skip}, rows={rows}"))
        }
    }
    lines.extend(steps);
    lines.extend(plan.residual.functions.as_ref().map(|_| "Filter: the caller's functions".into()));
    lines.extend(condition.map(|condition| match plan.residual.condition {
        Some(_) => format!("Filter: {condition}"),
        None => format!("Settled by indices: {condition}"),
    }));
    if let Some(search) = &plan.candidates.search {
        lines.push(format!("Zones: columns=[{}]", search.columns().join(", ")));
    }
    lines.push(format!("Candidates: {}", extent(&Vec::from_iter(plan.stops()), &plan.snapshot)));
    let depth = lines.len();
    lines.extend(plan.candidates.notes.iter().map(ToString::to_string));
    let indented = |(at, line): (usize, &String)| format!("{}{line}\n", "  ".repeat(at.min(depth)));
    lines.iter().enumerate().map(indented).collect()
}

/// A line on what `run` cost, which gives its number of rows. `plan` gives the same plan again.
pub(super) fn analyze(
    snapshot: &Snapshot,
    run: impl FnOnce() -> Result<u64>,
    plan: impl FnOnce() -> Result<Plan>,
) -> Result<String> {
    let (before, began) = (snapshot.root.store.stats(), Instant::now());
    let rows = run()?;
    let (after, elapsed) = (snapshot.root.store.stats(), began.elapsed());
    let (reads, bytes) = (after.reads - before.reads, after.read_bytes - before.read_bytes);
    let left = extent(&plan()?.pruned_stops()?, snapshot);
    Ok(format!(
        "Run: output_rows={rows}, elapsed={elapsed:.1?}, iops={reads}, bytes_read={bytes}\n\
         Left by indices and zones: {left}\n"
    ))
}
