//! Each cloud's credentials among the storage options that a namespace vends and renews.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::FutureExt;
use object_store::{
    aws::AwsCredential,
    azure::{AzureAccessKey, AzureCredential, split_sas},
    gcp::GcpCredential,
};

use super::{
    expiring::{self, Lease, Provider},
    keys,
    settings::Settings,
};
use crate::{EXPIRY_OPTION, RENEWAL_OPTION, renewal::RENEWER};

type Pick<T> = fn(&Settings) -> Option<T>;

pub fn aws(settings: &Settings) -> Option<AwsCredential> {
    let get = |key| settings.get(key).map(String::from);
    let token = get(keys::SESSION_TOKEN);
    Some(AwsCredential { key_id: get(keys::KEY_ID)?, secret_key: get(keys::SECRET)?, token })
}

pub fn google(settings: &Settings) -> Option<GcpCredential> {
    Some(GcpCredential { bearer: settings.get(keys::GOOGLE_TOKEN)?.into() })
}

pub fn azure(settings: &Settings) -> Option<AzureCredential> {
    if let Some(token) = settings.get(keys::AZURE_TOKEN) {
        return Some(AzureCredential::BearerToken(token.into()));
    }
    match settings.get(keys::AZURE_KEY) {
        Some(key) => AzureAccessKey::try_new(key).ok().map(AzureCredential::AccessKey),
        None => split_sas(settings.get(keys::AZURE_SAS)?).ok().map(AzureCredential::SASToken),
    }
}

fn lease<T>(settings: &Settings, pick: Pick<T>) -> Option<Lease<T>> {
    let since = settings.number(EXPIRY_OPTION).map(Duration::from_millis);
    Some((pick(settings)?, since.and_then(|since| UNIX_EPOCH.checked_add(since))))
}

/// `None` unless the settings hold credentials that can be renewed.
pub fn provider<T: Send + Sync + 'static>(
    settings: &Settings,
    pick: Pick<T>,
) -> Option<Provider<T>> {
    let (note, first) = (settings.get(RENEWAL_OPTION)?.to_string(), lease(settings, pick)?);
    let cloud = settings.cloud;
    let renew = move || {
        let renewer = RENEWER.get().ok_or("call pennon_namespace::enable_renewal first")?;
        let renewed = Settings::given(cloud, String::new(), &renewer(&note)?);
        renewed.check().map_err(|error| error.to_string())?;
        lease(&renewed, pick).ok_or_else(|| "the namespace gave none".to_string())
    };
    let fetch = move || {
        let asking = tokio::task::spawn_blocking(renew.clone());
        let explained = |why| format!("the vended credentials could not be renewed: {why}");
        asking
            .map(move |asked| asked.unwrap_or_else(|e| Err(e.to_string())).map_err(explained))
            .boxed()
    };
    let margin =
        settings.number(keys::RENEWAL_MARGIN).map_or(expiring::MARGIN, Duration::from_millis);
    Some(expiring::provider(Some(first), margin, Box::new(fetch)))
}
