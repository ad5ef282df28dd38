//! The extension module `pennon._pennon`.
//!
//! It translates arguments, Arrow data and errors, and nothing more. The classes that users see,
//! under pylance's names, are in `python/pennon/`; `_pennon.pyi` there declares what is here.

mod blob;
mod call;
mod change;
mod check;
mod exit;
mod export;
mod file;
mod filter;
mod fragments;
mod history;
mod import;
mod indices;
mod input;
mod json;
mod lookup;
mod namespace;
mod new_columns;
mod progress;
mod read;
mod session;
mod table;
mod text;
mod vectors;
mod write;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Reuses freed memory. With the system's allocator a scan spends most of its time in page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `pennon` command, and returns its exit code.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    call::detached(py, || Ok(pennon_cli::run(arguments)))
}

/// The reads, and the bytes read, of every table in this process.
#[pyfunction]
fn process_reads() -> (u64, u64) {
    let stats = pennon_store::process_stats();
    (stats.reads, stats.read_bytes)
}

#[pymodule(gil_used = true)]
fn _pennon(module: &Bound<'_, PyModule>) -> PyResult<()> {
    exit::install(module.py())?;
    pennon_namespace::enable_renewal();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<blob::BlobHandle>()?;
    module.add_class::<change::Changes>()?;
    module.add_class::<namespace::Namespace>()?;
    module.add_class::<filter::Expr>()?;
    module.add_class::<filter::Filter>()?;
    module.add_class::<fragments::Fragments>()?;
    module.add_class::<history::History>()?;
    module.add_class::<indices::Indices>()?;
    module.add_class::<lookup::Lookup>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<read::Batches>()?;
    module.add_class::<read::Projection>()?;
    module.add_class::<read::Scan>()?;
    module.add_class::<table::Table>()?;
    module.add_class::<write::WriteOptions>()?;
    module.add_function(wrap_pyfunction!(blob::blob_batch, module)?)?;
    module.add_function(wrap_pyfunction!(blob::allow_external_blobs, module)?)?;
    module.add_function(wrap_pyfunction!(blob::read_blobs, module)?)?;
    module.add_function(wrap_pyfunction!(blob::take_blobs, module)?)?;
    module.add_function(wrap_pyfunction!(namespace::locate, module)?)?;
    module.add_function(wrap_pyfunction!(process_reads, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(table::advance, module)?)?;
    module.add_function(wrap_pyfunction!(text::tokenize, module)?)?;
    module.add_function(wrap_pyfunction!(progress::with_progress, module)?)?;
    module.add_function(wrap_pyfunction!(write::commit, module)?)?;
    module.add_function(wrap_pyfunction!(write::write_uncommitted, module)?)?;
    module.add_function(wrap_pyfunction!(write::discard_fragments, module)?)?;
    module.add_function(wrap_pyfunction!(write::insert, module)?)?;
    module.add_function(wrap_pyfunction!(write::write, module)?)?;
    module.add_function(wrap_pyfunction!(write::write_fragments, module)?)?;
    file::register(module)
}
