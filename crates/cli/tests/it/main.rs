//! The command, run as users run it.

mod csv_files;
mod csv_values;
mod encodings;
mod export;
mod history;
mod imports;
mod indices;
mod json_files;
mod reading;
mod sandbox;
mod sources;
