//! Keys, region and endpoint from the AWS command line's `credentials` and `config` files.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use crate::{Error, ErrorKind, Result};

/// Ways of signing in that need the AWS SDK.
const INDIRECT: [&str; 4] = ["sso_session", "sso_start_url", "credential_process", "role_arn"];

pub struct Profile {
    name: String,
    pub values: BTreeMap<String, String>,
}

impl Profile {
    /// Reads the profile called `name`, which must exist, or else the default one, which need not.
    pub fn read(name: Option<&str>) -> Result<Self> {
        let text = |variable: &str, file: &str| {
            let usual = || Some(env::home_dir()?.join(".aws").join(file));
            let path = env::var_os(variable).map(PathBuf::from).or_else(usual);
            path.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default()
        };
        let wanted = name.unwrap_or("default");
        let mut values = section(&text("AWS_CONFIG_FILE", "config"), wanted);
        values.extend(section(&text("AWS_SHARED_CREDENTIALS_FILE", "credentials"), wanted));
        if values.is_empty() && wanted != "default" {
            return Err(Error::invalid(format!("there is no AWS profile {wanted:?}")));
        }
        Ok(Self { name: wanted.into(), values })
    }

    /// Refuses a profile that signs in indirectly, rather than act as someone else.
    pub fn check_direct(&self) -> Result<()> {
        let Some(key) = INDIRECT.iter().find(|key| self.values.contains_key(**key)) else {
            return Ok(());
        };
        let message = format!(
            "the AWS profile {:?} uses {key}, which is not supported: run \
             `eval \"$(aws configure export-credentials --format env)\"` first",
            self.name
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

/// The `key = value` lines under `[name]` or `[profile name]`.
fn section(text: &str, name: &str) -> BTreeMap<String, String> {
    let (mut values, mut inside) = (BTreeMap::new(), false);
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        if let Some((title, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            inside = title.strip_prefix("profile ").unwrap_or(title).trim() == name;
        } else if let Some((key, value)) = line.split_once('=').filter(|_| inside) {
            values.insert(key.trim().to_ascii_lowercase(), value.trim().to_string());
        }
    }
    values
}
