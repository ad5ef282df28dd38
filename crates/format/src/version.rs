//! The file versions that are read and written.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// A version of the Lance file format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FileVersion {
    V2_0,
    V2_1,
    #[default]
    V2_2,
}

impl FileVersion {
    /// The version that a footer or a manifest's data file gives as two numbers.
    pub fn from_numbers(major: u32, minor: u32) -> Result<Self> {
        match (major, minor) {
            (0, 3) | (2, 0) => Ok(Self::V2_0),
            (2, 1) => Ok(Self::V2_1),
            (2, 2) => Ok(Self::V2_2),
            (0, 0..=2) => Err(refusal("the legacy file format 0.1")),
            _ => Err(refusal(&format!("the unstable or unknown file format {major}.{minor}"))),
        }
    }

    /// The numbers in a manifest's data file.
    pub fn numbers(self) -> (u32, u32) {
        (2, self as u32)
    }
}

fn refusal(what: &str) -> Error {
    Error::unsupported(format!(
        "{what} is not supported (2.0, 2.1 and 2.2 are); convert the table with pylance: \
         lance.write_dataset(lance.dataset(old), new, data_storage_version=\"2.2\")"
    ))
}

impl FromStr for FileVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "2.0" | "0.3" => Ok(Self::V2_0),
            "2.1" => Ok(Self::V2_1),
            "2.2" | "stable" => Ok(Self::V2_2),
            "0.1" | "legacy" => Self::from_numbers(0, 2),
            _ => Err(refusal(&format!("the unstable or unknown file format {text:?}"))),
        }
    }
}

impl fmt::Display for FileVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "2.{}", *self as u32)
    }
}
