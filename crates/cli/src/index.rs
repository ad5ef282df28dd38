//! The `index` command, and the list of indices that `show` has too.

use std::sync::Arc;

use pennon::{
    At, Dataset, IndexInfo, IndexKind, IndexOptions, IndexProgress, IndexStage, Metric,
    OptimizeOptions, Result, TextOptions, TokenizerOptions,
};
use serde_json::json;

use crate::{
    interrupt,
    output::{Heading, Output},
    table::{Table, Version},
    terminal::{self, Progress, count, size},
};

#[derive(clap::Subcommand)]
pub(crate) enum Index {
    /// Index a column or a nested field
    Create(Create),
    /// List the indices, and the rows that each covers
    List {
        #[command(flatten)]
        version: Version,
        #[command(flatten)]
        table: Table,
    },
    /// Index the rows that indices do not cover yet
    Update {
        /// Build vector indices again, with new centroids
        #[arg(long)]
        retrain: bool,
        #[command(flatten)]
        memory: Memory,
        #[command(flatten)]
        table: Table,
        /// The indices to update [default: all]
        #[arg(value_name = "NAME", help_heading = None)]
        names: Vec<String>,
    },
    /// Drop an index
    Drop {
        #[command(flatten)]
        table: Table,
        /// The index's name
        #[arg(help_heading = None)]
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Create {
    /// btree, bitmap, label_list, ngram, bloomfilter or zonemap; for text search inverted; or for vectors
    /// ivf_rq, ivf_sq, ivf_pq, ivf_flat or ivf_hnsw_sq [default: btree, or what suits the vectors]
    #[arg(long = "type", short = 't', value_name = "KIND")]
    kind: Option<String>,
    /// For vectors: l2, cosine, dot or hamming [default: l2, or hamming for bytes]
    #[arg(long)]
    metric: Option<Metric>,
    /// For vectors: how many partitions [default: by the number of rows]
    #[arg(long, value_name = "N")]
    partitions: Option<usize>,
    #[command(flatten)]
    text: Text,
    /// The index's name [default: the column's, followed by _idx]
    #[arg(long)]
    name: Option<String>,
    /// Take the place of an index of that name
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    table: Table,
    /// A column, or a nested field such as to.city
    #[arg(help_heading = None)]
    column: String,
}

#[derive(clap::Args)]
struct Text {
    /// For text: simple, whitespace, raw or ngram; or for Chinese, Japanese and Thai icu [default: simple]
    #[arg(long, value_name = "NAME")]
    tokenizer: Option<String>,
    /// For text: whose stems and stop words [default: English]
    #[arg(long)]
    language: Option<String>,
    /// For text: index stop words too
    #[arg(long)]
    keep_stop_words: bool,
    /// For text: a smaller index, which cannot find phrases
    #[arg(long)]
    no_positions: bool,
}

impl Text {
    fn options(self, kind: IndexKind) -> TextOptions {
        let mut own = TextOptions::default();
        own.tokenizer = self.tokenizer.map(TokenizerOptions::new).unwrap_or_default();
        own.tokenizer.language = self.language.unwrap_or(own.tokenizer.language);
        own.tokenizer.remove_stop_words &= !self.keep_stop_words;
        let has_words = kind == IndexKind::Inverted && own.tokenizer.base_tokenizer != "ngram";
        own.with_position = has_words && !self.no_positions;
        own
    }
}

#[derive(clap::Args)]
pub(crate) struct Memory {
    /// Sort this much in memory, and the rest in the temporary folder [default: 256]
    #[arg(long, value_name = "MIB")]
    memory: Option<u32>,
}

impl Memory {
    fn bytes(&self) -> Option<usize> {
        self.memory.map(|mebibytes| (mebibytes as usize) << 20)
    }
}

/// Draws a bar until it is dropped, and lets Ctrl-C remove what was written.
fn progress() -> Option<Arc<dyn Fn(IndexProgress) + Send + Sync>> {
    interrupt::defer();
    let progress = Progress::of_rows("reading", Some(0));
    Some(Arc::new(move |IndexProgress { stage, rows_done, rows, .. }| {
        let Progress(bar) = &progress;
        bar.set_message(if stage == IndexStage::Reading { "reading" } else { "writing" });
        bar.set_length(rows);
        bar.set_position(rows_done);
    }))
}

impl Index {
    pub fn run(self, out: &mut Output) -> Result<()> {
        match self {
            Self::Create(Create {
                kind,
                metric,
                partitions,
                text,
                name,
                replace,
                memory,
                table,
                column,
            }) => {
                let (kind, before) =
                    (kind.map(|it| it.parse()).transpose()?, table.open(At::Latest)?);
                let kind = kind.map_or_else(|| before.usual_index_kind(&column), Ok)?;
                let mut options = IndexOptions::new(column, kind);
                (options.vector.metric, options.vector.partitions) = (metric, partitions);
                (options.name, options.replace, options.text) = (name, replace, text.options(kind));
                (options.memory_bytes, options.progress) = (memory.bytes(), progress());
                let after = before.create_index(&options)?;
                drop(options);
                // An index that another writer has made meanwhile comes before it.
                let made = after.indices()?.pop();
                made.iter().try_for_each(|index| report(out, "created", index, &after))
            }
            Self::List { version, table } => {
                let indices = table.open(version.at())?.indices()?;
                match out.json {
                    true => {
                        indices.iter().try_for_each(|it| out.json_line(&as_json(it).to_string()))
                    }
                    false if indices.is_empty() => out.line("no indices"),
                    false => print_table(out, &indices),
                }
            }
            Self::Update { retrain, memory, table, names } => {
                update(out, &table.open(At::Latest)?, names, memory, retrain)
            }
            Self::Drop { table, name } => {
                let version = table.open(At::Latest)?.drop_index(&name)?.version();
                out.result(
                    json!({"dropped": name, "version": version}),
                    format_args!("dropped the index {name}; the table is at version {version}"),
                )
            }
        }
    }
}

fn update(
    out: &mut Output,
    before: &Dataset,
    names: Vec<String>,
    memory: Memory,
    retrain: bool,
) -> Result<()> {
    let mut options = OptimizeOptions::default();
    (options.names, options.retrain) = ((!names.is_empty()).then(|| names.clone()), retrain);
    (options.memory_bytes, options.progress) = (memory.bytes(), progress());
    let (after, old) = (before.optimize_indices(&options)?, before.indices()?);
    drop(options);
    for index in after.indices()?.iter().filter(|it| names.is_empty() || names.contains(&it.name)) {
        match &index.unusable {
            Some(why) => terminal::note(format_args!("{} was not updated: {why}", index.name)),
            None if old.contains(index) => report(out, "unchanged", index, &after)?,
            None => report(out, "updated", index, &after)?,
        }
    }
    Ok(())
}

fn report(out: &mut Output, done: &str, index: &IndexInfo, table: &Dataset) -> Result<()> {
    let (mut json, version) = (as_json(index), table.version());
    (json["status"], json["version"]) = (done.into(), version.into());
    let (IndexInfo { name, type_name, .. }, rows) = (index, count(index.indexed_rows, "row"));
    let bytes = size(index.bytes);
    out.result(
        json,
        format_args!(
            "{name} {done}: {type_name}, {rows}, {bytes}; the table is at version {version}"
        ),
    )
}

pub(crate) fn as_json(index: &IndexInfo) -> serde_json::Value {
    json!({
        "name": index.name, "type": index.type_name, "columns": index.columns,
        "indexed_rows": index.indexed_rows, "unindexed_rows": index.unindexed_rows,
        "segments": index.segments.len(), "bytes": index.bytes, "unusable": index.unusable,
    })
}

pub(crate) fn print_table(out: &mut Output, indices: &[IndexInfo]) -> Result<()> {
    let row = |index: &IndexInfo| {
        let all = index.indexed_rows + index.unindexed_rows;
        // Rounded down, so that only all rows are 100%.
        let share = (100 * index.indexed_rows).checked_div(all).unwrap_or(100);
        let unused = if index.unusable.is_some() { " (not used)" } else { "" };
        vec![
            index.name.clone(),
            format!("{}{unused}", index.type_name),
            index.columns.join(", "),
            format!("{share}%"),
            index.unindexed_rows.to_string(),
            index.segments.len().to_string(),
            size(index.bytes),
        ]
    };
    let headings = ["index", "type", "column", "coverage", "unindexed rows", "segments", "bytes"];
    let headings = headings.map(|name| Heading { name, is_number: !headings[..3].contains(&name) });
    out.wrapped_table(&headings, indices.iter().map(row).collect())
}
