//! Text becomes terms: it is split into words, and each is dropped if it is too long, put in lower case,
//! stemmed, dropped if it is then a stop word, and folded to ASCII.

mod fold;
mod language;
mod split;

use std::{borrow::Cow, ops::Range};

use serde::{Deserialize, Serialize};

pub use fold::fold;
use language::{Language, Words};
use split::Splitter;

/// How text becomes terms. The names are those that a Lance index stores.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TokenizerOptions {
    /// `simple` takes runs of letters and digits. The others are `whitespace`, `raw` (the whole text),
    /// `ngram`, and `icu` or `icu/split`, which also find the words of Chinese, Japanese and Thai.
    pub base_tokenizer: String,
    /// For stems and stop words. `English` by default.
    pub language: String,
    /// Words of so many bytes, or more, are dropped. 40 by default.
    pub max_token_length: Option<u32>,
    pub lower_case: bool,
    pub stem: bool,
    pub remove_stop_words: bool,
    /// In place of the language's.
    pub custom_stop_words: Option<Vec<String>>,
    pub ascii_folding: bool,
    /// For `ngram`: the characters in a term, and whether terms begin only where the text does.
    pub min_ngram_length: u32,
    pub max_ngram_length: u32,
    pub prefix_only: bool,
}

impl TokenizerOptions {
    /// Every filter is on, except that n-grams are neither stemmed nor taken for stop words.
    pub fn new(base_tokenizer: impl Into<String>) -> Self {
        let base_tokenizer = base_tokenizer.into();
        let has_words = base_tokenizer != "ngram";
        Self {
            base_tokenizer,
            language: "English".into(),
            max_token_length: Some(40),
            lower_case: true,
            stem: has_words,
            remove_stop_words: has_words,
            custom_stop_words: None,
            ascii_folding: true,
            min_ngram_length: 3,
            max_ngram_length: 3,
            prefix_only: false,
        }
    }

    /// Says why they make no tokenizer, if they do not.
    pub fn check(&self) -> Result<(), String> {
        Splitter::of(self).and(Language::named(&self.language)).map(drop)
    }
}

impl Default for TokenizerOptions {
    fn default() -> Self {
        Self::new("simple")
    }
}

/// A term where a text has it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    pub text: String,
    /// Words are counted from the first that is kept. Those that are dropped leave holes.
    pub position: u32,
    /// The bytes of its word.
    pub span: Range<usize>,
}

/// Turns text into the terms that an index holds.
pub struct Tokenizer {
    options: TokenizerOptions,
    splitter: Splitter,
    language: &'static Language,
    stop_words: Words,
    is_former: bool,
}

impl Tokenizer {
    pub fn new(options: TokenizerOptions) -> Result<Self, String> {
        Self::of(options, false)
    }

    /// With the stems and the stop words of pylance 8 and before.
    pub fn former(options: TokenizerOptions) -> Result<Self, String> {
        Self::of(options, true)
    }

    fn of(options: TokenizerOptions, is_former: bool) -> Result<Self, String> {
        let (splitter, language) = (Splitter::of(&options)?, Language::named(&options.language)?);
        let stop_words = match &options.custom_stop_words {
            _ if !options.remove_stop_words => Words::default(),
            Some(own) => own.iter().cloned().map(Cow::Owned).collect(),
            None if options.base_tokenizer.starts_with("icu") => language::all_stop_words(),
            None if is_former => language.former_stop_words(),
            None => language.stop_words(),
        };
        Ok(Self { options, splitter, language, stop_words, is_former })
    }

    pub fn options(&self) -> &TokenizerOptions {
        &self.options
    }

    pub fn tokens(&self, text: &str) -> Vec<Token> {
        let (mut tokens, mut first) = (Vec::new(), None);
        self.words(text, |span, position| {
            let mut term = String::new();
            if self.term(&text[span.clone()], &mut term) {
                let position = position - *first.get_or_insert(position);
                tokens.push(Token { text: term, position, span });
            }
        });
        tokens
    }

    /// Calls `each` with the bytes and the position of every word that is not too long.
    #[inline]
    pub(crate) fn words(&self, text: &str, mut each: impl FnMut(Range<usize>, u32)) {
        let too_long = self.options.max_token_length.map_or(usize::MAX, |bytes| bytes as usize);
        self.splitter.split(text, too_long, |span, position| {
            if span.len() < too_long {
                each(span, position);
            }
        })
    }

    /// Whether a word that begins with ASCII is sure to have a term, which begins with the same in
    /// lower case.
    pub(crate) fn keeps_initials(&self) -> bool {
        matches!(self.splitter, Splitter::Simple)
            && self.options.lower_case
            && self.stop_words.is_empty()
            && (!self.options.stem || self.options.language == "English")
    }

    /// Makes `term` that of `word`, unless it has none.
    pub(crate) fn term(&self, word: &str, term: &mut String) -> bool {
        self.term_by(self.is_former, word, term)
    }

    fn term_by(&self, former_stems: bool, word: &str, term: &mut String) -> bool {
        term.clear();
        match (self.options.lower_case, word.is_ascii()) {
            (true, false) => term.extend(word.chars().flat_map(char::to_lowercase)),
            _ => term.push_str(word),
        }
        if self.options.lower_case {
            term.make_ascii_lowercase();
        }
        if self.options.stem {
            let stem = if former_stems { Language::former_stem } else { Language::stem };
            match stem(self.language, term) {
                Cow::Borrowed(same) if same.len() == term.len() => {}
                stem => *term = stem.into_owned(),
            }
        }
        if self.stop_words.contains(term.as_str()) {
            return false;
        }
        if self.options.ascii_folding && !term.is_ascii() {
            std::mem::take(term).chars().for_each(|letter| fold(letter, term));
        }
        true
    }

    /// Whether an index that `has` some terms may know a word of `text` by another than this gives.
    ///
    /// pylance changed its stems in release 11, and its stop words in 9 and 14, and marks none of that.
    /// So an index is doubted if it lacks a term that may have been a stop word, or has a word's former
    /// stem. The present stem beside that clears it, unless it `may_be_mixed`.
    pub fn doubts(&self, text: &str, has: impl Fn(&str) -> bool, may_be_mixed: bool) -> bool {
        let TokenizerOptions { stem, remove_stop_words, custom_stop_words, .. } = &self.options;
        let has_lists = *remove_stop_words && custom_stop_words.is_none();
        let (mut term, mut former, mut is_doubted) = (String::new(), String::new(), false);
        self.words(text, |span, _| {
            let word = &text[span];
            if self.term(word, &mut term) {
                let is_other = *stem
                    && !self.is_former
                    && self.term_by(true, word, &mut former)
                    && former != term;
                is_doubted |= is_other && has(&former) && (may_be_mixed || !has(&term))
                    || has_lists && !has(&term) && self.language.may_have_stopped(&term);
            }
        });
        is_doubted
    }
}

/// Whether they give the same terms.
impl PartialEq for Tokenizer {
    fn eq(&self, other: &Self) -> bool {
        let TokenizerOptions { stem, remove_stop_words, .. } = self.options;
        self.options == other.options
            && (self.is_former == other.is_former || !stem && !remove_stop_words)
    }
}
