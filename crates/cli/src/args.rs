//! The commands, with the examples that `--help` shows. Each one's flags are beside its code.

use clap::{Parser, Subcommand};

use crate::{branch, export, import, index, inspect, list, maintain, search};

/// Read, write and look after Lance tables
#[derive(Parser)]
#[command(
    name = "pennon",
    bin_name = "pennon",
    version,
    after_help = "\
Examples:
  pennon import parcels.csv parcels.lance
  pennon show parcels.lance
  pennon head parcels.lance --where 'weight_kg > 5' --columns id,city

A TABLE is a path, a URI such as s3://bucket/parcels.lance, or a name with --namespace.

Exit codes: 0 done, 1 failed, 2 bad usage, 3 not found, 4 bad input, 5 exists or conflicts,
6 damaged, 7 unsupported, 8 commit unconfirmed, 130 interrupted."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON: one object a line
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write CSV, JSON Lines, Parquet or Arrow files, or a folder of any files, to a table
    #[command(after_help = "\
Examples:
  pennon import parcels.csv parcels.lance
  pennon import may.csv june.csv.gz parcels.lance --mode append
  pennon import items.jsonl items.lance --vector embedding
  pennon import photos/ photos.lance
  zstdcat log.jsonl.zst | pennon import - log.lance")]
    Import(Box<import::Import>),
    /// Write a table's rows to a Parquet, CSV, JSON Lines or Arrow file, or its blobs to a folder
    #[command(after_help = "\
Examples:
  pennon export parcels.lance parcels.parquet
  pennon export parcels.lance heavy.csv --where 'weight_kg > 5' --order-by city,id
  pennon export photos.lance unpacked/
  pennon export parcels.lance - --format jsonl")]
    Export(export::Export),
    /// Describe a table: rows, versions, each column's type, size and encoding, and indices
    #[command(after_help = "\
Examples:
  pennon show parcels.lance
  pennon show parcels.lance --version 1 --where fragile --json")]
    Show(inspect::Show),
    /// Print the first rows
    #[command(after_help = "\
Examples:
  pennon head parcels.lance -n 3 --order-by 'weight_kg desc'
  pennon head parcels.lance --where \"city = 'Paris'\" --columns id,note")]
    Head(inspect::Head),
    /// Print rows by index, counted from 0
    #[command(after_help = "Example:\n  pennon take parcels.lance 7 0 7 --columns city")]
    Take(inspect::Take),
    /// Print the rows that best match some words, a vector, or both
    #[command(after_help = "\
Examples:
  pennon search parcels.lance 'broken glass' --where fragile
  pennon search parcels.lance '\"side door\"' --text-columns note -k 3
  pennon search items.lance lamp --vector 0.1,0.9,0.3")]
    Search(search::Search),
    /// Write one blob to standard output or to a file
    #[command(after_help = "\
Examples:
  pennon blob photos.lance content 0 --output first.jpg
  pennon blob photos.lance content 0 --where \"path = 'cat.png'\" > cat.png")]
    Blob(inspect::Blob),
    /// List the tables of a namespace or a folder
    #[command(after_help = "\
Examples:
  pennon ls s3://bucket/tables
  pennon ls --namespace http://localhost:2333 sales")]
    Ls(list::List),
    /// List a table's versions
    #[command(after_help = "Example:\n  pennon versions parcels.lance")]
    Versions(maintain::Versions),
    /// List, create, move or delete tags
    #[command(after_help = "\
Examples:
  pennon tag parcels.lance
  pennon tag parcels.lance audited --version 1
  pennon tag parcels.lance audited --delete")]
    Tag(maintain::Tag),
    /// List, create or delete branches
    #[command(after_help = "\
Examples:
  pennon branch parcels.lance trial
  pennon delete parcels.lance --branch trial --where fragile
  pennon branch parcels.lance
  pennon branch parcels.lance trial --delete")]
    Branch(branch::Branch),
    /// Make a new table of one version, with its indices
    #[command(after_help = "\
Examples:
  pennon clone parcels.lance backup.lance
  pennon clone parcels.lance scratch.lance --shallow --version 1")]
    Clone(branch::CloneTable),
    /// Delete a table, with its branches and all else in its folder
    #[command(after_help = "Example:\n  pennon drop scratch.lance")]
    Drop(branch::DropTable),
    /// Make an earlier version the latest again
    #[command(after_help = "Example:\n  pennon restore parcels.lance --version 1")]
    Restore(maintain::Restore),
    /// Delete the rows that match a condition
    #[command(
        after_help = "Example:\n  pennon delete parcels.lance --where 'delivered_at IS NULL'"
    )]
    Delete(maintain::Delete),
    /// Create, list, update or drop indices
    #[command(
        subcommand,
        after_help = "\
Examples:
  pennon index create parcels.lance id
  pennon index create parcels.lance city --type bitmap
  pennon index create parcels.lance note --type inverted
  pennon index list parcels.lance
  pennon index update parcels.lance
  pennon index drop parcels.lance city_idx"
    )]
    Index(index::Index),
    /// Merge small fragments, and drop deleted rows from the files
    #[command(after_help = "Example:\n  pennon compact parcels.lance")]
    Compact(maintain::Compact),
    /// Remove old versions, and the files that only they need
    #[command(after_help = "Example:\n  pennon cleanup parcels.lance --older-than 30d --dry-run")]
    Cleanup(maintain::Cleanup),
    /// Check every file of a table, and name its newest intact version
    #[command(after_help = "Example:\n  pennon verify parcels.lance")]
    Verify(maintain::Verify),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(pennon completions bash)")]
    Completions { shell: clap_complete::Shell },
}
