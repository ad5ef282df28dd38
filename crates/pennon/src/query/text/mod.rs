//! The rows that best match some words, by BM25.
//!
//! A query of one column is pruned as a whole. Where it has several, the parts of each are searched
//! apart: for their best rows if the best column counts, and otherwise for all.

mod column;
mod combined;
mod request;
mod route;

use std::{collections::HashSet, sync::Arc};

use arrow_schema::DataType;
use pennon_text::{Corpus, Documents, Hit, Plan, Source, Tokenizer, Top};

use crate::{
    Error, ErrorKind, Result,
    index::{Catalogue, IndexKind, holds_text, lead_to_text, texts},
    read::{self, Projection, Stop},
    snapshot::{RowKeys, Snapshot},
};
use column::Column;
pub use request::{Match, TEXT_QUERY_DEPTH, TextQuery, TextSearch};
use route::Route;

/// The path, as the schema spells it, and the id of a column that can be searched.
fn find_column(snapshot: &Snapshot, name: &str) -> Result<(String, i32)> {
    let ((path, id), manifest) = (read::find_field(snapshot, name)?, &snapshot.manifest);
    let chain = manifest.schema.resolve(&path)?;
    let (field, above) = chain.split_last().expect("a path has a field");
    let values = match field.stored_type()? {
        DataType::Dictionary(_, values) => *values,
        own => own,
    };
    if holds_text(&values) && lead_to_text(above) && !field.walk().any(|own| own.is_json()) {
        return Ok((manifest.schema.path_of(id).unwrap_or(path), id));
    }
    let held = &field.logical_type;
    let message = format!(
        "only text and lists of text can be searched for words, in structs and lists of structs; not {name:?} ({held})"
    );
    Err(Error::new(ErrorKind::SchemaMismatch, message))
}

/// What a search of `column` sees in some rows.
pub(crate) fn take_texts(
    snapshot: &Snapshot,
    column: &str,
    rows: RowKeys,
) -> Result<Vec<Option<String>>> {
    let (projection, mut all) =
        (Projection::fields([find_column(snapshot, column)?.0]), Vec::new());
    for batch in read::take_batches(snapshot, rows, &projection)? {
        all.extend(texts(batch.column(0))?.iter().map(|text| text.map(Into::into)));
    }
    Ok(all)
}

fn indexed_columns(snapshot: &Snapshot) -> Vec<String> {
    let indices = snapshot.manifest.indices.iter().filter(|it| IndexKind::Inverted.is_type_of(it));
    let mut fields: Vec<_> = indices.flat_map(|index| index.fields.first()).collect();
    fields.sort_unstable();
    fields.dedup();
    fields.into_iter().filter_map(|id| snapshot.manifest.schema.path_of(*id)).collect()
}

/// Those that have an index of text, or else all that hold text.
pub(crate) fn usual_columns(snapshot: &Snapshot) -> Result<Vec<String>> {
    let (mut columns, schema) = (indexed_columns(snapshot), &snapshot.manifest.schema);
    if columns.is_empty() {
        columns.extend(schema.fields.iter().filter_map(|field| schema.path_of(field.id)));
        columns.retain(|path| find_column(snapshot, path).is_ok());
    }
    let none = || Error::invalid("the table has no column of text to search; name a nested field");
    Some(columns).filter(|columns| !columns.is_empty()).ok_or_else(none)
}

/// That by which a column is searched.
pub(crate) fn tokenizer(snapshot: &Snapshot, column: &str) -> Result<Arc<Tokenizer>> {
    let (field, catalogue) = (find_column(snapshot, column)?.1, Catalogue::of(snapshot)?);
    Ok(Route::of(snapshot, &catalogue, field, false)?
        .tokenizer
        .unwrap_or_else(route::plain_tokenizer))
}

/// A query that has been checked against a version.
#[derive(Debug)]
pub(super) struct Checked {
    query: TextQuery,
    /// The path and the id of each of its columns.
    columns: Vec<(String, i32)>,
}

struct Finder<'a>(&'a Snapshot, Vec<(String, i32)>);

