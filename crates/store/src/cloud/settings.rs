//! A bucket's settings, from storage options, the environment and the AWS profile, in that order.

use std::collections::BTreeMap;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::{
    aws::{Profile, SignIn},
    keys::{self, Cloud},
};
use crate::{EXPIRY_OPTION, Error, ErrorKind, Result, StorageOptions};

#[derive(PartialEq, Eq, Hash)]
pub struct Settings {
    pub cloud: Cloud,
    /// `scheme://bucket`.
    pub origin: String,
    /// By canonical key.
    pub values: BTreeMap<String, String>,
    /// `None` where `object_store` finds credentials by itself.
    pub sign_in: Option<SignIn>,
}

impl Settings {
    pub fn new(scheme: &str, bucket: &str, options: &StorageOptions) -> Result<Self> {
        let (cloud, prefix) = match scheme {
            "s3" | "s3a" => (Cloud::S3, "aws_"),
            "gs" => (Cloud::Google, "google_"),
            "az" | "abfs" | "abfss" => (Cloud::Azure, "azure_"),
            _ => {
                let message = format!(
                    "the scheme {scheme:?} is not supported: use a path, or file, memory, s3, gs or az"
                );
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        let allowed = |c: char| {
            c.is_ascii_alphanumeric() || "._-".contains(c) || (c == '@' && cloud == Cloud::Azure)
        };
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(allowed)
        {
            return Err(Error::invalid("the URI needs a valid bucket name"));
        }
        if let Some((key, _)) = options.iter().find(|(key, _)| !keys::is_known(key)) {
            return Err(Error::invalid(format!("there is no storage option {key:?}")));
        }
        let mut settings = Self::given(cloud, format!("{scheme}://{bucket}"), options);
        let container_given = settings.any(keys::AWS_CONTAINER).is_some();
        // A profile named in the options outranks the environment; any other comes last.
        let profile_given = settings.get(keys::PROFILE).is_some();
        if profile_given {
            settings.fill_from_profile()?;
        }
        let variables = std::env::vars_os().filter_map(|(key, value)| {
            let key = key.to_str()?.to_ascii_lowercase();
            key.starts_with(prefix).then_some((key, value.into_string().ok()?))
        });
        settings.fill(variables);
        if cloud == Cloud::S3 {
            if !profile_given
                && (settings.get(keys::KEY_ID).is_none() || settings.region().is_none())
            {
                settings.fill_from_profile()?;
            }
            settings.follow_scheme()?;
            // The SDK reads a container's settings from the environment alone.
            if !container_given
                && settings.any(keys::AWS_CONTAINER).is_some()
                && !settings.signs_in()
            {
                settings.sign_in = Some(SignIn::Container);
            }
        }
        settings.check()?;
        Ok(settings)
    }

    /// What `options` say, with nothing added.
    pub fn given(cloud: Cloud, origin: String, options: &StorageOptions) -> Self {
        let mut settings = Self { cloud, origin, values: BTreeMap::new(), sign_in: None };
        settings.fill(options.iter());
        settings
    }

    /// Adds what no stronger source has settled.
    fn fill(&mut self, source: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) {
        let settled: Vec<_> = self.values.keys().cloned().collect();
        for (key, value) in source {
            let (Some(key), value) = (self.cloud.canonical(key.as_ref()), value.as_ref().trim())
            else {
                continue;
            };
            if !value.is_empty() && !settled.iter().any(|earlier| keys::displaces(earlier, &key)) {
                self.values.insert(key, value.into());
            }
        }
    }

    fn fill_from_profile(&mut self) -> Result<()> {
        let profile = Profile::read(self.get(keys::PROFILE))?;
        let found = [(keys::DEFAULT_REGION, profile.region), ("aws_endpoint", profile.endpoint)];
        self.fill(found.into_iter().filter_map(|(key, value)| Some((key, value?))));
        if !self.signs_in() && self.get(keys::SCHEME).is_none() {
            self.sign_in = profile.sign_in;
        }
        Ok(())
    }

    fn signs_in(&self) -> bool {
        let has_identity = self.any(&[keys::KEY_ID, keys::WEB_IDENTITY]).is_some();
        has_identity || self.sign_in.is_some() || self.is_on("aws_skip_signature")
    }

    /// Leaves only the way of signing in that `aws_provider_scheme` names.
    fn follow_scheme(&mut self) -> Result<()> {
        let Some(scheme) = self.get(keys::SCHEME) else { return Ok(()) };
        let ways = [
            ("token", keys::AWS_KEYS),
            ("irsa", &[keys::WEB_IDENTITY]),
            ("ecs", keys::AWS_CONTAINER),
        ];
        let problem =
            |text: &str| Error::invalid(format!("the storage option {:?} {text}", keys::SCHEME));
        let chosen = ways.into_iter().find(|(name, _)| scheme.eq_ignore_ascii_case(name));
        let (name, needed) = chosen.ok_or_else(|| problem("must be token, irsa or ecs"))?;
        if self.any(needed).is_none() {
            return Err(problem(&format!("is {name}, which needs {}", needed[0])));
        }
        let is_rival = |key: &str| ways.iter().any(|way| way.0 != name && way.1.contains(&key));
        self.values.retain(|key, _| !is_rival(key));
        Ok(())
    }

    /// Refuses what the client would put into a request unchecked.
    pub fn check(&self) -> Result<()> {
        let is_address = |text: &str| {
            reqwest::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
                && text.chars().all(|c| c.is_ascii_graphic() && !"@?#".contains(c))
        };
        let tokens = [keys::GOOGLE_TOKEN, keys::AZURE_TOKEN];
        let counts = [keys::MAX_RETRIES, keys::RETRY_SECONDS];
        for (key, value) in &self.values {
            let key = key.as_str();
            let problem = if key.starts_with(keys::HEADER) {
                continue;
            } else if key.contains("endpoint") && !key.contains("use_") && !is_address(value) {
                "must be an http:// or https:// address without a password or a query"
            } else if key.contains("region")
                && !value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            {
                "must be the name of a region"
            } else if (keys::AWS_KEYS.contains(&key) || tokens.contains(&key))
                && value.contains(char::is_control)
            {
                "holds a control character"
            } else if (counts.contains(&key) && value.parse::<u32>().is_err())
                || (matches!(key, EXPIRY_OPTION | keys::RENEWAL_MARGIN)
                    && value.parse::<u64>().is_err())
            {
                "must be a whole number"
            } else {
                continue;
            };
            return Err(Error::invalid(format!("the storage option {key:?} {problem}")));
        }
        self.headers().map(drop)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn any(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }

    fn is_on(&self, key: &str) -> bool {
        let yes = |value: &str| ["1", "true", "on", "yes", "y"].contains(&&*value.to_lowercase());
        self.get(key).is_some_and(yes)
    }

    pub fn region(&self) -> Option<&str> {
        self.any(&[keys::REGION, keys::DEFAULT_REGION])
    }

    pub fn headers(&self) -> Result<HeaderMap> {
        let header = |(key, value): (&String, &String)| {
            let name = key.strip_prefix(keys::HEADER)?.parse::<HeaderName>().ok();
            let header = name.zip(HeaderValue::from_str(value).ok());
            Some(header.ok_or_else(|| {
                Error::invalid(format!("the storage option {key:?} is no valid header"))
            }))
        };
        self.values.iter().filter_map(header).collect()
    }

    /// Whether this is one of S3's directory buckets, or an access point of one. They list in no order.
    pub fn is_directory_bucket(&self) -> bool {
        self.cloud == Cloud::S3
            && (["--x-s3", "--xa-s3"].iter().any(|suffix| self.origin.ends_with(suffix))
                || self.is_on("aws_s3_express"))
    }

    /// Whether all of an upload's parts but the last must be of one size, as on Cloudflare R2.
    pub fn needs_equal_parts(&self) -> bool {
        let is_r2 = |address: &str| address.to_lowercase().contains(".r2.cloudflarestorage.com");
        self.is_on(keys::EQUAL_PARTS) || self.any(keys::AWS_ENDPOINTS).is_some_and(is_r2)
    }

    /// The values that no message may show.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let words = ["key", "secret", "token", "password", "proxy_url", keys::HEADER];
        let secret = move |key: &str| words.iter().any(|word| key.contains(word));
        self.values.iter().filter(move |(key, _)| secret(key)).map(|(_, value)| value.as_str())
    }
}
