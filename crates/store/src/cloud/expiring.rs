//! Credentials that are fetched again shortly before they end.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::BoxFuture;
use object_store::CredentialProvider;
use tokio::sync::Mutex;

pub const MARGIN: Duration = Duration::from_secs(60);

pub type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;
/// Credentials, and their end if they have one.
pub type Lease<T> = (T, Option<SystemTime>);
type Fetch<T> = dyn Fn() -> BoxFuture<'static, Result<Lease<T>, String>> + Send + Sync;

struct Held<T> {
    credential: Arc<T>,
    ends: Option<SystemTime>,
    due: Option<SystemTime>,
}

impl<T> Held<T> {
    /// Those that last less than two margins are renewed halfway.
    fn new(credential: Arc<T>, ends: Option<SystemTime>, margin: Duration) -> Self {
        let left = |end: SystemTime| end.duration_since(SystemTime::now()).unwrap_or_default();
        Self { credential, ends, due: ends.map(|end| end - margin.min(left(end) / 2)) }
    }
}

struct Expiring<T> {
    fetch: Box<Fetch<T>>,
    margin: Duration,
    held: Mutex<Option<Held<T>>>,
}

pub fn provider<T: Send + Sync + 'static>(
    first: Option<Lease<T>>,
    margin: Duration,
    fetch: Box<Fetch<T>>,
) -> Provider<T> {
    let held = first.map(|(credential, ends)| Held::new(Arc::new(credential), ends, margin));
    Arc::new(Expiring { fetch, margin, held: Mutex::new(held) })
}

#[async_trait::async_trait]
impl<T: Send + Sync> CredentialProvider for Expiring<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let mut held = self.held.lock().await;
        let is_ahead = |time: Option<SystemTime>| time.is_none_or(|time| SystemTime::now() < time);
        if let Some(held) = held.as_ref().filter(|held| is_ahead(held.due)) {
            return Ok(held.credential.clone());
        }
        let (credential, ends) = match ((self.fetch)().await, held.as_ref()) {
            (Ok((credential, ends)), _) => (Arc::new(credential), ends),
            (Err(_), Some(old)) if is_ahead(old.ends) => (old.credential.clone(), old.ends),
            (Err(why), _) => {
                let path = "in this bucket".into();
                return Err(object_store::Error::Unauthenticated { path, source: why.into() });
            }
        };
        Ok(held.insert(Held::new(credential, ends, self.margin)).credential.clone())
    }
}

impl<T> fmt::Debug for Expiring<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Expiring")
    }
}
