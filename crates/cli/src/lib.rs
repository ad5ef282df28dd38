//! The `pennon` command, as a library so that the Python package can carry it too.

mod args;
mod blob_copy;
mod branch;
mod delimiter;
mod export;
mod failure;
mod import;
mod index;
mod inspect;
mod interrupt;
mod list;
mod maintain;
mod output;
mod retype;
mod rows;
mod search;
mod table;
mod terminal;
mod type_name;

use std::{ffi::OsString, panic::AssertUnwindSafe};

use clap::{CommandFactory, Parser};
use pennon::{ErrorKind, Result};

use args::{Cli, Command};
use output::Output;

/// Runs the command. `args` begins with the program's name. Returns the exit code.
///
/// It expects to be all that the process does: it prints, and it handles Ctrl-C.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print(); // With the terminal gone, the exit code still tells.
            return usage.exit_code() as u8;
        }
    };
    let mut out = Output::new(cli.json);
    let work = || pennon::interruptible(interrupt::requested, || dispatch(cli.command, &mut out));
    let Ok(outcome) = std::panic::catch_unwind(AssertUnwindSafe(work)) else { return 70 };
    let outcome = outcome.and(out.finish());
    match outcome {
        Ok(()) => 0,
        Err(error) if out.is_closed() && error.kind() != ErrorKind::Corrupt => 0,
        Err(error) => {
            let (code, kind) = failure::classify(error.kind());
            terminal::report(&error, kind, cli.json);
            code
        }
    }
}

fn dispatch(command: Command, out: &mut Output) -> Result<()> {
    match command {
        Command::Import(import) => import.run(out),
        Command::Export(export) => export.run(out),
        Command::Show(show) => show.run(out),
        Command::Head(head) => head.run(out),
        Command::Take(take) => take.run(out),
        Command::Search(search) => search.run(out),
        Command::Blob(blob) => blob.run(out),
        Command::Ls(list) => list.run(out),
        Command::Versions(versions) => versions.run(out),
        Command::Tag(tag) => tag.run(out),
        Command::Branch(branch) => branch.run(out),
        Command::Clone(clone) => clone.run(out),
        Command::Drop(drop) => drop.run(out),
        Command::Restore(restore) => restore.run(out),
        Command::Delete(delete) => delete.run(out),
        Command::Index(index) => index.run(out),
        Command::Compact(compact) => compact.run(out),
        Command::Cleanup(cleanup) => cleanup.run(out),
        Command::Verify(verify) => verify.run(out),
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "pennon", &mut script);
            Ok(std::io::Write::write_all(out, &script)?)
        }
    }
}
