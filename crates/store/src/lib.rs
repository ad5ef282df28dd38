//! Local, in-memory and cloud storage for Pennon.
