//! Tests of the library through its public calls.

mod blobs;
mod branches;
mod change;
mod conflicts;
mod damage;
mod faults;
mod layers;
mod ledger;
mod nearest;
mod queries;
mod reads_made;
mod row_sets;
mod scan;
mod sessions;
mod shared_work;
mod tables;
mod take;
mod text;
mod transactions;
mod write;
