//! The table functions that search: one table and one set of options, asked query after query.

use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray};
use arrow_schema::{DataType, Fields};
use arrow_select::concat::concat_batches;
use pennon::{Dataset, Nearest, Projection, Query, Result, Scan, TextQuery, TextSearch};
use serde::Deserialize;

use crate::{columns::Columns, invalid, options::Options, spark_types, table::Snapshot};

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SearchQuery {
    snapshot: Snapshot,
    /// A struct of a `vector` or a list of them, a `text`, or both.
    input: String,
    text_columns: Vec<String>,
    options: Options,
}

impl SearchQuery {
    /// The scan for a query of the right types, which is to be given the true one.
    fn template(self, dataset: &Dataset) -> Result<Template> {
        let (input, mut options) = (spark_types::parse(&self.input)?, self.options);
        let (rows, skipped) =
            (options.take("num_results")?.unwrap_or(10), options.take("offset")?.unwrap_or(0));
        let mut scan = dataset.scan().limit(rows).offset(skipped);
        if let Some(filter) = options.take::<String>("filter")? {
            scan = scan.filter(filter.as_str());
        }
        let prefilter = options.take("prefilter")?.unwrap_or(true);
        let indexed_only = options.take("fast_search")?.unwrap_or(false);
        let mut k = None;
        if input.len() == 2 {
            k = options
                .take::<u64>("candidates")?
                .map(|k| k.max(rows.saturating_add(skipped)) as usize);
            if options.take::<f64>("rrf_k")?.is_some_and(|k| k != 60.0) {
                return Err(invalid("rrf_k is always 60"));
            }
        }
        let mut nearest = None;
        if input.find("vector").is_some() {
            let own = nearest.insert(by_vector(dataset, &mut options)?);
            (own.k, own.prefilter, own.indexed_only) = (k, prefilter, indexed_only);
        }
        let text = input.find("text").map(|_| {
            let mut own = TextSearch::from("");
            (own.k, own.prefilter, own.indexed_only) = (k, prefilter, indexed_only);
            own
        });
        options.finish(&[])?;
        let text_columns = match self.text_columns.is_empty() && text.is_some() {
            true => dataset.usual_text_columns()?,
            false => self.text_columns,
        };
        Ok(Template { scan, nearest, text, text_columns, input })
    }

    /// Checks it, and gives the columns that it adds to the table's, in Spark's JSON.
    pub fn describe(self) -> Result<String> {
        let dataset = self.snapshot.planned()?;
        Ok(spark_types::show(&self.template(&dataset)?.scores(&dataset)?).to_string())
    }
}

fn by_vector(dataset: &Dataset, options: &mut Options) -> Result<Nearest> {
    let column =
        options.take("vector_column")?.map_or_else(|| dataset.usual_vector_column(), Ok)?;
    let mut nearest = Nearest::new(column, Query::one::<f32>(&[]));
    nearest.metric = options.metric()?;
    nearest.recall = options.take("recall")?;
    nearest.distance_range = (options.take("lower_bound")?, options.take("upper_bound")?);
    nearest.use_index = !options.take("bypass_vector_index")?.unwrap_or(false);
    nearest.nprobes = options.take("nprobes")?;
    nearest.refine_factor = options.take("refine_factor")?;
    nearest.ef = options.take("ef")?;
    Ok(nearest)
}

struct Template {
    scan: Scan,
    nearest: Option<Nearest>,
    text: Option<TextSearch>,
    text_columns: Vec<String>,
    input: Fields,
}

impl Template {
    fn asking(&self, vector: Option<Query>, words: &str) -> Scan {
        let mut scan = self.scan.clone();
        if let Some((mut nearest, query)) = self.nearest.clone().zip(vector) {
            nearest.query = query;
            scan = scan.nearest(nearest);
        }
        if let Some(mut text) = self.text.clone() {
            text.query =
                TextQuery::Typed { text: words.into(), columns: self.text_columns.clone() };
            scan = scan.matching(text);
        }
        scan
    }

    /// The columns that come with any rows that it finds.
    fn scores(&self, dataset: &Dataset) -> Result<Fields> {
        let mut vector = None;
        if let Some((nearest, (_, given))) = self.nearest.as_ref().zip(self.input.find("vector")) {
            let column = dataset.scan().project(Projection::columns([&nearest.column])).schema()?;
            let ones = vec![1.0; width(column.field(0).data_type())];
            let is_nested =
                matches!(given.data_type(), DataType::List(item) if item.data_type().is_nested());
            vector = Some(if is_nested { Query::many([ones]) } else { Query::one(&ones) });
        }
        Ok(self.asking(vector, "").project(Projection::none()).schema()?.fields().clone())
    }
}

/// That of the vectors in a column. A search refuses any other column.
fn width(column: &DataType) -> usize {
    match column {
        DataType::FixedSizeList(_, width) => *width as usize,
        DataType::List(item) | DataType::LargeList(item) => width(item.data_type()),
        _ => 1,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchTask {
    query: SearchQuery,
    /// The columns that are wanted.
    schema: String,
}

pub struct Searcher {
    template: Template,
    columns: Columns,
}

impl Searcher {
    pub fn open(SearchTask { query, schema }: SearchTask) -> Result<Self> {
        let dataset = query.snapshot.open()?;
        let mut template = query.template(&dataset)?;
        let columns =
            Columns::new(&dataset, &spark_types::parse(&schema)?, &template.scores(&dataset)?)?;
        template.scan = template.scan.project(columns.projection.clone());
        Ok(Self { template, columns })
    }

    pub fn input_type(&self) -> DataType {
        DataType::Struct(self.template.input.clone())
    }

    /// The rows for the one query in `input`, as a struct. A null finds none.
    pub fn search(&mut self, input: &ArrayRef) -> Result<Option<ArrayRef>> {
        let input = input.as_struct();
        if input.columns().iter().any(|part| part.is_null(0)) {
            return Ok(None);
        }
        let vector = input
            .column_by_name("vector")
            .map(|it| Query::from_arrow(&it.as_list::<i32>().value(0)));
        let words = input.column_by_name("text").map_or("", |it| it.as_string::<i64>().value(0));
        let batches = self.template.asking(vector.transpose()?, words).collect()?;
        let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(None) };
        self.columns.convert(&concat_batches(&schema, &batches)?).map(Some)
    }
}
