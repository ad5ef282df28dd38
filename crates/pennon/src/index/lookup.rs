//! Answering a condition from indices, under any AND and OR, where that costs less than a scan.

use std::{cell::RefCell, fmt};

use pennon_expr::{BoundExpr, Clause, ColumnPath, Test};
use roaring::{RoaringBitmap, RoaringTreemap};

use super::{
    Catalogue, Listed,
    segment::{Found, Probe},
};
use crate::{
    ErrorKind, Result, read,
    rows::{FragmentRows, RowSet, address, runs_of},
    snapshot::Snapshot,
};

/// Costs are roughly in nanoseconds. A lookup of no more than this is made without a second thought.
const CHEAP: u64 = 1 << 18;
/// So is a further term of an AND.
const CHEAP_TERM: u64 = 20_000;
/// The cost of asking a fragment's zones.
const PRUNING: u64 = 50_000;
/// The cost of testing one scattered row in the table itself.
const RECHECK: u64 = 500;

/// What became of one index, for a plan to show.
#[derive(Debug, Clone)]
pub(crate) struct Note {
    index: String,
    outcome: Outcome,
}

#[derive(Debug, Clone)]
enum Outcome {
    Used { kind: String, path: ColumnPath, test: Test, rows: u64 },
    Zones(ColumnPath),
    Skipped(String),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let index = self.index.escape_debug();
        match &self.outcome {
            Outcome::Used { kind, path, test, rows } => {
                write!(f, "ScalarIndexQuery: query=[{path} {test}]@{index}({kind}), rows={rows}")
            }
            Outcome::Zones(path) => write!(f, "ScalarIndexQuery: query=[{path}]@{index}(ZoneMap)"),
            Outcome::Skipped(why) => write!(f, "IndexSkipped: {index}: {why}"),
        }
    }
}

/// What indices say of a condition.
pub(crate) struct Answer {
    /// No other row passes. Deleted rows may be among them.
    pub rows: RowSet,
    /// The fragments in which some of those may not pass.
    pub unsure: RoaringBitmap,
}

/// The same of a part of the condition.
#[derive(Default)]
struct Partial {
    rows: RoaringTreemap,
    /// The fragments of which nothing is known. `rows` has none of theirs.
    unknown: RoaringBitmap,
    /// It includes those.
    unsure: RoaringBitmap,
}

fn within(rows: RoaringTreemap, keep: impl Fn(u32) -> bool) -> RoaringTreemap {
    if rows.bitmaps().all(|(id, _)| keep(id)) {
        return rows;
    }
    let kept = rows.bitmaps().filter(|(id, _)| keep(*id));
    RoaringTreemap::from_bitmaps(kept.map(|(id, rows)| (id, rows.clone())))
}

impl Partial {
    fn and(self, other: Self) -> Self {
        let both = &self.rows & &other.rows;
        let ours = within(self.rows, |id| other.unknown.contains(id));
        let theirs = within(other.rows, |id| self.unknown.contains(id));
        let (unknown, unsure) = (self.unknown & other.unknown, self.unsure | other.unsure);
        Self { rows: both | ours | theirs, unknown, unsure }
    }

    fn or(self, other: Self) -> Self {
        let (unknown, unsure) = (self.unknown | other.unknown, self.unsure | other.unsure);
        Self { rows: within(self.rows | other.rows, |id| !unknown.contains(id)), unknown, unsure }
    }
}

/// A part of the condition that indices can answer.
struct Step<'a> {
    /// Of an AND, that of its first term: the others are asked only if that is worth it.
    cost: u64,
    work: Work<'a>,
}

enum Work<'a> {
    /// Cheapest first, and whether they are all of its terms.
    All(Vec<Step<'a>>, bool),
    Any(Vec<Step<'a>>),
    /// The segments of one index. There is at least one.
    Test(&'a ColumnPath, &'a Test, Vec<(&'a Listed, Probe<'a>)>),
}

/// One search of a version's indices.
pub(crate) struct Lookup<'a> {
    pub snapshot: &'a Snapshot,
    pub catalogue: &'a Catalogue,
    /// The only ones that matter.
    pub fragments: &'a RoaringBitmap,
    /// The names of indices to do without.
    pub ignored: &'a [String],
    pub notes: &'a RefCell<Vec<Note>>,
}

