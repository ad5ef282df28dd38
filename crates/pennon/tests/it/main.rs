//! Tests of the library through its public calls.

mod reads_made;
mod scan;
mod tables;
mod take;
mod write;
