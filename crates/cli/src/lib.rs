//! The `pennon` command, as a library so that the Python package can carry it too.

use std::ffi::OsString;

/// Runs the command. `args` begins with the program's name. Returns the exit code.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    clap::Command::new("pennon").try_get_matches_from(args).map_or(2, |_| 0)
}
