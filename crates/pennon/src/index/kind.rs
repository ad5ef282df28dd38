//! The kinds of index that can be built and used, and what sets each apart.

use std::{fmt, str::FromStr, sync::Arc};

use arrow_schema::DataType;
use pennon_expr::Test;
use pennon_format::Field;
use pennon_vector::{Element, Shape};

use super::{
    bitmap::{self, Bitmap},
    bloom::{self, Bloom},
    btree::{self, BTree},
    build::Build,
    inverted::{self, Inverted},
    ngram::{self, NGram},
    segment::{Reach, Segment},
    vector::{Codes, Ivf},
    zone_map::{self, ZoneMap},
};
use crate::{
    Error, ErrorKind, Result,
    manifest::{Index, IndexFile, Manifest},
};

/// It is parsed from, and shown as, a name such as `LABEL_LIST`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexKind {
    /// Sorted values: for keys and ranges.
    BTree,
    /// The rows of each value: for a column of few values.
    Bitmap,
    /// The rows of each item of a list: for `array_has` and its like.
    LabelList,
    /// The rows of each three letters or digits: for `contains`, `LIKE` and `regexp_like`.
    NGram,
    /// A small filter for each zone of rows: for `=` and `IN`.
    BloomFilter,
    /// The least and greatest value of each zone of rows: for a column that is nearly sorted.
    ZoneMap,
    /// The rows of each word: for a search of text.
    Inverted,
    /// For vectors: whichever of the kinds below suits the column.
    Vector,
    /// Partitions of the vectors themselves.
    IvfFlat,
    /// Partitions of a byte for each element.
    IvfSq,
    /// Partitions of a byte for each few elements.
    IvfPq,
    /// Partitions of a few bits for each element, of which one rules most rows out.
    IvfRq,
    /// The same four, with a graph in each partition.
    IvfHnswFlat,
    IvfHnswSq,
    IvfHnswPq,
    IvfHnswRq,
}

/// The kinds for vectors: each with its name, its codes, and whether it has graphs.
const OF_VECTORS: [(IndexKind, &str, Codes, bool); 8] = [
    (IndexKind::IvfFlat, "IVF_FLAT", Codes::Flat, false),
    (IndexKind::IvfSq, "IVF_SQ", Codes::Scalar, false),
    (IndexKind::IvfPq, "IVF_PQ", Codes::Product, false),
    (IndexKind::IvfRq, "IVF_RQ", Codes::Rabit, false),
    (IndexKind::IvfHnswFlat, "IVF_HNSW_FLAT", Codes::Flat, true),
    (IndexKind::IvfHnswSq, "IVF_HNSW_SQ", Codes::Scalar, true),
    (IndexKind::IvfHnswPq, "IVF_HNSW_PQ", Codes::Product, true),
    (IndexKind::IvfHnswRq, "IVF_HNSW_RQ", Codes::Rabit, true),
];

/// How a segment is laid out. `None` is the kind's default.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Parameters {
    pub zone_rows: Option<u64>,
    pub false_positive_rate: Option<f64>,
}

/// The most rows in a zone, or in a page of a B-tree.
pub(super) const MOST_ZONE_ROWS: u64 = 1 << 24;

impl IndexKind {
    /// Those that a manifest tells apart. Only its files say more of a vector index.
    const LISTED: [Self; 8] = [
        Self::BTree,
        Self::Bitmap,
        Self::LabelList,
        Self::NGram,
        Self::BloomFilter,
        Self::ZoneMap,
        Self::Inverted,
        Self::Vector,
    ];

    /// Whether it is for vectors.
    pub fn is_vector(self) -> bool {
        self == Self::Vector || self.codes().is_some()
    }

    pub(super) fn codes(self) -> Option<(Codes, bool)> {
        OF_VECTORS.iter().find(|own| own.0 == self).map(|own| (own.2, own.3))
    }

    pub(super) fn of_codes(codes: Codes, has_graphs: bool) -> Self {
        OF_VECTORS
            .iter()
            .find(|own| (own.2, own.3) == (codes, has_graphs))
            .expect("all are there")
            .0
    }

