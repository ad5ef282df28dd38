//! CSV files to batches. Columns of several files are matched by name.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow_array::RecordBatch;
use arrow_schema::{Field, Fields, Schema, SchemaRef};
use pennon::Result;

use super::{
    args::TextArgs,
    cell::{Cell, DecimalMark},
    csv_dialect::{self, Dialect},
    csv_records::{Record, Splitter},
    decode::Lines,
    limits::{BATCH_BYTES, BATCH_ROWS, MAX_COLUMNS},
    plan::ColumnPlan,
    survey::Survey,
};
use crate::{
    failure::invalid,
    import::{source::Source, stream::Stream},
    terminal::{count, note},
};

/// `table` has the fields of the table being appended to, if any.
pub(in crate::import) fn read(
    sources: Vec<Source>,
    args: &TextArgs,
    table: &Fields,
) -> Result<Stream> {
    let mut columns = Columns::default();
    let mut files = Vec::new();
    for source in sources {
        let (dialect, fields) = columns.survey(&source, args).map_err(|e| e.within(&source))?;
        files.push((source, (dialect, fields)));
    }
    let mark =
        args.csv.decimal_mark.or_else(|| columns.decimal_mark(files[0].1.0.syntax.delimiter));
    let plan =
        |(name, survey): &(String, Survey)| survey.plan(name, args.wanted(name, table), mark);
    let plans: Arc<[ColumnPlan]> = columns.surveys.iter().map(plan).collect();
    let fields: Fields =
        plans.iter().map(|p| Field::new(&p.name, p.data_type.clone(), true)).collect();
    let declared = args.schema(&fields)?;
    let (schema, args) = (Arc::new(Schema::new(fields)), args.clone());
    Ok(Stream::of_files(declared, files, move |source, (dialect, fields)| {
        let mut rows = Rows::open(source, dialect, args.clone())?;
        let (plans, schema, mut records) = (plans.clone(), schema.clone(), Vec::new());
        Ok(std::iter::from_fn(move || {
            rows.batch(&mut records, &schema, &plans, &fields).transpose()
        }))
    }))
}

/// The columns of all the files, in order of first appearance.
#[derive(Default)]
struct Columns {
    surveys: Vec<(String, Survey)>,
    by_name: HashMap<String, usize>,
}

/// For each column that a file has, the index of its field.
type FieldOfColumn = HashMap<usize, usize>;

impl Columns {
    fn survey(&mut self, source: &Source, args: &TextArgs) -> Result<(Dialect, FieldOfColumn)> {
        let dialect = csv_dialect::sniff(source, args)?;
        let (known, width) = (self.surveys.len(), dialect.names.len());
        if known + width > MAX_COLUMNS {
            return Err(invalid(format!("there are more than {MAX_COLUMNS} columns")));
        }
        let columns: Vec<usize> =
            distinct_names(source, &dialect.names).map(|n| self.index(n, args)).collect();
        let mut rows = Rows::open(source, dialect, args.clone())?;
        let (mut record, mut used, mut total) = (Record::default(), 0, None);
        while rows.next(&mut record)? {
            let file_and_line = || format!("{source}, line {}", record.line);
            for (field, &column) in columns.iter().enumerate() {
                self.surveys[column].1.observe(rows.cell(&record, field), file_and_line);
            }
            used = used.max(record.used());
            total = is_total(record.get(0)).then_some(record.line);
        }
        rows.remark(source, total);
        let mut fields: FieldOfColumn = columns.iter().copied().zip(0..).collect();
        // Separators at the ends of lines make columns with no name and no values.
        for field in (used.max(1)..width).rev() {
            if !rows.dialect.names[field].is_empty() || columns[field] < known {
                break;
            }
            fields.remove(&columns[field]);
            self.by_name.remove(&self.surveys.remove(columns[field]).0);
        }
        if known > 0 && (self.surveys.len() > known || fields.len() < known) {
            note(format_args!(
                "{source} has other columns than the files before it; gaps are null"
            ));
        }
        Ok((rows.dialect, fields))
    }

    fn index(&mut self, name: String, args: &TextArgs) -> usize {
        *self.by_name.entry(name).or_insert_with_key(|name| {
            self.surveys.push((name.clone(), Survey::of_csv(args)));
            self.surveys.len() - 1
        })
    }

    /// The mark that some column needs and none contradicts.
    fn decimal_mark(&self, delimiter: u8) -> Option<DecimalMark> {
        let proof = |mark| self.surveys.iter().find(|(_, survey)| survey.proves(mark));
        match (proof(DecimalMark::Point), proof(DecimalMark::Comma)) {
            (Some(_), None) => {
                let (name, _) =
                    self.surveys.iter().find(|(_, survey)| survey.groups_thousands())?;
                note(format_args!(
                    "read numbers with their thousands grouped, as in column '{name}'; \
                     --type {name}=string keeps them as written"
                ));
                Some(DecimalMark::Point)
            }
            // Between commas, "1,2" is as likely to be a list.
            (None, Some((name, _))) if delimiter != b',' => {
                note(format_args!(
                    "read numbers with a decimal comma, as in column '{name}'; \
                     --decimal-mark point keeps such values as text"
                ));
                Some(DecimalMark::Comma)
            }
            (None, None) if delimiter == b';' => {
                self.surveys.iter().for_each(|(name, survey)| survey.doubt_decimal_point(name));
                None
            }
            _ => None,
        }
    }
}

