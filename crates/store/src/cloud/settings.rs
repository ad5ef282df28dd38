//! From storage options, the environment and the AWS profile, in that order, to a client.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use object_store::{
    ClientOptions, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey, resolve_bucket_region},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    gcp::{GoogleCloudStorageBuilder, GoogleConfigKey},
};

use super::{Service, failure, profile::Profile};
use crate::{Error, ErrorKind, Result, StorageOptions};

const MAX_RETRIES: &str = "client_max_retries";
const RETRY_SECONDS: &str = "client_retry_timeout";
const PROFILE: &str = "aws_profile";
/// pylance's keys that only tune it.
const HINTS: [&str; 5] = [
    "download_retry_count",
    "expires_at_millis",
    "refresh_offset_millis",
    "use_opendal",
    "use_constant_size_upload_parts",
];
const KEY_ID: &str = "aws_access_key_id";
const ENDPOINT: &str = "aws_endpoint";
const REGION: &str = "aws_region";
/// Settings that only make sense together, so that one source gives all of a group or none.
const GROUPS: [&[&str]; 3] = [
    &[KEY_ID, "aws_secret_access_key", "aws_session_token"],
    &[ENDPOINT, "aws_endpoint_url_s3"],
    &[REGION, "aws_default_region"],
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cloud {
    S3,
    Google,
    Azure,
}

impl Cloud {
    /// The one spelling of a key that has many, if this cloud knows it.
    fn canonical(self, key: &str) -> Option<String> {
        match (self, key) {
            (_, MAX_RETRIES | RETRY_SECONDS) => Some(key.into()),
            (Self::S3, "profile" | PROFILE) => Some(PROFILE.into()),
            (Self::S3, _) => Some(key.parse::<AmazonS3ConfigKey>().ok()?.as_ref().into()),
            (Self::Google, _) => Some(key.parse::<GoogleConfigKey>().ok()?.as_ref().into()),
            (Self::Azure, _) => Some(key.parse::<AzureConfigKey>().ok()?.as_ref().into()),
        }
    }
}

/// What each cloud makes of `key`.
fn meanings(key: &str) -> impl Iterator<Item = String> {
    [Cloud::S3, Cloud::Google, Cloud::Azure].into_iter().filter_map(|cloud| cloud.canonical(key))
}

pub fn is_known(key: &str) -> bool {
    HINTS.contains(&key) || meanings(key).next().is_some()
}

/// Whether setting `key` leaves no place for `other` from a weaker source.
pub fn displaces(key: &str, other: &str) -> bool {
    let together =
        |a: &str, b: &str| a == b || GROUPS.iter().any(|g| g.contains(&a) && g.contains(&b));
    meanings(key).any(|key| meanings(other).any(|other| together(&key, &other)))
}

#[derive(PartialEq, Eq, Hash)]
pub struct Settings {
    cloud: Cloud,
    /// `scheme://bucket`.
    origin: String,
    values: BTreeMap<String, String>,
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
        if let Some((key, _)) = options.iter().find(|(key, _)| !is_known(key)) {
            return Err(Error::invalid(format!("there is no storage option {key:?}")));
        }
        let mut settings =
            Self { cloud, origin: format!("{scheme}://{bucket}"), values: BTreeMap::new() };
        settings.fill(options.iter());
        // A profile named in the options outranks the environment; any other comes last.
        if let Some(name) = settings.get(PROFILE).map(str::to_string) {
            settings.fill_from_profile(Some(&name))?;
        }
        let variables = std::env::vars_os().filter_map(|(key, value)| {
            let key = key.to_str()?.to_ascii_lowercase();
            key.starts_with(prefix).then_some((key, value.into_string().ok()?))
        });
        settings.fill(variables);
        if cloud == Cloud::S3 && (settings.get(KEY_ID).is_none() || settings.region().is_none()) {
            settings.fill_from_profile(settings.get(PROFILE).map(str::to_string).as_deref())?;
        }
        settings.check()?;
        Ok(settings)
    }

    /// Adds what no stronger source has settled.
    fn fill(&mut self, source: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) {
        let settled: Vec<_> = self.values.keys().cloned().collect();
        for (key, value) in source {
            let (Some(key), value) = (self.cloud.canonical(key.as_ref()), value.as_ref().trim())
            else {
                continue;
            };
            if !value.is_empty() && !settled.iter().any(|earlier| displaces(earlier, &key)) {
                self.values.insert(key, value.into());
            }
        }
    }

    fn fill_from_profile(&mut self, name: Option<&str>) -> Result<()> {
        let profile = Profile::read(name)?;
        let other_ways = [KEY_ID, "aws_skip_signature", "aws_web_identity_token_file"];
        let signed_in = other_ways.iter().any(|key| self.get(key).is_some());
        if !signed_in {
            profile.check_direct()?;
        }
        let wanted = |key: &str| {
            matches!(key, "region" | "endpoint_url") || (!signed_in && GROUPS[0].contains(&key))
        };
        self.fill(profile.values.iter().filter(|(key, _)| wanted(key)));
        Ok(())
    }

    /// Refuses what the client would put into a request unchecked.
    fn check(&self) -> Result<()> {
        let is_address = |text: &str| {
            reqwest::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
                && text.chars().all(|c| c.is_ascii_graphic() && !"@?#".contains(c))
        };
        for (key, value) in &self.values {
            let problem = if key.contains("endpoint") && !key.contains("use_") && !is_address(value)
            {
                "must be an http:// or https:// address without a password or a query"
            } else if key.contains("region")
                && !value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            {
                "must be the name of a region"
            } else if GROUPS[0].contains(&key.as_str()) && value.contains(char::is_control) {
                "holds a control character"
            } else if matches!(key.as_str(), MAX_RETRIES | RETRY_SECONDS)
                && value.parse::<u32>().is_err()
            {
                "must be a whole number"
            } else {
                continue;
            };
            return Err(Error::invalid(format!("the storage option {key:?} {problem}")));
        }
        Ok(())
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    fn region(&self) -> Option<&str> {
        GROUPS[2].iter().find_map(|key| self.get(key))
    }

    /// Whether listings come sorted, as they do everywhere but in S3's directory buckets.
    pub fn lists_in_order(&self) -> bool {
        !self.origin.ends_with("--x-s3")
    }

    /// The values that no message may show.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let words = ["key", "secret", "token", "password", "proxy_url"];
        let secret = move |key: &str| words.iter().any(|word| key.contains(word));
        self.values.iter().filter(move |(key, _)| secret(key)).map(|(_, value)| value.as_str())
    }

    pub async fn connect(&self) -> Result<Arc<dyn Service>> {
        let number = |key, default| self.get(key).and_then(|n| n.parse().ok()).unwrap_or(default);
        let retry = RetryConfig {
            max_retries: number(MAX_RETRIES, 10) as usize,
            retry_timeout: Duration::from_secs(number(RETRY_SECONDS, 180)),
            ..RetryConfig::default()
        };
        // Whoever gives an http:// endpoint means it, unless `allow_http` says otherwise.
        let mut endpoints = self.values.iter().filter(|(key, _)| {
            GROUPS[1].contains(&key.as_str()) || *key == "azure_storage_endpoint"
        });
        let has_endpoint = endpoints.clone().next().is_some();
        let plain = endpoints.any(|(_, address)| address.starts_with("http://"));
        let client = ClientOptions::new().with_allow_http(plain);
        macro_rules! build {
            ($builder:expr) => {{
                let mut builder = $builder
                    .with_url(&self.origin)
                    .with_retry(retry)
                    .with_client_options(client.clone());
                for (key, value) in &self.values {
                    if let Ok(key) = key.parse() {
                        builder = builder.with_config(key, value);
                    }
                }
                builder.build().map(|service| Arc::new(service) as Arc<dyn Service>)
            }};
        }
        let built = match self.cloud {
            Cloud::S3 => {
                let mut builder = AmazonS3Builder::new().with_s3_express(!self.lists_in_order());
                let bucket = self.origin.rsplit('/').next().unwrap_or_default();
                if !has_endpoint
                    && self.region().is_none()
                    && let Ok(region) = resolve_bucket_region(bucket, &client).await
                {
                    builder = builder.with_region(region);
                }
                build!(builder)
            }
            Cloud::Google => build!(GoogleCloudStorageBuilder::new()),
            Cloud::Azure => build!(MicrosoftAzureBuilder::from_env()),
        };
        built.map_err(|error| Error::invalid(failure::describe(&error, self)))
    }
}