    /// Its name for users, the type of its details, and its newest version.
    fn marks(self) -> (&'static str, &'static str, i32) {
        match self {
            Self::BTree => ("BTREE", "/lance.table.BTreeIndexDetails", 1),
            Self::Bitmap => ("BITMAP", "/lance.table.BitmapIndexDetails", 1),
            Self::LabelList => ("LABEL_LIST", "/lance.table.LabelListIndexDetails", 2),
            Self::NGram => ("NGRAM", "/lance.table.NGramIndexDetails", 1),
            Self::BloomFilter => ("BLOOMFILTER", "/lance.index.pb.BloomFilterIndexDetails", 0),
            Self::ZoneMap => ("ZONEMAP", "/lance.table.ZoneMapIndexDetails", 1),
            Self::Inverted => ("INVERTED", "/lance.table.InvertedIndexDetails", 3),
            _ => {
                let name =
                    OF_VECTORS.iter().find(|own| own.0 == self).map_or("VECTOR", |own| own.1);
                (name, "/lance.index.pb.VectorIndexDetails", 3)
            }
        }
    }

    /// The type of details, and the version, that a new segment of this table is given.
    pub(super) fn written(self, table: &Manifest) -> (&'static str, i32) {
        let (_, type_url, newest) = self.marks();
        // The last version of these only says that they hold addresses where rows have ids.
        let marks_addresses = !matches!(self, Self::BloomFilter | Self::ZoneMap);
        (type_url, newest - i32::from(marks_addresses && !table.has_stable_row_ids()))
    }

    pub(crate) fn is_type_of(self, segment: &Index) -> bool {
        Index::type_name_of(self.marks().1).eq_ignore_ascii_case(segment.type_name())
    }

    /// The kind of a segment, or why it cannot be used in this table.
    pub(crate) fn of(segment: &Index, table: &Manifest) -> Result<Self> {
        let (name, version) = (segment.type_name(), segment.index_version.unwrap_or(0));
        let chain = match segment.fields[..] {
            [id] if segment.covering_fields.is_empty() => table.field_chain(id),
            _ => None,
        };
        let why = match (Self::LISTED.into_iter().find(|kind| kind.is_type_of(segment)), chain) {
            (None, _) if name.is_empty() => "it is too old to say of what kind it is".into(),
            (None, _) => format!("indices of the kind {name} are not supported"),
            (Some(kind), _) if version > kind.marks().2 => {
                format!("version {version} of {kind} is not supported")
            }
            (_, None) => "it is not of a single field".into(),
            (Some(kind), Some(chain)) => {
                let options =
                    (kind == Self::Inverted).then(|| inverted::Details::options_of(segment));
                match options.transpose().and_then(|_| kind.check_field(&chain)) {
                    Ok(()) => return Ok(kind),
                    Err(error) => error.to_string(),
                }
            }
        };
        Err(Error::unsupported(why))
    }

    /// Refuses the last of `chain`, the fields that lead to it, unless it can be indexed.
    pub(crate) fn check_field(self, chain: &[&Field]) -> Result<()> {
        let (field, above) = chain.split_last().expect("a path has a field");
        let data_type = field.stored_type()?;
        let is_plain = |data_type: &DataType| {
            !data_type.is_nested()
                && !matches!(data_type, DataType::Null | DataType::Dictionary(..))
        };
        let (fits, wanted) = match (self, &data_type) {
            (Self::BTree | Self::Bitmap | Self::ZoneMap, own) => {
                (is_plain(own), "numbers, times, booleans, text or bytes")
            }
            (Self::LabelList, own) => (
                bitmap::label_type(own).is_some_and(is_plain),
                "lists of numbers, times, booleans, text or bytes",
            ),
            (Self::NGram, own) => (own.is_string(), "text"),
            (Self::Inverted, own) => (inverted::holds_text(own), "text or lists of text"),
            (Self::BloomFilter, own) => (bloom::can_hash(own), "numbers, times, text or bytes"),
            (_, own) => (
                Shape::of(own).is_some_and(|it| !matches!(it.element, Element::BF16 | Element::I8)),
                "vectors (lists of a fixed size of float16, float32, float64 or uint8)",
            ),
        };
        let is_special = |field: &Field| field.is_json() || field.is_blob() || field.is_packed();
        let is_reached = match self {
            Self::Inverted => inverted::lead_to_text(above),
            _ => above.iter().all(|parent| parent.is_struct()),
        };
        if fits && is_reached && !above.iter().copied().chain(field.walk()).any(is_special) {
            return Ok(());
        }
        let advice = match data_type {
            DataType::Dictionary(..) => "; cast it to the type of its values first",
            _ if self.is_vector() && data_type.is_nested() => "; cast it with alter_columns",
            _ => "",
        };
        Err(Error::new(
            ErrorKind::SchemaMismatch,
            format!(
                "a {self} index needs {wanted} in a column of their own, which {:?} ({}) is not{advice}",
                field.name, field.logical_type
            ),
        ))
    }

