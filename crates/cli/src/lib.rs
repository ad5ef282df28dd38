//! The pennon command.
