//! The work of full-text search. It does no I/O and starts no threads.
//!
//! A [`Tokenizer`] turns text into terms. A [`Builder`] gathers the documents that have each term into
//! a partition: a [`Dictionary`], [`Documents`], and for each term its [`Postings`] and [`Positions`].
//! [`search`] finds the best documents of a partition for a [`Plan`], scored by BM25.

mod bm25;
mod builder;
mod dictionary;
mod fuzzy;
mod postings;
mod search;
mod tokenizer;

pub use bm25::{Corpus, Documents, share};
pub use builder::{Builder, Passage, Terms, Wanted};
pub use dictionary::Dictionary;
pub use fuzzy::Fuzzy;
pub use postings::{Layout, Positions, Postings, Stored, StoredLists};
pub use search::{Hit, Plan, Source, Top, search};
pub use tokenizer::{Token, Tokenizer, TokenizerOptions, fold};
