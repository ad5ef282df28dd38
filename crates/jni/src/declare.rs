//! The Arrow fields of new columns, from Spark's types and from what the user declares of them.
//!
//! A table property or write option `<column>.<key>` declares a vector's width, a blob, a type that
//! Spark lacks, or one of Lance's encoding settings. Spark's field metadata can say the first two as well.

use std::collections::{BTreeMap, HashMap};

use arrow_schema::{DataType, Field, Fields};
use pennon::{FileVersion, Result, blob_field};
use pennon_format::schema::item;

use crate::{
    invalid,
    spark_types::{BLOB, INTERVAL, TYPED, WIDTH, holds_blobs, is_described_blob, is_users},
};

/// Properties that take effect as a table is created, and are not kept.
pub const FIXED_AT_CREATION: [&str; 2] = ["file_format_version", "enable_stable_row_ids"];

pub const ENCODING: &str = "lance.encoding";
const BLOB_V1: &str = "lance-encoding:blob";
pub const SETTING: &str = "lance-encoding:";
pub const FLOAT16: &str = "arrow.float16";
pub const LARGE_STRING: &str = "arrow.large_var_char";

/// lance-spark's spellings of some settings, with the values that each may have, or none for a number.
const SPELT_OTHERWISE: [(&str, &[&str]); 5] = [
    ("lance.compression", &["zstd", "lz4", "fsst", "none"]),
    ("lance.compression-level", &[]),
    ("lance.structural-encoding", &["miniblock", "fullzip"]),
    ("lance.rle-threshold", &[]),
    ("lance.bss", &["off", "on", "auto"]),
];

/// The keys that follow a column's name, but for those that begin with [`SETTING`].
pub fn keys() -> impl Iterator<Item = &'static str> {
    [WIDTH, ENCODING, FLOAT16, LARGE_STRING].into_iter().chain(SPELT_OTHERWISE.map(|it| it.0))
}

/// A declaration as a field's metadata has it.
fn respelt((key, value): (String, String)) -> Result<(String, String)> {
    let Some((_, values)) = SPELT_OTHERWISE.iter().find(|it| it.0 == key) else {
        return Ok((key, value));
    };
    let lower = value.to_lowercase();
    match values {
        [] if value.parse::<f64>().is_err() => {
            Err(invalid(format!("{key} must be a number, not {value:?}")))
        }
        [_, ..] if !values.contains(&&*lower) => {
            Err(invalid(format!("{key} must be one of {}, not {value:?}", values.join(", "))))
        }
        _ => Ok((key.replacen("lance.", SETTING, 1), lower)),
    }
}

fn is_on(key: &str, value: &str) -> Result<bool> {
    value
        .to_lowercase()
        .parse()
        .map_err(|_| invalid(format!("{key} must be true or false, not {value:?}")))
}

/// The type of a field's values, or of the items in its lists.
fn innermost(field: &Field) -> &DataType {
    item(field.data_type()).map_or(field.data_type(), |item| innermost(item))
}

fn with_innermost(field: Field, data_type: &DataType) -> Field {
    let own = match field.data_type() {
        DataType::List(item) => {
            DataType::List(with_innermost(Field::clone(item), data_type).into())
        }
        _ => data_type.clone(),
    };
    field.with_data_type(own)
}

/// The keys that ask for another type, with the usual one, that other, and Spark's name.
const RETYPING: [(&str, DataType, DataType, &str); 2] = [
    (FLOAT16, DataType::Float32, DataType::Float16, "FLOAT"),
    (LARGE_STRING, DataType::Utf8, DataType::LargeUtf8, "STRING"),
];

