//! SQL expressions over Arrow batches and statistics.