impl<'a> Lookup<'a> {
    /// `None` if a scan is the better way. That would read `rows`, or stop after finding `limit`.
    /// `pruned` gives those that zones would leave it.
    pub(crate) fn answer(
        &self,
        condition: &BoundExpr,
        (rows, limit): (impl FnOnce() -> u64, Option<u64>),
        pruned: impl FnOnce() -> Result<u64>,
    ) -> Result<Option<Answer>> {
        let (clause, lookup): (_, &Lookup) = (condition.clause(), self);
        let Some(step) = lookup.plan(&clause)? else { return Ok(None) };
        let row_cost = condition.columns().iter().map(|path| self.row_cost(path));
        let row_cost = row_cost.sum::<Result<u64>>()?;
        let beats = |rows: u64| {
            let scan = rows.saturating_mul(row_cost);
            // The more rows match, the sooner a scan has enough. This is where the two costs meet.
            step.cost <= limit.map_or(scan, |rows| scan.saturating_mul(rows).isqrt() * 4).min(scan)
        };
        let is_worth_it = step.cost <= CHEAP
            || beats(rows()) && (step.cost <= PRUNING * self.fragments.len() || beats(pruned()?));
        if !is_worth_it {
            self.pass_over(&step);
            return Ok(None);
        }
        let Partial { rows, unknown, unsure } = lookup.run(step, row_cost)?;
        let manifest = &self.snapshot.manifest;
        let whole = manifest.fragments_among(&unknown);
        let whole = whole.map(|it| Ok((it.short_id(), FragmentRows::range(0..it.physical_rows))));
        let parts = rows.bitmaps().map(|(id, rows)| Ok((id, FragmentRows::of_bitmap(rows)?)));
        let rows = RowSet::of_parts(parts.chain(whole).collect::<Result<Vec<_>>>()?);
        Ok(Some(Answer { rows, unsure }))
    }

    /// Of scanning one row of a column.
    fn row_cost(&self, path: &ColumnPath) -> Result<u64> {
        let field = read::field_at(self.snapshot, &read::scope(self.snapshot)?, path);
        Ok(match field.map(|(field, _)| field.stored_type()).transpose()? {
            Some(data_type) if data_type.is_nested() => 24,
            Some(data_type) if data_type.is_string() || data_type.is_binary() => 8,
            _ => 2,
        })
    }

    fn note(&self, segment: &Listed, outcome: Outcome) {
        self.notes.borrow_mut().push(Note { index: segment.index.name.clone(), outcome });
    }

    pub(super) fn note_zones(&self, segment: &Listed, path: &ColumnPath) {
        self.note(segment, Outcome::Zones(path.clone()));
    }

    /// The segments of a field that may bear on the fragments, whether or not they can be used.
    pub(super) fn on(&self, field: i32) -> impl Iterator<Item = &'a Listed> + use<'a> {
        let Self { catalogue, fragments, ignored, .. } = *self;
        catalogue.segments.iter().filter(move |segment| {
            segment.index.fields.first() == Some(&field)
                && !ignored.contains(&segment.index.name)
                && (segment.kind.is_err() || !segment.fragments.is_disjoint(fragments))
        })
    }

    fn pass_over(&self, step: &Step) {
        match &step.work {
            Work::All(terms, _) | Work::Any(terms) => {
                terms.iter().for_each(|it| self.pass_over(it))
            }
            Work::Test(.., probes) => {
                self.note(probes[0].0, Outcome::Skipped("reading the rows costs less".into()))
            }
        }
    }

