//! Keys, region and endpoint from the AWS command line's `credentials` and `config` files.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use configparser::ini::{Ini, IniDefault};

use crate::{Error, ErrorKind, Result};

/// Ways of signing in that need the AWS SDK.
const INDIRECT: [&str; 4] = ["sso_session", "sso_start_url", "credential_process", "role_arn"];

type Values = BTreeMap<String, String>;

pub struct Profile {
    name: String,
    pub values: Values,
}

impl Profile {
    /// Reads the profile called `name`, which must exist, or else the default one, which need not.
    pub fn read(name: Option<&str>) -> Result<Self> {
        let wanted = name.unwrap_or("default");
        let mut values = Values::new();
        for (variable, file) in
            [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
        {
            let usual = || Some(env::home_dir()?.join(".aws").join(file));
            let Some(path) = env::var_os(variable).map(PathBuf::from).or_else(usual) else {
                continue;
            };
            let text = fs::read_to_string(&path).unwrap_or_default();
            values.extend(profile_in(&text, wanted).map_err(|e| e.at(path.to_string_lossy()))?);
        }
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

/// The settings under `[name]` or `[profile name]`.
fn profile_in(text: &str, name: &str) -> Result<Values> {
    let is_wanted = |title: &str| title.strip_prefix("profile ").unwrap_or(title).trim() == name;
    let wanted = sections(text)?.into_iter().filter(|(title, _)| is_wanted(title));
    let mut values: Values = wanted.flat_map(|(_, values)| values).collect();
    // The lines indented below `s3 =` are its value. Other services' endpoints are not ours.
    let s3 = values.get("s3").and_then(|block| sections(block).ok()?.remove(UNTITLED));
    values.extend(s3.and_then(|mut s3| s3.remove_entry("endpoint_url")));
    Ok(values)
}

/// The section of the lines above any title.
const UNTITLED: &str = "";

/// Reads INI text as the AWS command line does: only keys ignore case, and a value is literal.
fn sections(text: &str) -> Result<BTreeMap<String, Values>> {
    let mut syntax = IniDefault::default();
    syntax.default_section = UNTITLED.into();
    syntax.case_sensitive = true;
    syntax.multiline = true;
    syntax.enable_inline_comments = false;
    // The parser's errors give a line's number, and none of its text.
    let parsed = Ini::new_from_defaults(syntax).read(text.trim_start_matches('\u{feff}').into());
    let sections = parsed.map_err(Error::invalid)?.into_iter().map(|(title, lines)| {
        let values = lines.into_iter().filter_map(|(k, v)| Some((k.to_ascii_lowercase(), v?)));
        (title, values.collect())
    });
    Ok(sections.collect())
}

#[cfg(test)]
mod tests {
    use super::profile_in;

    const CONFIG: &str = r#"[default] # The usual one
; region = commented-out
Region=eu-west-1
endpoint_url = http://127.0.0.1:1
s3 =
    endpoint_url = http://127.0.0.1:2
    addressing_style = path
dynamodb =
    endpoint_url = http://127.0.0.1:3
    region = nested
aws_secret_access_key = "a=b#c ;d\n:e\

[profile Work]
  # Indented alike, so not nested.
  region = us-west-2
  endpoint_url = http://127.0.0.1:4
[profile work]
region = ap-south-1
"#;

    #[test]
    fn files_are_read_as_people_save_them() {
        for text in [CONFIG.into(), format!("\u{feff}{}", CONFIG.replace('\n', "\r\n"))] {
            let value = |name, key: &str| profile_in(&text, name).unwrap()[key].clone();
            assert_eq!(value("default", "region"), "eu-west-1");
            assert_eq!(value("default", "endpoint_url"), "http://127.0.0.1:2");
            assert_eq!(value("default", "aws_secret_access_key"), r#""a=b#c ;d\n:e\"#);
            assert_eq!(value("Work", "region"), "us-west-2");
            assert_eq!(value("Work", "endpoint_url"), "http://127.0.0.1:4");
        }
    }

    #[test]
    fn lines_above_any_title_belong_to_no_profile() {
        assert!(profile_in("region = eu-west-1\n", "default").unwrap().is_empty());
    }

    #[test]
    fn a_broken_line_is_named_and_not_shown() {
        for text in ["[default]\n= hunter2\n", "[default]\n[hunter2\n"] {
            let message = profile_in(text, "default").unwrap_err().to_string();
            assert!(message.contains("line 2") && !message.contains("hunter2"), "{message}");
        }
    }
}
