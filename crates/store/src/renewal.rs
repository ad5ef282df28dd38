//! Credentials that a namespace vends for a limited time.
//!
//! Storage options are text, so that they reach other processes. Those that expire carry a note of
//! where they came from, which only the function given to [`set_renewer`] understands.

use std::sync::OnceLock;

use crate::StorageOptions;

/// The storage option that says when credentials end, in milliseconds since 1970.
pub const EXPIRY_OPTION: &str = "expires_at_millis";
/// The storage option that holds the note. It is a secret, and named so that Spark hides it.
pub const RENEWAL_OPTION: &str = "pennon_renewal_token";

/// Gives new credentials for a note, or says why not.
pub type Renewer = fn(&str) -> Result<StorageOptions, String>;

pub(crate) static RENEWER: OnceLock<Renewer> = OnceLock::new();

/// Sets how this process renews credentials. Only the first call counts.
pub fn set_renewer(renewer: Renewer) {
    RENEWER.get_or_init(|| renewer);
}
