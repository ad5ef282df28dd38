//! The rows whose vectors are nearest to a query.
//!
//! Fragments that an index covers are searched through it, and the others are scanned. Either way a
//! row's distance is measured in the table's own data, so an index can cost recall and nothing else.

mod exact;
mod indexed;
mod request;

use std::{collections::BTreeSet, sync::Mutex};

use pennon_vector::{Candidate, Metric, Shape, Shortlist, Target};
use roaring::RoaringBitmap;

use super::eligible::Eligible;
use crate::{
    Error, ErrorKind, Result,
    index::{Catalogue, IndexKind, VectorSegment},
    pool::{self, lock},
    read::{self, Projection, Stop},
    snapshot::Snapshot,
};
pub use request::{Nearest, Query};

/// So few rows that pass a filter are all measured, and so is this share of a segment's.
const FEW_ROWS: u64 = 1024;
const FEW_IN: u64 = 256;

/// The column that a request names, checked against a version.
#[derive(Debug)]
pub(super) struct Column {
    field: i32,
    shape: Shape,
    /// It alone.
    projection: Projection,
}

impl Column {
    pub(super) fn of(snapshot: &Snapshot, request: &Nearest) -> Result<Self> {
        let (path, field) =
            pennon_expr::ColumnPath::find(&request.column, &read::scope(snapshot)?)?;
        let shape = Shape::of(field.data_type()).ok_or_else(|| {
            let message = format!(
                "column {:?} holds {}, not vectors, which are lists of numbers of a fixed size; cast it with alter_columns",
                request.column,
                field.data_type()
            );
            Error::new(ErrorKind::SchemaMismatch, message)
        })?;
        request.check(shape)?;
        let path = path.to_string();
        let field = snapshot.manifest.schema.field_by_path(&path)?.id;
        Ok(Self { field, shape, projection: Projection::columns([path]) })
    }

    /// Whether the result has rows for several queries, and says for which.
    pub(super) fn is_batch(&self, request: &Nearest) -> bool {
        request.query.is_nested && !self.shape.is_multiple
    }
}

/// The only column of vectors, or the only one of those that has an index.
pub(crate) fn usual_column(snapshot: &Snapshot) -> Result<String> {
    let (manifest, schema) = (&snapshot.manifest, &snapshot.manifest.schema);
    let indexed = manifest.indices.iter().filter(|index| IndexKind::Vector.is_type_of(index));
    let mut fields: BTreeSet<_> = indexed.flat_map(|index| index.fields.first()).collect();
    if fields.is_empty() {
        let all = schema.fields.iter().zip(snapshot.schema.fields());
        fields
            .extend(all.filter(|(_, own)| Shape::of(own.data_type()).is_some()).map(|it| &it.0.id));
    }
    let paths: Vec<_> = fields.into_iter().filter_map(|id| schema.path_of(*id)).collect();
    match &paths[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::invalid("the table has no column of vectors to search")),
        _ => {
            Err(Error::invalid(format!("say which column of vectors to search: one of {paths:?}")))
        }
    }
}

/// The nearest rows that have been measured for one query.
struct Best {
    /// One, unless rows have several vectors.
    targets: Vec<Target>,
    rows: Shortlist,
    least: f32,
    beyond: Option<f32>,
}

impl Best {
    /// No row that is farther is wanted.
    fn bar(&self) -> f32 {
        self.beyond.map_or(self.rows.bar(), |beyond| beyond.min(self.rows.bar()))
    }

    fn offer(&mut self, row: u64, distance: f32) {
        if distance >= self.least && self.beyond.is_none_or(|beyond| distance < beyond) {
            self.rows.offer(Candidate { distance, row, place: 0 });
        }
    }
}

pub(super) struct Search<'a> {
    pub snapshot: &'a Snapshot,
    pub request: &'a Nearest,
    pub column: &'a Column,
    pub k: usize,
}

