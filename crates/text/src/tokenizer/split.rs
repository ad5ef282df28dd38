//! Where the words of a text are.

use std::ops::Range;

use super::TokenizerOptions;

/// A text has so many times its length in n-grams of all sizes, which bounds what one row can cost.
const LONGEST_NGRAM: u32 = 256;

pub(super) enum Splitter {
    Simple,
    Whitespace,
    Raw,
    Ngram {
        least: usize,
        most: usize,
        only_prefixes: bool,
    },
    /// Perhaps splitting words again as `Simple` does.
    #[cfg(feature = "icu")]
    Icu(Box<icu_segmenter::WordSegmenterBorrowed<'static>>, bool),
}

/// Calls `each` with every longest run of characters that `belongs` in a word.
#[inline]
fn runs(text: &str, belongs: impl Fn(char) -> bool, mut each: impl FnMut(Range<usize>)) {
    let mut letters = text.char_indices();
    while let Some((start, _)) = letters.find(|(_, letter)| belongs(*letter)) {
        each(start..letters.find(|(_, letter)| !belongs(*letter)).map_or(text.len(), |it| it.0));
    }
}

impl Splitter {
    pub(super) fn of(options: &TokenizerOptions) -> Result<Self, String> {
        let (least, most) = (options.min_ngram_length, options.max_ngram_length);
        match options.base_tokenizer.as_str() {
            "simple" => Ok(Self::Simple),
            "whitespace" => Ok(Self::Whitespace),
            "raw" => Ok(Self::Raw),
            "ngram" if (1..=most).contains(&least) && most <= LONGEST_NGRAM => Ok(Self::Ngram {
                least: least as usize,
                most: most as usize,
                only_prefixes: options.prefix_only,
            }),
            "ngram" => Err(format!(
                "min_ngram_length and max_ngram_length must be in order and from 1 to \
                 {LONGEST_NGRAM}, not {least} and {most}"
            )),
            #[cfg(feature = "icu")]
            name @ ("icu" | "icu/split") => {
                let segmenter = icu_segmenter::WordSegmenter::new_dictionary(Default::default());
                Ok(Self::Icu(Box::new(segmenter), name != "icu"))
            }
            #[cfg(not(feature = "icu"))]
            name @ ("icu" | "icu/split") => {
                Err(format!("the tokenizer {name:?} needs the cargo feature icu"))
            }
            other => Err(format!(
                "the tokenizer {other:?} is not supported; there are simple, whitespace, raw, ngram, \
                 and for Chinese, Japanese and Thai icu and icu/split"
            )),
        }
    }

    /// Calls `each` with the bytes and the position of every word, or at least of those that are not
    /// `too_long`.
    #[inline]
    pub(super) fn split(
        &self,
        text: &str,
        too_long: usize,
        mut each: impl FnMut(Range<usize>, u32),
    ) {
        let mut position = 0u32;
        let mut word = |span| {
            each(span, position);
            position = position.saturating_add(1);
        };
        match *self {
            Self::Simple => runs(text, char::is_alphanumeric, word),
            Self::Whitespace => runs(text, |letter| !letter.is_ascii_whitespace(), word),
            Self::Raw => word(0..text.len()),
            Self::Ngram { least, most, only_prefixes } => {
                let starts = text.char_indices().take(if only_prefixes { 1 } else { usize::MAX });
                for (start, _) in starts {
                    let sizes = text[start..].char_indices().map(|(at, it)| at + it.len_utf8());
                    let sizes = sizes.take(most).take_while(|size| *size < too_long);
                    sizes.skip(least - 1).for_each(|size| each(start..start + size, 0));
                }
            }
            #[cfg(feature = "icu")]
            Self::Icu(ref segmenter, splits_again) => {
                let mut start = 0;
                for end in segmenter.segment_str(text) {
                    let piece = &text[start..end];
                    if splits_again {
                        let within = |own: Range<usize>| word(start + own.start..start + own.end);
                        runs(piece, char::is_alphanumeric, within);
                    } else if piece.contains(char::is_alphanumeric) {
                        word(start..end);
                    }
                    start = end;
                }
            }
        }
    }
}