/// Fills in missing names, and numbers repeated ones.
fn distinct_names<'a>(source: &'a Source, names: &'a [String]) -> impl Iterator<Item = String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut uses = HashMap::new();
    names.iter().zip(1..).map(move |(given, position)| {
        let count = uses.entry(given).and_modify(|count| *count += 1).or_insert(1);
        if !given.is_empty() && *count == 1 {
            return given.clone();
        }
        let mut name = if given.is_empty() {
            format!("column_{position}")
        } else {
            format!("{given}_{count}")
        };
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        if !given.is_empty() {
            note(format_args!("{source}: the name '{given}' is repeated, so one is now '{name}'"));
        }
        name
    })
}

fn is_total(first_cell: &str) -> bool {
    let word = first_cell.trim().trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|total| word.eq_ignore_ascii_case(total))
}

/// The data rows of one file.
struct Rows {
    lines: Lines,
    splitter: Splitter,
    dialect: Dialect,
    args: TextArgs,
    empty_rows: u64,
}

impl Rows {
    fn open(source: &Source, dialect: Dialect, args: TextArgs) -> Result<Self> {
        let mut lines = Lines::open(source, &args)?;
        while lines.number + 1 < dialect.first_line && lines.next()?.is_some() {}
        let mut splitter = Splitter::new(dialect.syntax);
        if !args.csv.no_header {
            splitter.read(&mut Record::default(), &mut lines, &args)?;
        }
        splitter.keeps_blank_lines = dialect.is_literal && dialect.names.len() == 1;
        Ok(Self { lines, splitter, dialect, args, empty_rows: 0 })
    }

    /// An empty cell is null, and a pair of quotes empty text. But in a file of one column, where
    /// an empty cell would be a blank line, that is how most programs write a null; so it is in
    /// a file that quotes everything.
    fn cell<'a>(&self, record: &'a Record, field: usize) -> Cell<'a> {
        let Dialect { is_literal, quotes_all, .. } = self.dialect;
        let is_text = || record.is_quoted(field) && !quotes_all && (record.len() > 1 || is_literal);
        match record.get(field) {
            text if text.is_empty() && !is_text() || self.args.is_null(text) => Cell::Null,
            text => Cell::Text(text),
        }
    }

    fn next(&mut self, record: &mut Record) -> Result<bool> {
        let width = self.dialect.names.len();
        while self.splitter.read(record, &mut self.lines, &self.args)? {
            let used = record.used();
            let is_meant = self.args.csv.keep_empty_rows
                || record.len() == width && (width == 1 || self.dialect.is_literal)
                || used == 0 && record.len() == width && (0..width).any(|at| record.is_quoted(at));
            if used == 0 && !is_meant {
                self.empty_rows += 1;
            } else if self.dialect.fenced && used == 1 && record.get(0).trim() == "```" {
            } else if used > width || (record.len() < width && !self.args.csv.pad_rows) {
                return Err(self.ragged(record));
            } else {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn ragged(&self, record: &Record) -> pennon::Error {
        let (line, width) = (record.line, self.dialect.names.len());
        let cure = match record.len() < width {
            true => "fill it with nulls with --pad-rows",
            false => "put quotes around a field that holds the separator",
        };
        invalid(format!(
            "line {line} has {}, but line {} has {width}; {cure}, leave it out with \
             --skip-lines {line}, or set --header-line or --delimiter",
            count(record.len() as u64, "field"),
            self.dialect.first_line
        ))
    }

    fn remark(&self, source: &Source, total: Option<u64>) {
        if self.empty_rows > 0 {
            let rows = count(self.empty_rows, "empty row");
            note(format_args!("{source}: left out {rows}; --keep-empty-rows keeps them"));
        }
        if let Some(line) = total {
            note(format_args!(
                "{source}, line {line}: this looks like a row of totals; \
                 --skip-lines {line} leaves it out"
            ));
        }
    }

    /// `records` is scratch space.
    fn batch(
        &mut self,
        records: &mut Vec<Record>,
        schema: &SchemaRef,
        plans: &[ColumnPlan],
        fields: &FieldOfColumn,
    ) -> Result<Option<RecordBatch>> {
        records.resize_with(BATCH_ROWS, Record::default);
        let (mut rows, mut bytes) = (0, 0);
        while rows < BATCH_ROWS && bytes < BATCH_BYTES && self.next(&mut records[rows])? {
            bytes += records[rows].bytes() + 8 * plans.len();
            rows += 1;
        }
        if rows == 0 {
            return Ok(None);
        }
        let columns = plans.iter().enumerate().map(|(column, plan)| {
            let field = fields.get(&column).copied().unwrap_or(usize::MAX);
            let cells = records[..rows].iter().map(|r| (r.line, self.cell(r, field)));
            plan.build(&cells.collect::<Vec<_>>())
        });
        Ok(Some(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?))
    }
}