/// How each of the rows that may be found is reached.
struct Route<'a> {
    metric: Metric,
    indexed: Vec<(VectorSegment<'a>, Vec<Stop>)>,
    scanned: Vec<Stop>,
    /// The names of indices of the column that are not used, and why.
    skipped: Vec<(&'a str, String)>,
}

impl Search<'_> {
    /// The segments of the first index of the column that has the metric, and that metric.
    fn choose<'a>(
        &'a self,
        catalogue: &'a Catalogue,
        route: &mut Route<'a>,
    ) -> Result<Vec<VectorSegment<'a>>> {
        let (mut metric, mut chosen) = (self.request.metric, Vec::<VectorSegment>::new());
        for listed in catalogue.segments.iter().filter(|it| it.is_of_vectors(self.column.field)) {
            let name = &listed.index.name;
            if listed.fragments.is_empty() {
                metric = metric.or(listed.family().map(|(_, metric)| metric));
                continue;
            }
            let segment = match listed.vectors(self.snapshot) {
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    metric = metric.or(listed.family().map(|(_, metric)| metric));
                    route.skipped.push((name, error.to_string()));
                    continue;
                }
                segment => segment.map_err(|error| listed.blame(error))?,
            };
            let own = segment.model().metric;
            if *metric.get_or_insert(own) != own {
                route.skipped.push((name, format!("its metric is {}", own.name())));
            } else if chosen.first().is_none_or(|first| first.listed.index.name == *name) {
                chosen.push(segment);
            }
        }
        route.metric = metric.unwrap_or(route.metric);
        Ok(chosen)
    }

    fn route<'a>(
        &'a self,
        catalogue: Option<&'a Catalogue>,
        stops: Vec<Stop>,
    ) -> Result<Route<'a>> {
        let (request, manifest) = (self.request, &self.snapshot.manifest);
        let metric = request.metric.unwrap_or(self.column.shape.usual_metric());
        let mut route = Route { metric, indexed: Vec::new(), scanned: stops, skipped: Vec::new() };
        let segments =
            catalogue.map(|it| self.choose(it, &mut route)).transpose()?.unwrap_or_default();
        let id = |stop: &Stop| manifest.fragments[stop.position].short_id();
        if request.indexed_only {
            let covered =
                segments.iter().fold(RoaringBitmap::new(), |all, it| all | &it.listed.fragments);
            route.scanned.retain(|stop| covered.contains(id(stop)));
        }
        for segment in
            segments.into_iter().filter(|_| request.use_index && request.recall != Some(1.0))
        {
            let covers = |stop: &mut Stop| segment.listed.fragments.contains(id(stop));
            let own: Vec<_> = route.scanned.extract_if(.., covers).collect();
            let rows: u64 = own.iter().map(|stop| stop.rows.len()).sum();
            let all = manifest.rows_in(&segment.listed.fragments);
            if rows < all && rows <= FEW_ROWS.max(all / FEW_IN) || self.k as u64 > rows / 2 {
                route.scanned.extend(own);
            } else {
                route.indexed.push((segment, own));
            }
        }
        Ok(route)
    }

    fn catalogue(&self) -> Result<Option<std::sync::Arc<Catalogue>>> {
        let snapshot = self.snapshot;
        (!snapshot.manifest.indices.is_empty()).then(|| Catalogue::of(snapshot)).transpose()
    }

    /// For each query, its nearest among the live rows of `stops` by their addresses, nearest first.
    pub(super) fn run(&self, stops: Vec<Stop>) -> Result<Vec<Vec<Candidate>>> {
        let catalogue = self.catalogue()?;
        let Route { metric, indexed, scanned, .. } = self.route(catalogue.as_deref(), stops)?;
        let (least, beyond) = self.request.distance_range;
        let least = least.unwrap_or(f32::NEG_INFINITY);
        let start =
            |targets| Mutex::new(Best { targets, rows: Shortlist::new(self.k), least, beyond });
        let all: Vec<_> =
            self.request.targets(self.column.shape, metric)?.into_iter().map(start).collect();
        exact::scan(self, &scanned, &all)?;
        for (segment, stops) in &indexed {
            let eligible = Eligible::new(
                self.snapshot,
                Some(segment.listed).zip(catalogue.as_deref()),
                stops,
            )?;
            let search = |best| indexed::search(self, segment, &eligible, &mut lock(best));
            let found = pool::map(&all, |best| Ok((!search(best)?).then_some(best)))?;
            exact::scan(self, stops, found.into_iter().flatten())?;
        }
        Ok(all.iter().map(|best| lock(best).rows.sorted()).collect())
    }

    /// Lines for a plan. The words are those that pylance's users look for.
    pub(super) fn explain(&self, stops: Vec<Stop>) -> Result<Vec<String>> {
        let catalogue = self.catalogue()?;
        let Route { metric, indexed, scanned, skipped } =
            self.route(catalogue.as_deref(), stops)?;
        let extent = |stops: &[Stop]| super::explain::extent(stops, self.snapshot);
        let (column, k) = (self.request.column.escape_debug(), self.k);
        let mut lines = vec![format!("Nearest: column={column}, k={k}, metric={}", metric.name())];
        for (segment, stops) in indexed {
            let (name, partitions) =
                (segment.listed.index.name.escape_debug(), segment.sizes().len());
            lines.push(format!(
                "ANNSubIndex: name={name}, {}; ANNIvfPartition: partitions={partitions}",
                extent(&stops)
            ));
        }
        lines.extend(
            (!scanned.is_empty()).then(|| format!("KNNVectorDistance: {}", extent(&scanned))),
        );
        lines.extend(
            skipped
                .iter()
                .map(|(name, why)| format!("Skipped index {}: {why}", name.escape_debug())),
        );
        Ok(lines)
    }
}