/// What would declare these columns as they are, given the types that Spark shows for them.
pub fn declarations_of(fields: &Fields, parent: &str, all: &mut BTreeMap<String, String>) {
    for field in fields {
        let path = format!("{parent}{}", field.name());
        let mut declare =
            |key: &str, value: &str| all.insert(format!("{path}.{key}"), value.into());
        if let DataType::FixedSizeList(_, width) = field.data_type() {
            declare(WIDTH, &width.to_string());
        }
        for (key, ..) in RETYPING.iter().filter(|it| it.2 == *innermost(field)) {
            declare(key, "true");
        }
        let is_setting = |key: &str| key.starts_with(SETTING) && ![BLOB, BLOB_V1].contains(&key);
        for (key, value) in field.metadata().iter().filter(|(key, _)| is_setting(key)) {
            declare(key, value);
        }
        if holds_blobs(field) {
            declare(ENCODING, "blob");
        } else if let DataType::Struct(children) = innermost(field) {
            declarations_of(children, &format!("{path}."), all);
        }
    }
}

/// The column and the key of a declaration.
pub fn split(name: &str) -> Option<(&str, &str)> {
    let own = keys().find(|key| name.ends_with(&format!(".{key}")));
    let dot = own.map(|key| name.len() - key.len() - 1).or(name.find(&format!(".{SETTING}")))?;
    Some((&name[..dot], &name[dot + 1..]))
}

/// Keys and values by the path of their column, in lower case as Spark ignores it.
pub struct Declarations(BTreeMap<String, HashMap<String, String>>);

impl Declarations {
    /// Picks the declarations out of properties and options. The last of a name counts.
    pub fn among<'a>(settings: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let mut columns = BTreeMap::<_, HashMap<_, _>>::new();
        for (name, value) in settings {
            if let Some((column, key)) = split(name) {
                columns.entry(column.to_lowercase()).or_default().insert(key.into(), value.clone());
            }
        }
        Self(columns)
    }

    /// The fields to store for fields in Spark's layout. Uses up their declarations.
    pub fn apply(&mut self, fields: &Fields, parent: &str, version: FileVersion) -> Result<Fields> {
        let declare = |field: &Field| {
            let path = format!("{parent}{}", field.name().to_lowercase());
            let declared = self.field(field, &path, version);
            declared.map_err(|error| error.within(format_args!("column {:?}", field.name())))
        };
        fields.iter().map(|field| &**field).map(declare).collect()
    }

    fn take(&mut self, path: &str) -> Result<HashMap<String, String>> {
        self.0.remove(path).unwrap_or_default().into_iter().map(respelt).collect()
    }

    fn field(&mut self, field: &Field, path: &str, version: FileVersion) -> Result<Field> {
        let mut settings = self.take(path)?;
        let hints = field.metadata();
        let blob = settings.remove(ENCODING).map(|encoding| check_blob(&encoding)).transpose()?;
        let marked = [BLOB, BLOB_V1].iter().any(|&key| hints.get(key).is_some_and(|v| v == "true"));
        let width = settings.remove(WIDTH);

        let blobs = Blobs { declared: blob.is_some(), marked };
        let mut stored = self.stored(field, path, blobs, version)?;
        if blob.is_some() && !holds_blobs(&stored) {
            return Err(invalid("only BINARY values, and STRING URIs, can be blobs"));
        }
        for (key, usual, other, name) in RETYPING {
            if settings.remove(key).map_or(Ok(false), |value| is_on(key, &value))? {
                if *innermost(&stored) != usual {
                    return Err(invalid(format!(
                        "{key} is only for {name} values, and arrays of them"
                    )));
                }
                stored = with_innermost(stored, &other);
            }
        }
        match (stored.data_type(), width.as_ref().or(hints.get(WIDTH))) {
            (DataType::List(item), Some(width)) => {
                stored.set_data_type(DataType::FixedSizeList(item.clone(), parse_width(width)?));
            }
            _ if width.is_some() => return Err(invalid("only an ARRAY can have a fixed width")),
            _ => {}
        }
        let kept = hints.iter().filter(|(key, _)| is_users(key) || *key == TYPED);
        settings.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
        Ok(with_metadata(stored, settings))
    }

    fn stored(
        &mut self,
        field: &Field,
        path: &str,
        blobs: Blobs,
        version: FileVersion,
    ) -> Result<Field> {
        use DataType::*;
        let (name, layout) = (field.name(), field.data_type());
        let data_type = match layout {
            _ if blobs.take(layout) => {
                return Ok(new_blob_field(name, version).with_nullable(field.is_nullable()));
            }
            Struct(fields) => Struct(self.apply(fields, &format!("{path}."), version)?),
            List(item) => List(self.stored(item, path, blobs, version)?.into()),
            Map(entry, _) => {
                Map(self.stored(entry, path, Blobs::default(), version)?.into(), false)
            }
            LargeUtf8 => Utf8,
            LargeBinary => Binary,
            other => other.clone(),
        };
        let unit = field.metadata().get(INTERVAL).map(|unit| (INTERVAL.into(), unit.clone()));
        Ok(with_metadata(Field::new(name, data_type, field.is_nullable()), unit))
    }

    /// Refuses declarations that no column has used.
    pub fn finish(self) -> Result<()> {
        match self.0.into_keys().next() {
            Some(path) => {
                Err(invalid(format!("a setting names column {path:?}, which is not there")))
            }
            None => Ok(()),
        }
    }

    /// Uses up the declarations of columns that exist, which must be true of them already.
    pub fn confirm(&mut self, fields: &Fields, parent: &str) -> Result<()> {
        for field in fields {
            let path = format!("{parent}{}", field.name().to_lowercase());
            for (key, value) in self.take(&path)? {
                let holds = match (key.as_str(), field.data_type()) {
                    (WIDTH, DataType::FixedSizeList(_, width)) => *width == parse_width(&value)?,
                    (ENCODING, _) => check_blob(&value).map(|()| holds_blobs(field))?,
                    _ if let Some((.., other, _)) = RETYPING.iter().find(|it| it.0 == key) => {
                        is_on(&key, &value)? == (other == innermost(field))
                    }
                    _ => field.metadata().get(&key) == Some(&value),
                };
                if !holds {
                    return Err(invalid(format!(
                        "column {path:?} exists as {}, and cannot be given {key}={value}",
                        field.data_type()
                    )));
                }
            }
            if let DataType::Struct(children) = item(field.data_type()).unwrap_or(field).data_type()
            {
                self.confirm(children, &format!("{path}."))?;
            }
        }
        Ok(())
    }
}

