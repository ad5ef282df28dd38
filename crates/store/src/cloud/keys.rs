//! The keys of storage options: their spellings, and which of them go together.

use object_store::{aws::AmazonS3ConfigKey, azure::AzureConfigKey, gcp::GoogleConfigKey};

use crate::{EXPIRY_OPTION, RENEWAL_OPTION};

pub const MAX_RETRIES: &str = "client_max_retries";
pub const RETRY_SECONDS: &str = "client_retry_timeout";
pub const RENEWAL_MARGIN: &str = "refresh_offset_millis";
pub const EQUAL_PARTS: &str = "use_constant_size_upload_parts";
pub const HEADER: &str = "headers.";

pub const PROFILE: &str = "aws_profile";
pub const SCHEME: &str = "aws_provider_scheme";
pub const KEY_ID: &str = "aws_access_key_id";
pub const SECRET: &str = "aws_secret_access_key";
pub const SESSION_TOKEN: &str = "aws_session_token";
pub const WEB_IDENTITY: &str = "aws_web_identity_token_file";
pub const REGION: &str = "aws_region";
pub const DEFAULT_REGION: &str = "aws_default_region";
pub const GOOGLE_TOKEN: &str = "google_bearer_token";
pub const AZURE_KEY: &str = "azure_storage_account_key";
pub const AZURE_SAS: &str = "azure_storage_sas_key";
pub const AZURE_TOKEN: &str = "azure_storage_token";

pub const AWS_KEYS: &[&str] = &[KEY_ID, SECRET, SESSION_TOKEN];
pub const AWS_ENDPOINTS: &[&str] = &["aws_endpoint", "aws_endpoint_url_s3"];
pub const AWS_CONTAINER: &[&str] =
    &["aws_container_credentials_relative_uri", "aws_container_credentials_full_uri"];

/// Settings that only make sense together, or exclude each other. One source gives a whole group.
const GROUPS: [&[&str]; 6] = [
    AWS_KEYS,
    AWS_ENDPOINTS,
    AWS_CONTAINER,
    &[REGION, DEFAULT_REGION],
    &[
        GOOGLE_TOKEN,
        "google_service_account",
        "google_service_account_key",
        "google_application_credentials",
    ],
    &[
        AZURE_KEY,
        AZURE_SAS,
        AZURE_TOKEN,
        "azure_storage_client_secret",
        "azure_federated_token_file",
        "azure_use_azure_cli",
    ],
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cloud {
    S3,
    Google,
    Azure,
}

impl Cloud {
    /// The one spelling of a key that has many, if this cloud knows it.
    pub fn canonical(self, key: &str) -> Option<String> {
        match (self, key) {
            (_, MAX_RETRIES | RETRY_SECONDS | EQUAL_PARTS) => Some(key.into()),
            (_, EXPIRY_OPTION | RENEWAL_OPTION | RENEWAL_MARGIN) => Some(key.into()),
            _ if key.starts_with(HEADER) => Some(key.into()),
            (Self::S3, "profile" | PROFILE) => Some(PROFILE.into()),
            (Self::S3, SCHEME) => Some(SCHEME.into()),
            (Self::S3, _) => Some(key.parse::<AmazonS3ConfigKey>().ok()?.as_ref().into()),
            (Self::Google, "google_storage_token") => Some(GOOGLE_TOKEN.into()),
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
    let only_tunes_pylance =
        matches!(key, "download_retry_count" | "use_opendal") || key.starts_with("lance_aimd_");
    only_tunes_pylance || meanings(key).next().is_some()
}

/// Whether setting `key` leaves no place for `other` from a weaker source.
pub fn displaces(key: &str, other: &str) -> bool {
    let together =
        |a: &str, b: &str| a == b || GROUPS.iter().any(|g| g.contains(&a) && g.contains(&b));
    meanings(key).any(|key| meanings(other).any(|other| together(&key, &other)))
}