impl request::Columns for Finder<'_> {
    fn find(&mut self, name: &str) -> Result<String> {
        let column = find_column(self.0, name)?;
        self.1.extend((!self.1.contains(&column)).then(|| column.clone()));
        Ok(column.0)
    }

    fn indexed(&self) -> Result<Vec<String>> {
        let none = "the table has no INVERTED index; build one, or name the columns to search";
        Some(indexed_columns(self.0))
            .filter(|own| !own.is_empty())
            .ok_or_else(|| Error::invalid(none))
    }
}

impl Checked {
    pub(super) fn new(snapshot: &Snapshot, query: &TextQuery) -> Result<Self> {
        let mut finder = Finder(snapshot, Vec::new());
        Ok(Self { query: query.resolved(&mut finder, 0)?, columns: finder.1 })
    }
}

/// That of `query`. `own` is asked first about each part, and has to answer for those with none within.
fn plan_of(
    query: &TextQuery,
    own: &mut dyn FnMut(&TextQuery) -> Result<Option<Plan>>,
) -> Result<Plan> {
    if let Some(plan) = own(query)? {
        return Ok(plan);
    }
    let mut all =
        |parts: &[TextQuery]| parts.iter().map(|it| plan_of(it, own)).collect::<Result<Vec<_>>>();
    Ok(match query {
        TextQuery::Best(parts) => Plan::Best(all(parts)?),
        TextQuery::Boost { positive, negative, negative_boost } => Plan::All {
            required: vec![plan_of(positive, own)?],
            optional: plan_of(negative, own)?.into(),
            factor: -negative_boost,
            excluded: Plan::NOTHING.into(),
        },
        TextQuery::Boolean { must, should, must_not } => {
            let (required, optional) = match (all(must)?, Plan::Sum(all(should)?)) {
                (must, should) if must.is_empty() => (vec![should], Plan::NOTHING),
                both => both,
            };
            let (optional, excluded) = (optional.into(), Plan::Sum(all(must_not)?).into());
            Plan::All { required, optional, factor: 1.0, excluded }
        }
        _ => unreachable!("it has no query within"),
    })
}

pub(super) struct Search<'a> {
    pub snapshot: &'a Snapshot,
    pub request: &'a TextSearch,
    pub checked: &'a Checked,
    pub catalogue: Arc<Catalogue>,
}

/// Queries with none within, each after its text.
type Leaves<'a> = Vec<(&'a str, &'a TextQuery)>;

