//! Connection properties, taken one by one so that any left over can be refused.

use std::str::FromStr;

use pennon_store::StorageOptions;

use crate::{Error, Properties, Result};

/// pylance's tuning properties, which change no result.
const HINTS: [&str; 4] = [
    "inline_optimization_enabled",
    "commit_retries",
    "ops_metrics_enabled",
    "tls.reload_interval_seconds",
];

/// The storage options `own`, with those that a namespace gave laid over them.
pub fn overlaid(own: &Properties, given: &Properties) -> Properties {
    let merged = StorageOptions::from_iter(own).overlaid(&given.iter().collect());
    merged.iter().map(|(key, value)| (key.into(), value.into())).collect()
}

pub struct Settings<'a> {
    implementation: &'a str,
    left: Properties,
}

impl<'a> Settings<'a> {
    pub fn new(implementation: &'a str, properties: &Properties) -> Self {
        Self { implementation, left: properties.clone() }
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.left.remove(key)
    }

    pub fn required(&mut self, key: &str) -> Result<String> {
        let implementation = self.implementation;
        self.text(key).ok_or_else(|| {
            Error::invalid(format!("a {implementation} namespace needs the property {key:?}"))
        })
    }

    pub fn parsed<T: FromStr>(&mut self, key: &str, default: T) -> Result<T> {
        let Some(text) = self.text(key) else { return Ok(default) };
        let bad = |_| Error::invalid(format!("the property {key:?} cannot be {text:?}"));
        text.to_ascii_lowercase().parse().map_err(bad)
    }

    /// The properties that start with `prefix`, without it.
    pub fn prefixed(&mut self, prefix: &str) -> Properties {
        let taken = self.left.extract_if(|key, _| key.starts_with(prefix));
        taken.map(|(key, value)| (key[prefix.len()..].to_string(), value)).collect()
    }

    pub fn finish(self) -> Result<()> {
        match self.left.keys().filter(|key| !HINTS.contains(&key.as_str())).min() {
            Some(key) => Err(Error::invalid(format!(
                "a {} namespace has no property {key:?}",
                self.implementation
            ))),
            None => Ok(()),
        }
    }
}
