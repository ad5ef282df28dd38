//! The options of a statement or a table function, which Spark hands over as text.

use std::{collections::BTreeMap, str::FromStr};

use pennon::{Metric, Result};
use serde::Deserialize;

use crate::invalid;

/// Keys are in lower case.
#[derive(Clone, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Options {
    given: BTreeMap<String, String>,
    known: Vec<&'static str>,
}

impl From<BTreeMap<String, String>> for Options {
    fn from(given: BTreeMap<String, String>) -> Self {
        Self { given, known: Vec::new() }
    }
}

impl Options {
    pub fn take<T: FromStr>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known.push(key);
        let parse =
            |text: String| text.parse().map_err(|_| invalid(format!("{key} cannot be {text:?}")));
        self.given.remove(key).map(parse).transpose()
    }

    /// Leaves `value` as it is if the option is not given.
    pub fn set<T: FromStr>(&mut self, key: &'static str, value: &mut T) -> Result<()> {
        self.take(key)?.into_iter().for_each(|given| *value = given);
        Ok(())
    }

    pub fn metric(&mut self) -> Result<Option<Metric>> {
        let name = self.take::<String>("distance_type")?;
        name.map(|name| name.parse().map_err(invalid)).transpose()
    }

    /// Refuses an option that has not been taken, unless it is one of lance-spark's tuning `hints`.
    pub fn finish(self, hints: &[&str]) -> Result<()> {
        match self.given.keys().find(|key| !hints.contains(&key.as_str())) {
            Some(key) => Err(invalid(format!(
                "there is no option {key:?} here; there are {}",
                self.known.join(", ")
            ))),
            None => Ok(()),
        }
    }
}