    pub(crate) fn check_parameters(self, given: Parameters) -> Result<()> {
        let has_zones = matches!(self, Self::BTree | Self::BloomFilter | Self::ZoneMap);
        let why = match (given.zone_rows, given.false_positive_rate) {
            (Some(_), _) if !has_zones => "has no zones to give a size".into(),
            (Some(rows), _) if !(1..=MOST_ZONE_ROWS).contains(&rows) => {
                format!("has zones of 1 to {MOST_ZONE_ROWS} rows, not {rows}")
            }
            (_, Some(_)) if self != Self::BloomFilter => "has no rate of false positives".into(),
            (_, Some(rate)) if !(rate > 0.0 && rate < 1.0) => {
                format!("has a rate of false positives between 0 and 1, not {rate}")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("a {self} index {why}")))
    }

    /// Whether a segment may have something to say of `test`, and so is worth loading.
    pub(super) fn serves(self, test: &Test) -> bool {
        match test {
            Test::IsNull => {
                matches!(self, Self::BTree | Self::Bitmap | Self::LabelList | Self::BloomFilter)
            }
            Test::In(_) => matches!(self, Self::BTree | Self::Bitmap | Self::BloomFilter),
            Test::HasAny(_) | Test::HasNone(_) => self == Self::LabelList,
            Test::Contains(_) => self == Self::NGram,
        }
    }

    /// For any kind but those of vectors and text.
    pub(super) fn build(self, build: &Build) -> Result<Vec<IndexFile>> {
        match self {
            Self::BTree => btree::build(build),
            Self::Bitmap => bitmap::build(build),
            Self::LabelList => bitmap::build_labels(build),
            Self::NGram => ngram::build(build),
            Self::BloomFilter => bloom::build(build),
            Self::ZoneMap => zone_map::build(build),
            _ => unreachable!("its recipe has a plan or options"),
        }
    }

    pub(super) fn load(self, reach: Reach) -> Result<Arc<dyn Segment>> {
        Ok(match self {
            Self::BTree => reach.load(BTree::open)?,
            Self::Bitmap | Self::LabelList => reach.load(Bitmap::open)?,
            Self::NGram => reach.load(NGram::open)?,
            Self::BloomFilter => reach.load(Bloom::open)?,
            Self::ZoneMap => reach.load(ZoneMap::open)?,
            Self::Inverted => reach.load(Inverted::open)?,
            _ => reach.load(Ivf::open)?,
        })
    }
}

impl fmt::Display for IndexKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.marks().0)
    }
}

/// Case and underscores do not matter, and `FTS` is `INVERTED`.
impl FromStr for IndexKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let bare = |name: &str| name.replace(['_', '-'], "").to_uppercase();
        let all = || Self::LISTED.into_iter().chain(OF_VECTORS.map(|own| own.0));
        let wanted = bare(if bare(name) == "FTS" { Self::Inverted.marks().0 } else { name });
        all().find(|kind| bare(kind.marks().0) == wanted).ok_or_else(|| {
            let known = all().map(|kind| kind.marks().0).collect::<Vec<_>>().join(", ");
            Error::unsupported(format!("a {name:?} index cannot be built; the kinds are {known}"))
        })
    }
}
