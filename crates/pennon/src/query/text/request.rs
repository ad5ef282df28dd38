//! A search for words, as its caller describes it.

use crate::{Error, Result};

/// How deep queries may be nested, which bounds the stack of a search.
pub const TEXT_QUERY_DEPTH: usize = 64;
/// No sum of scores can overflow.
const HIGHEST_BOOST: f32 = 1e12;

/// The rows that have some or all of the words of a text. No character in it has a meaning of its own.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Match {
    pub text: String,
    /// A column of text or of lists of text, or the path of such a field within structs and lists of them.
    pub column: String,
    /// False by default, when any will do.
    pub all_words: bool,
    /// Multiplies the score.
    pub boost: f32,
    /// How many characters of a term may be changed, added or left out. 0 by default. `None` is 0 for a
    /// term of up to two, 1 up to five, and otherwise 2.
    pub fuzziness: Option<u32>,
    /// The most terms that a fuzzy query becomes, though each word keeps one: the nearest. 50 by default.
    pub max_expansions: usize,
    /// The first characters of a term, which may not differ.
    pub prefix_length: usize,
}

impl Match {
    pub fn new(text: impl Into<String>, column: impl Into<String>) -> Self {
        let (text, column, fuzziness) = (text.into(), column.into(), Some(0));
        Self {
            text,
            column,
            all_words: false,
            boost: 1.0,
            fuzziness,
            max_expansions: 50,
            prefix_length: 0,
        }
    }
}

/// Which rows match, and their scores. A text becomes [`Typed`](Self::Typed), of every indexed column.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum TextQuery {
    /// As a person types it: any of its words, or a phrase if all of it is in double quotes. The best of
    /// the columns counts. With none, they are those that have an index.
    Typed {
        text: String,
        columns: Vec<String>,
    },
    Match(Match),
    /// The words in order, with up to `slop` others between each and the next.
    Phrase {
        text: String,
        column: String,
        slop: u32,
    },
    /// The highest score of those that match.
    Best(Vec<TextQuery>),
    /// A match in columns that are taken for one, each as many times as its weight, which is at least 1.
    Combined {
        text: String,
        columns: Vec<(String, f32)>,
        all_words: bool,
    },
    /// What `positive` matches, less the score of `negative` times `negative_boost`.
    Boost {
        positive: Box<TextQuery>,
        negative: Box<TextQuery>,
        negative_boost: f32,
    },
    /// The sum of all of `must` and any of `should`, of which one is needed if nothing else is.
    Boolean {
        must: Vec<TextQuery>,
        should: Vec<TextQuery>,
        must_not: Vec<TextQuery>,
    },
}

impl From<Match> for TextQuery {
    fn from(query: Match) -> Self {
        Self::Match(query)
    }
}

impl From<&str> for TextQuery {
    fn from(text: &str) -> Self {
        Self::Typed { text: text.into(), columns: Vec::new() }
    }
}

/// The columns that a query names, and what its caller makes of them.
pub(super) trait Columns {
    /// The path of one, as the schema spells it.
    fn find(&mut self, name: &str) -> Result<String>;
    fn indexed(&self) -> Result<Vec<String>>;
}

fn check_boost(name: &str, boost: f32, least: f32) -> Result<()> {
    match (least..=HIGHEST_BOOST).contains(&boost) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "{name} must be from {least} to {HIGHEST_BOOST:e}, not {boost}"
        ))),
    }
}