    /// `None` in place of the error of a segment that cannot be used, whose rows are then scanned.
    pub(super) fn unless_unusable<T>(
        &self,
        segment: &Listed,
        outcome: Result<T>,
    ) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.note(segment, Outcome::Skipped(error.to_string()));
                Ok(None)
            }
            Err(error) => Err(segment.blame(error)),
        }
    }

    fn plan(&self, clause: &'a Clause) -> Result<Option<Step<'a>>> {
        let terms = match clause {
            Clause::Unknown => return Ok(None),
            Clause::Test(path, test) => return self.plan_test(path, test),
            Clause::All(terms) | Clause::Any(terms) => terms,
        };
        let mut steps = Vec::with_capacity(terms.len());
        for term in terms {
            steps.extend(self.plan(term)?);
        }
        let is_complete = steps.len() == terms.len();
        steps.sort_by_key(|step| step.cost);
        let mut costs = steps.iter().map(|step| step.cost);
        Ok(match clause {
            Clause::All(_) => {
                costs.next().map(|cost| Step { cost, work: Work::All(steps, is_complete) })
            }
            _ => {
                let cost = costs.fold(0, u64::saturating_add);
                is_complete.then_some(Step { cost, work: Work::Any(steps) })
            }
        })
    }

    /// With the index that leaves least to do.
    fn plan_test(&self, path: &'a ColumnPath, test: &'a Test) -> Result<Option<Step<'a>>> {
        let Self { snapshot, fragments, .. } = *self;
        let Some((field, true)) = read::field_at(snapshot, &read::scope(snapshot)?, path) else {
            return Ok(None);
        };
        let mut indices: Vec<Vec<(&Listed, Probe)>> = Vec::new();
        let may_serve = |it: &&Listed| it.kind.as_ref().map_or(true, |kind| kind.serves(test));
        for segment in self.on(field.id).filter(may_serve) {
            let probe =
                segment.load(snapshot).and_then(|it| it.probe(segment.reach(snapshot), test));
            let Some(probe) = self.unless_unusable(segment, probe)?.flatten() else { continue };
            match indices.iter_mut().find(|own| own[0].0.index.name == segment.index.name) {
                Some(own) => own.push((segment, probe)),
                None => indices.push(vec![(segment, probe)]),
            }
        }
        let cost = |probes: &[(&Listed, Probe)]| {
            probes.iter().map(|(_, probe)| probe.cost).fold(0, u64::saturating_add)
        };
        if indices.len() > 1 {
            indices.sort_by_cached_key(|probes| {
                let left = probes.iter().fold(fragments.clone(), |left, it| left - &it.0.fragments);
                cost(probes).saturating_add(2 * snapshot.manifest.rows_in(&left))
            });
        }
        let best = indices.into_iter().next();
        Ok(best.map(|probes| Step { cost: cost(&probes), work: Work::Test(path, test, probes) }))
    }

    fn run(&self, step: Step<'a>, row_cost: u64) -> Result<Partial> {
        match step.work {
            Work::Test(path, test, probes) => self.run_test(path, test, probes),
            Work::Any(terms) => (terms.into_iter())
                .try_fold(Partial::default(), |all, term| Ok(all.or(self.run(term, row_cost)?))),
            Work::All(terms, mut is_complete) => {
                let (manifest, mut terms) = (&self.snapshot.manifest, terms.into_iter());
                let mut all = self.run(terms.next().expect("it has a term"), row_cost)?;
                for term in terms {
                    // A term is worth what testing the rows that are left would cost, at most.
                    let found = all.rows.bitmaps().map(|(id, rows)| {
                        let whole = manifest.fragment(id.into()).map_or(0, |it| it.physical_rows);
                        (rows.len() * RECHECK).min(whole * row_cost)
                    });
                    let worth = found.sum::<u64>() + manifest.rows_in(&all.unknown) * row_cost;
                    if term.cost <= CHEAP_TERM + worth {
                        all = all.and(self.run(term, row_cost)?);
                    } else {
                        self.pass_over(&term);
                        is_complete = false;
                    }
                }
                if !is_complete {
                    all.unsure = self.fragments.clone();
                }
                Ok(all)
            }
        }
    }

    fn run_test(
        &self,
        path: &ColumnPath,
        test: &Test,
        probes: Vec<(&Listed, Probe)>,
    ) -> Result<Partial> {
        let mut answer = Partial { unknown: self.fragments.clone(), ..Partial::default() };
        let mut used = None;
        for (segment, probe) in probes {
            let Some(found) = self.unless_unusable(segment, (probe.run)())? else { continue };
            let covered = &segment.fragments & self.fragments;
            answer.unknown -= &covered;
            if !found.is_exact || self.catalogue.reuse.is_some() {
                answer.unsure |= &covered;
            }
            answer.rows |= self.addresses(segment, found, &covered)?;
            used = Some(segment);
        }
        answer.unsure |= &answer.unknown;
        if let Some(segment) = used {
            let (kind, rows) = (segment.index.type_name().into(), answer.rows.len());
            self.note(
                segment,
                Outcome::Used { kind, path: path.clone(), test: test.clone(), rows },
            );
        }
        Ok(answer)
    }

    /// The rows that a segment has found, as they are now in the fragments that it has `covered`.
    fn addresses(
        &self,
        segment: &Listed,
        Found { mut rows, is_complement, .. }: Found,
        covered: &RoaringBitmap,
    ) -> Result<RoaringTreemap> {
        let manifest = &self.snapshot.manifest;
        if manifest.holds_stable_ids(&segment.index) {
            rows = self.snapshot.rows_with_ids(&runs_of(&rows))?.to_treemap();
        } else if let Some(reuse) = &self.catalogue.reuse {
            rows = reuse.move_rows(rows)?;
        }
        if !is_complement {
            return Ok(within(rows, |id| covered.contains(id)));
        }
        let mut all = RoaringTreemap::new();
        for fragment in manifest.fragments_among(covered) {
            let first = address::of(fragment.id, 0);
            all.insert_range(first..first + fragment.physical_rows);
        }
        Ok(all - rows)
    }
}
