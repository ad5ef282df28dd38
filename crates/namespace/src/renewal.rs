//! Asking a namespace again for a table's credentials, from whichever process has the table open.

use std::{
    collections::{BTreeMap, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};

use pennon_store::StorageOptions;
use serde::{Deserialize, Serialize};

use crate::{Client, Properties, connect};

/// The clients that no text describes, the latest last. Only so many are kept alive.
type Kept = VecDeque<(u64, Arc<dyn Client>)>;
const MOST_KEPT: usize = 4096;

fn kept() -> MutexGuard<'static, Kept> {
    static KEPT: Mutex<Kept> = Mutex::new(VecDeque::new());
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How to reach a namespace again. It may hold secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reconnection(Way);

#[derive(Clone, Serialize, Deserialize)]
enum Way {
    Rest(BTreeMap<String, String>),
    Kept(u64),
}

impl Reconnection {
    /// By the properties of a `"rest"` namespace, which serve in any process.
    pub fn rest(properties: &Properties) -> Self {
        Self(Way::Rest(properties.clone().into_iter().collect()))
    }

    /// Through `client`, which this process keeps, in place of any with the same `identity`.
    pub fn through(client: Arc<dyn Client>, identity: usize) -> Self {
        static THIS_PROCESS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let (name, mut kept) = (THIS_PROCESS.hash_one(identity), kept());
        let same = kept.iter().position(|(other, _)| *other == name);
        let displaced =
            same.or((kept.len() == MOST_KEPT).then_some(0)).and_then(|at| kept.remove(at));
        kept.push_back((name, client));
        // Dropping a client may run its owner's code, so the lock goes first.
        drop((kept, displaced));
        Self(Way::Kept(name))
    }
}

#[derive(Serialize, Deserialize)]
struct Note {
    namespace: Reconnection,
    id: Vec<String>,
    uri: String,
}

/// The value of the storage option by which the table at `uri` has its credentials renewed.
pub(crate) fn note(namespace: Reconnection, id: &[String], uri: &str) -> String {
    enable_renewal();
    serde_json::json!(Note { namespace, id: id.to_vec(), uri: uri.into() }).to_string()
}

/// Lets this process renew vended credentials in storage options that another process located.
pub fn enable_renewal() {
    pennon_store::set_renewer(renew);
}

fn renew(note: &str) -> Result<StorageOptions, String> {
    let Note { namespace, id, uri } =
        serde_json::from_str(note).map_err(|_| "open the table through its namespace again")?;
    let client: Arc<dyn Client> = match namespace.0 {
        Way::Rest(properties) => {
            connect("rest", &properties.into_iter().collect()).map_err(|error| error.to_string())?
        }
        Way::Kept(name) => {
            let found = kept().iter().find(|kept| kept.0 == name).map(|kept| kept.1.clone());
            found
                .ok_or("the namespace's client is not in this process; open the table through it")?
        }
    };
    let found = client.describe_table(&id).map_err(|error| error.to_string())?;
    if found.uri.trim_end_matches('/') != uri.trim_end_matches('/') {
        return Err(format!("the table {:?} is somewhere else now; open it again", id.join(".")));
    }
    Ok(found.storage_options.iter().collect())
}
