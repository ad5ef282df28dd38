//! The stems and the stop words of each language.

use std::{borrow::Cow, collections::HashSet};

use foldhash::fast::RandomState;

pub(super) type Words = HashSet<Cow<'static, str>, RandomState>;

pub(super) struct Language {
    name: &'static str,
    /// As in ISO 639-1.
    code: &'static str,
    stems: frostem::Algorithm,
    former_stems: rust_stemmers::Algorithm,
}

macro_rules! languages {
    ($($name:ident $code:literal)*) => {
        &[$(Language {
            name: stringify!($name),
            code: $code,
            stems: frostem::Algorithm::$name,
            former_stems: rust_stemmers::Algorithm::$name,
        }),*]
    };
}

const LANGUAGES: &[Language] = languages! {
    Arabic "ar" Danish "da" Dutch "nl" English "en" Finnish "fi" French "fr" German "de" Greek "el"
    Hungarian "hu" Italian "it" Norwegian "no" Portuguese "pt" Romanian "ro" Russian "ru" Spanish "es"
    Swedish "sv" Tamil "ta" Turkish "tr"
};

/// Apache Lucene's, which pylance had until release 8.
const FORMER_ENGLISH: &str = "a an and are as at be but by for if in into is it no not of on or such \
    that the their then there these they this to was will with";

/// `words`, with the differences that are listed under `name`.
fn amended(mut words: Words, name: &str) -> Words {
    for line in include_str!("stop_words.txt").lines().filter_map(|line| line.strip_prefix(name)) {
        let (sign, listed) = line.split_at(" + ".len());
        for word in listed.split(' ') {
            let _ = if sign == " + " { words.insert(word.into()) } else { words.remove(word) };
        }
    }
    words
}

/// For text in any language.
pub(super) fn all_stop_words() -> Words {
    amended(LANGUAGES.iter().flat_map(Language::stop_words).collect(), "icu")
}

impl Language {
    pub(super) fn named(name: &str) -> Result<&'static Self, String> {
        LANGUAGES.iter().find(|language| language.name == name).ok_or_else(|| {
            let known = LANGUAGES.iter().map(|it| it.name).collect::<Vec<_>>().join(", ");
            format!("there is no language {name:?}; there are {known}")
        })
    }

    pub(super) fn stem<'a>(&self, word: &'a str) -> Cow<'a, str> {
        frostem::Stemmer::new(self.stems).stem(word)
    }

    pub(super) fn former_stem<'a>(&self, word: &'a str) -> Cow<'a, str> {
        rust_stemmers::Stemmer::create(self.former_stems).stem(word)
    }

    pub(super) fn stop_words(&self) -> Words {
        let single = stop_words::get(self.code).iter().filter(|word| !word.contains(' '));
        amended(single.map(|word| Cow::Borrowed(*word)).collect(), self.name)
    }

    pub(super) fn former_stop_words(&self) -> Words {
        match self.code {
            "en" => FORMER_ENGLISH.split(' ').map(Cow::Borrowed).collect(),
            _ => self.stop_words(),
        }
    }

    /// Whether `term` is on the longer list from which Lance's were cut.
    pub(super) fn may_have_stopped(&self, term: &str) -> bool {
        stop_words::get(self.code).contains(&term)
    }
}