impl Search<'_> {
    /// The matches and phrases of one column.
    fn leaves(&self, path: &str) -> Leaves<'_> {
        let leaves = self.checked.query.leaves().into_iter();
        let own = |leaf| {
            TextQuery::text_and_column(leaf).filter(|it| it.1 == path).map(|it| (it.0, leaf))
        };
        leaves.filter_map(own).collect()
    }

    fn route(&self, path: &str, leaves: &Leaves) -> Result<Route<'_>> {
        let field =
            self.checked.columns.iter().find(|own| own.0 == path).expect("it was checked").1;
        let has_phrase = leaves.iter().any(|(_, leaf)| matches!(leaf, TextQuery::Phrase { .. }));
        let mut route = Route::of(self.snapshot, &self.catalogue, field, has_phrase)?;
        leaves.iter().for_each(|(text, _)| route.check_words(text));
        Ok(route)
    }

    /// The `most` best among the live rows of `stops`, by their addresses.
    pub(super) fn run(&self, stops: &[Stop], most: usize) -> Result<Vec<Hit>> {
        let mut columns = Vec::new();
        for (path, _) in &self.checked.columns {
            let leaves = self.leaves(path);
            if !leaves.is_empty() {
                let route = self.route(path, &leaves)?;
                let tokenizer = route.tokenizer.clone().unwrap_or_else(route::plain_tokenizer);
                columns.push((
                    path.as_str(),
                    Column::open(self, (path, tokenizer), route, &leaves, stops)?,
                ));
            }
        }
        self.best(&self.checked.query, (&columns, stops), most)
    }

    fn best(
        &self,
        query: &TextQuery,
        among: (&[(&str, Column)], &[Stop]),
        most: usize,
    ) -> Result<Vec<Hit>> {
        let only = query.only_column();
        if let Some((_, column)) = among.0.iter().find(|(path, _)| Some(*path) == only) {
            return column.search(query, most);
        }
        match query {
            TextQuery::Combined { text, columns, all_words } => {
                let columns = self.combined_columns(&vec![(text, query)], columns, among.1)?;
                combined::search(&columns, text, *all_words, most)
            }
            TextQuery::Best(parts) => {
                let each = parts.iter().map(|part| self.best(part, among, most));
                let (mut all, mut met) =
                    (each.collect::<Result<Vec<_>>>()?.concat(), HashSet::new());
                all.sort();
                Ok(all.into_iter().filter(|hit| met.insert(hit.row)).take(most).collect())
            }
            _ => joined(query, most, |part| self.best(part, among, usize::MAX)),
        }
    }

    /// They share a tokenizer.
    fn combined_columns(
        &self,
        leaves: &Leaves,
        named: &[(String, f32)],
        stops: &[Stop],
    ) -> Result<Vec<(Column<'_>, f32)>> {
        let routes =
            named.iter().map(|(path, _)| self.route(path, leaves)).collect::<Result<Vec<_>>>()?;
        let mut tokenizers = routes.iter().filter_map(|route| route.tokenizer.clone());
        let tokenizer = tokenizers.next().unwrap_or_else(route::plain_tokenizer);
        if tokenizers.any(|other| other != tokenizer) {
            return Err(Error::invalid(
                "columns cannot be combined, as their indices have different tokenizers",
            ));
        }
        let open = |((path, weight), route): (&(String, f32), _)| {
            Ok((Column::open(self, (path, tokenizer.clone()), route, leaves, stops)?, *weight))
        };
        named.iter().zip(routes).map(open).collect()
    }

    /// Lines for a plan. The words are those that pylance's users look for.
    pub(super) fn explain(&self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for (path, _) in &self.checked.columns {
            let route = self.route(path, &self.leaves(path))?;
            let extent = |fragments: &roaring::RoaringBitmap| {
                let stops = self.snapshot.manifest.positions_of(fragments).into_iter();
                super::explain::extent(
                    &Vec::from_iter(stops.map(|at| Stop::whole(self.snapshot, at))),
                    self.snapshot,
                )
            };
            let (column, scanned) =
                (path.escape_debug(), route.scanned(&self.catalogue, self.request.indexed_only));
            for segment in &route.segments {
                let (name, extent) =
                    (segment.listed.index.name.escape_debug(), extent(&segment.fragments()));
                lines.push(format!("MatchQuery: column={column}, index={name}, {extent}"));
            }
            lines.extend(
                (!scanned.is_empty())
                    .then(|| format!("FlatMatchQuery: column={column}, {}", extent(&scanned))),
            );
            for (listed, why) in route.skipped {
                lines.push(format!("Skipped index {}: {why}", listed.index.name.escape_debug()));
            }
        }
        Ok(lines)
    }
}

/// The `most` best rows for a query of several columns. `all` gives every row of a part of it.
fn joined(
    query: &TextQuery,
    most: usize,
    all: impl Fn(&TextQuery) -> Result<Vec<Hit>>,
) -> Result<Vec<Hit>> {
    let is_apart = |part: &TextQuery| {
        matches!(part, TextQuery::Combined { .. }) || part.only_column().is_some()
    };
    let mut each = Vec::new();
    plan_of(query, &mut |part| {
        each.extend(is_apart(part).then(|| all(part)).transpose()?);
        Ok(is_apart(part).then_some(Plan::NOTHING))
    })?;
    // The rows are then the documents of a partition that has no terms.
    let mut rows: Vec<_> = each.iter().flatten().map(|hit| hit.row).collect();
    rows.sort_unstable();
    rows.dedup();
    let mut each = each.into_iter().map(|mut hits| {
        hits.sort_unstable_by_key(|hit| hit.row);
        let document = |hit: &Hit| (rows.partition_point(|row| *row < hit.row) as u32, hit.score);
        Plan::Scored(hits.iter().map(document).collect())
    });
    let plan = plan_of(query, &mut |part| Ok(is_apart(part).then(|| each.next()).flatten()))?;
    let (documents, mut top) = (&Documents::new(&vec![0; rows.len()], false), Top::new(most));
    let source = Source { documents, lists: &[], corpus: Corpus::default(), weights: &[] };
    pennon_text::search(&plan, &source, &mut top, &|document| Some(rows[document as usize]));
    Ok(top.sorted())
}
