//! From a bucket's settings to a client.

use std::{sync::Arc, time::Duration};

use object_store::{
    ClientOptions, RetryConfig,
    aws::{AmazonS3Builder, resolve_bucket_region},
    azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder,
};

use super::{
    Service, failure,
    keys::{self, Cloud},
    settings::Settings,
    vended,
};
use crate::{Error, Result};

pub struct Connection {
    pub service: Arc<dyn Service>,
    /// S3 did not say where the bucket is, so the client may be for the wrong region.
    pub is_guess: bool,
}

pub async fn connect(settings: &Settings) -> Result<Connection> {
    let retry = RetryConfig {
        max_retries: settings.number(keys::MAX_RETRIES).unwrap_or(10) as usize,
        retry_timeout: Duration::from_secs(settings.number(keys::RETRY_SECONDS).unwrap_or(180)),
        ..RetryConfig::default()
    };
    let client = client_options(settings)?;
    macro_rules! build {
        ($builder:expr, $credentials:expr) => {{
            let mut builder =
                $builder.with_url(&settings.origin).with_retry(retry).with_client_options(client);
            for (key, value) in &settings.values {
                if let Ok(key) = key.parse() {
                    builder = builder.with_config(key, value);
                }
            }
            if let Some(credentials) = $credentials {
                builder = builder.with_credentials(credentials);
            }
            builder.build().map(|service| Arc::new(service) as Arc<dyn Service>)
        }};
    }
    let mut is_guess = false;
    let built = match settings.cloud {
        Cloud::S3 => {
            let mut builder =
                AmazonS3Builder::new().with_s3_express(settings.is_directory_bucket());
            if must_ask_region(settings) {
                let bucket = settings.origin.rsplit('/').next().unwrap_or_default();
                match resolve_bucket_region(bucket, &client).await {
                    Ok(region) => builder = builder.with_region(region),
                    Err(_) => is_guess = true,
                }
            }
            let sign_in = settings.sign_in.as_ref().map(|way| way.provider(settings.region()));
            build!(
                builder,
                sign_in.transpose()?.or_else(|| vended::provider(settings, vended::aws))
            )
        }
        Cloud::Google => {
            build!(GoogleCloudStorageBuilder::new(), vended::provider(settings, vended::google))
        }
        Cloud::Azure => {
            let builder = MicrosoftAzureBuilder::new();
            // The one variable of Azure's that does not begin with its name.
            let identity = std::env::var("IDENTITY_ENDPOINT").into_iter();
            let builder = identity.fold(builder, MicrosoftAzureBuilder::with_msi_endpoint);
            build!(builder, vended::provider(settings, vended::azure))
        }
    };
    let service = built.map_err(|error| Error::invalid(failure::describe(&error, settings)))?;
    Ok(Connection { service, is_guess })
}

fn client_options(settings: &Settings) -> Result<ClientOptions> {
    // Whoever gives an http:// endpoint means it, unless `allow_http` says otherwise.
    let mut endpoints =
        keys::AWS_ENDPOINTS.iter().chain(&["azure_storage_endpoint", "google_base_url"]);
    let plain = endpoints.any(|key| settings.get(key).is_some_and(|at| at.starts_with("http://")));
    let options =
        ClientOptions::new().with_allow_http(plain).with_default_headers(settings.headers()?);
    let own = settings.values.iter().filter_map(|(key, value)| Some((key.parse().ok()?, value)));
    Ok(own.fold(options, |options, (key, value)| options.with_config(key, value)))
}

/// A default region is where its user works, and a bucket may be anywhere. But the address that is
/// asked knows neither directory buckets nor the separate clouds of China and of governments.
fn must_ask_region(settings: &Settings) -> bool {
    let is_apart = |region: &str| {
        ["cn-", "us-gov-", "us-iso", "eu-iso", "eusc-"].iter().any(|p| region.starts_with(p))
    };
    settings.any(keys::AWS_ENDPOINTS).is_none()
        && settings.get(keys::REGION).is_none()
        && !settings.is_directory_bucket()
        && !settings.region().is_some_and(is_apart)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_region_that_is_given_for_the_bucket_spares_the_question() {
        let asks = |bucket: &str, options: &[(&str, &str)]| {
            let options = options.iter().copied().collect();
            must_ask_region(&Settings::given(Cloud::S3, format!("s3://{bucket}"), &options))
        };
        assert!(asks("tables", &[]));
        assert!(asks("tables", &[("aws_default_region", "eu-west-1")]));
        assert!(!asks("tables", &[("region", "eu-west-1")]));
        assert!(!asks("tables", &[("endpoint", "http://127.0.0.1:1")]));
        assert!(!asks("tables", &[("aws_default_region", "cn-north-1")]));
        assert!(!asks("tables--use1-az4--xa-s3", &[("aws_default_region", "us-east-1")]));
    }
}
