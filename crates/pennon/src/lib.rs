//! A small, fast implementation of the Lance table format.