impl TextQuery {
    /// The same, checked, with nothing `Typed` and with its columns spelt alike.
    pub(super) fn resolved(&self, columns: &mut impl Columns, depth: usize) -> Result<Self> {
        if depth > TEXT_QUERY_DEPTH {
            return Err(Error::invalid(format!(
                "a query is nested more than {TEXT_QUERY_DEPTH} deep"
            )));
        }
        let mut inner = |query: &Self| query.resolved(columns, depth + 1);
        let mut all = |queries: &[Self]| queries.iter().map(&mut inner).collect::<Result<Vec<_>>>();
        let no_column = || Err(Error::invalid("a query of several columns needs at least one"));
        Ok(match self {
            Self::Typed { text, columns: named } => {
                let phrase = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                let one = |column: String| match phrase {
                    Some(text) => Self::Phrase { text: text.into(), column, slop: 0 },
                    None => Match::new(text, column).into(),
                };
                let named = if named.is_empty() { columns.indexed()? } else { named.clone() };
                Self::Best(
                    named.iter().map(|name| columns.find(name).map(one)).collect::<Result<_>>()?,
                )
            }
            Self::Match(own) => {
                check_boost("boost", own.boost, 0.0)?;
                Self::Match(Match { column: columns.find(&own.column)?, ..own.clone() })
            }
            Self::Phrase { text, column, slop } => {
                Self::Phrase { text: text.clone(), column: columns.find(column)?, slop: *slop }
            }
            Self::Best(parts) if parts.is_empty() => return no_column(),
            Self::Best(parts) => Self::Best(all(parts)?),
            Self::Combined { columns: named, .. } if named.is_empty() => return no_column(),
            Self::Combined { text, columns: named, all_words } => {
                let find = |(name, weight): &(String, f32)| {
                    check_boost("the boost of a combined column", *weight, 1.0)?;
                    Ok((columns.find(name)?, *weight))
                };
                let columns = named.iter().map(find).collect::<Result<_>>()?;
                Self::Combined { text: text.clone(), columns, all_words: *all_words }
            }
            Self::Boost { positive, negative, negative_boost } => {
                check_boost("negative_boost", *negative_boost, 0.0)?;
                let (positive, negative) = (inner(positive)?.into(), inner(negative)?.into());
                Self::Boost { positive, negative, negative_boost: *negative_boost }
            }
            Self::Boolean { must, should, .. } if must.is_empty() && should.is_empty() => {
                return Err(Error::invalid(
                    "a boolean query needs a part that must or should match",
                ));
            }
            Self::Boolean { must, should, must_not } => {
                Self::Boolean { must: all(must)?, should: all(should)?, must_not: all(must_not)? }
            }
        })
    }

    /// The queries in it that have none within.
    pub(super) fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Best(parts) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Boost { positive, negative, .. } => {
                [positive.leaves(), negative.leaves()].concat()
            }
            Self::Boolean { must, should, must_not } => {
                must.iter().chain(should).chain(must_not).flat_map(Self::leaves).collect()
            }
            leaf => vec![leaf],
        }
    }

    /// Those of a match or a phrase.
    pub(super) fn text_and_column(&self) -> Option<(&str, &str)> {
        match self {
            Self::Match(Match { text, column, .. }) | Self::Phrase { text, column, .. } => {
                Some((text, column))
            }
            _ => None,
        }
    }

    /// The column of all its leaves, if they are of one.
    pub(super) fn only_column(&self) -> Option<&str> {
        let mut columns = self.leaves().into_iter().map(|leaf| Some(leaf.text_and_column()?.1));
        let first = columns.next()?;
        first.filter(|_| columns.all(|other| other == first))
    }
}

/// What [`Scan::matching`](crate::Scan::matching) looks for.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TextSearch {
    pub query: TextQuery,
    /// The most rows. By default as many as the scan's limit and offset need, or else all that match.
    pub k: Option<usize>,
    /// Whether the best are chosen among the rows that pass the scan's filter, as by default. If not, the
    /// filter only drops some of the best of all.
    pub prefilter: bool,
    /// Leaves out the rows that no index covers.
    pub indexed_only: bool,
}

impl<T: Into<TextQuery>> From<T> for TextSearch {
    fn from(query: T) -> Self {
        Self { query: query.into(), k: None, prefilter: true, indexed_only: false }
    }
}
