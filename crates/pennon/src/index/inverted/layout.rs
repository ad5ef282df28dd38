//! The names of the files and their columns, and the options as the files and the manifest have them.

use pennon_text::TokenizerOptions;
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Result, manifest::Index};

pub(super) const METADATA: &str = "metadata.lance";
/// The files of a partition.
pub(super) const TERMS: &str = "tokens";
pub(super) const DOCUMENTS: &str = "docs";
pub(super) const LISTS: &str = "invert";

pub(super) fn file_name(partition: u64, file: &str) -> String {
    format!("part_{partition}_{file}.lance")
}

/// Keys.
pub(super) const PARAMETERS: &str = "params";
pub(super) const PARTITIONS: &str = "partitions";
pub(super) const TOKENS: &str = "total_tokens";
pub(super) const TAILS: (&str, &str) = ("posting_tail_codec", "varint_delta_v1");
pub(super) const BLOCK: (&str, &str) = ("posting_block_size", "128");
pub(super) const POSITION_KEYS: [(&str, &str); 2] =
    [("positions_layout", "shared_stream_v2"), ("positions_codec", "packed_delta_v1")];

/// Columns.
pub(super) const DROPPED: &str = "deleted_fragments";
pub(super) const DICTIONARY: &str = "_token_fst_bytes";
pub(super) const LENGTH: &str = "_num_tokens";
pub(super) const BLOCKS: &str = "_posting";
pub(super) const COUNT: &str = "_length";
pub(super) const POSITIONS: &str = "_compressed_position";
pub(super) const POSITION_STARTS: &str = "_position_block_offset";

/// The format that is written.
pub(super) const VERSION: u32 = 2;

/// What an index of text holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TextOptions {
    /// Which terms.
    #[serde(flatten)]
    pub tokenizer: TokenizerOptions,
    /// Whether also where each row has them, which a search for a phrase needs.
    pub with_position: bool,
}

impl TextOptions {
    pub(crate) fn check(&self) -> Result<()> {
        match self.with_position && self.tokenizer.base_tokenizer == "ngram" {
            true => Err(Error::invalid("n-grams have no positions; leave with_position off")),
            false => self.tokenizer.check().map_err(Error::invalid),
        }
    }

    pub(super) fn parameters(&self) -> Value {
        let mut all = json!(self);
        (all["lance_tokenizer"], all["block_size"]) = ("text".into(), 128.into());
        for of_code in
            ["split_identifiers", "split_on_numerics", "preserve_original", "index_operators"]
        {
            all[of_code] = false.into();
        }
        all
    }
}

/// `InvertedIndexDetails`, which old releases left empty.
#[derive(Clone, PartialEq, Message)]
pub(in crate::index) struct Details {
    #[prost(string, optional, tag = "1")]
    base_tokenizer: Option<String>,
    /// As JSON.
    #[prost(string, tag = "2")]
    language: String,
    #[prost(bool, tag = "3")]
    with_position: bool,
    #[prost(uint32, optional, tag = "4")]
    max_token_length: Option<u32>,
    #[prost(bool, tag = "5")]
    lower_case: bool,
    #[prost(bool, tag = "6")]
    stem: bool,
    #[prost(bool, tag = "7")]
    remove_stop_words: bool,
    #[prost(bool, tag = "8")]
    ascii_folding: bool,
    #[prost(uint32, tag = "9")]
    min_ngram_length: u32,
    #[prost(uint32, tag = "10")]
    max_ngram_length: u32,
    #[prost(bool, tag = "11")]
    prefix_only: bool,
    #[prost(uint32, optional, tag = "12")]
    block_size: Option<u32>,
    /// 0 if each row is a document, and 1 if each item of a list is.
    #[prost(int32, tag = "14")]
    document_granularity: i32,
    #[prost(uint32, optional, tag = "15")]
    pub posting_format_version: Option<u32>,
}

impl Details {
    pub(in crate::index) fn new(options: &TextOptions) -> Self {
        let own = &options.tokenizer;
        Self {
            base_tokenizer: Some(own.base_tokenizer.clone()),
            language: json!(own.language).to_string(),
            with_position: options.with_position,
            max_token_length: own.max_token_length,
            lower_case: own.lower_case,
            stem: own.stem,
            remove_stop_words: own.remove_stop_words,
            ascii_folding: own.ascii_folding,
            min_ngram_length: own.min_ngram_length,
            max_ngram_length: own.max_ngram_length,
            prefix_only: own.prefix_only,
            block_size: Some(128),
            document_granularity: 0,
            posting_format_version: Some(VERSION),
        }
    }

    /// The options of a segment as far as its manifest has them, or why it cannot be used.
    pub(in crate::index) fn options_of(index: &Index) -> Result<Option<TextOptions>> {
        let own = Self::decode(index.details.as_ref().map_or(&[][..], |it| &it.value))?;
        if own.document_granularity != 0 {
            return Err(Error::unsupported("an index of each item of a list is not supported"));
        }
        let Some(mut tokenizer) = own.base_tokenizer.map(TokenizerOptions::new) else {
            return Ok(None);
        };
        tokenizer.language = own.language.trim_matches('"').into();
        (tokenizer.max_token_length, tokenizer.lower_case) = (own.max_token_length, own.lower_case);
        (tokenizer.stem, tokenizer.remove_stop_words) = (own.stem, own.remove_stop_words);
        (tokenizer.ascii_folding, tokenizer.prefix_only) = (own.ascii_folding, own.prefix_only);
        tokenizer.min_ngram_length = own.min_ngram_length;
        tokenizer.max_ngram_length = own.max_ngram_length;
        tokenizer.check().map_err(Error::unsupported)?;
        Ok(Some(TextOptions { tokenizer, with_position: own.with_position }))
    }
}