/// What has been said of a column's being a blob: by the user, or by metadata from a read.
#[derive(Clone, Copy, Default)]
struct Blobs {
    declared: bool,
    marked: bool,
}

impl Blobs {
    /// Whether values in this layout are blobs. A descriptor always stands for its blob.
    fn take(self, layout: &DataType) -> bool {
        match layout {
            DataType::LargeBinary => self.declared || self.marked,
            DataType::LargeUtf8 | DataType::Null => self.declared,
            DataType::Struct(_) => self.declared || is_described_blob(layout),
            _ => false,
        }
    }
}

fn new_blob_field(name: &str, version: FileVersion) -> Field {
    if version >= FileVersion::V2_2 {
        return blob_field(name);
    }
    with_metadata(Field::new(name, DataType::LargeBinary, true), [(BLOB_V1.into(), "true".into())])
}

fn with_metadata(mut field: Field, more: impl IntoIterator<Item = (String, String)>) -> Field {
    field.metadata_mut().extend(more);
    field
}

fn check_blob(encoding: &str) -> Result<()> {
    match encoding.eq_ignore_ascii_case("blob") {
        true => Ok(()),
        false => Err(invalid(format!("{ENCODING} must be blob, not {encoding:?}"))),
    }
}

fn parse_width(text: &str) -> Result<i32> {
    let width = text.parse().ok().filter(|width| *width > 0);
    width.ok_or_else(|| invalid(format!("{WIDTH} must be a positive number, not {text:?}")))
}
