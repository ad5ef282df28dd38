//! Tests of the library through its public calls.

mod blobs;
mod change;
mod conflicts;
mod damage;
mod faults;
mod ledger;
mod reads_made;
mod scan;
mod tables;
mod take;
mod write;
