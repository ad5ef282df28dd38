//! Lending blobs to a writer in the same process, so that rows can move without their bytes.
//!
//! A lent blob is an ordinary value whose URI names a loan by a random token, and then the blob:
//!
//! ```text
//! pennon-loan:TOKEN/FRAGMENT/FIELD/KIND/POSITION/SIZE/ID/URI    one in a table
//! pennon-loan:TOKEN/INDEX                                       a file or a stream
//! ```
//!
//! Such values pass through every Arrow kernel and through other libraries, which is why the
//! loans are found in a registry and not handed along. The registry does not keep them alive.

use std::{
    collections::HashMap,
    fmt, io,
    str::FromStr,
    sync::{Arc, Mutex, Weak},
};

use pennon_store::PerProcess;
use uuid::Uuid;

use super::{
    BlobFile,
    descriptor::{Descriptor, Kind},
};
use crate::{Dataset, Error, Result, pool::lock};

pub(super) const SCHEME: &str = "pennon-loan:";

static LOANS: PerProcess<Mutex<HashMap<Uuid, Weak<Loan>>>> = PerProcess::new();

pub(super) struct Loan {
    token: Uuid,
    goods: Goods,
}

enum Goods {
    Table(Dataset),
    Items(Mutex<Vec<Option<Lent>>>),
}

/// One blob of a loan.
pub(super) enum Lent {
    InTable { dataset: Box<Dataset>, token: Uuid, fragment: u32, field: i32, blob: Descriptor },
    File(BlobFile),
    Stream(Box<dyn io::Read + Send>),
}

impl Loan {
    fn new(goods: Goods) -> Arc<Self> {
        Arc::new(Self { token: Uuid::new_v4(), goods })
    }

    fn register(self: &Arc<Self>) -> Arc<Self> {
        lock(LOANS.get()).insert(self.token, Arc::downgrade(self));
        self.clone()
    }

    /// The loan of a dataset's blobs, which lasts as long as the dataset.
    pub fn of_table(dataset: &Dataset) -> Arc<Self> {
        let detached = || dataset.with_access(dataset.blobs.inherit());
        // Registered every time, since a forked process starts with an empty registry.
        dataset.blobs.loan.get_or_init(|| Self::new(Goods::Table(detached()))).register()
    }

    pub fn of_items() -> Arc<Self> {
        Self::new(Goods::Items(Mutex::default())).register()
    }

    pub fn uri_in_table(&self, fragment: u32, field: i32, blob: &Descriptor) -> String {
        let Descriptor { kind, position, size, id, uri } = blob;
        let (token, kind) = (self.token.simple(), *kind as u8);
        format!("{SCHEME}{token}/{fragment}/{field}/{kind}/{position}/{size}/{id}/{uri}")
    }

    /// Adds a file or a stream, and returns its URI.
    pub fn add(&self, item: Lent) -> String {
        let Goods::Items(items) = &self.goods else { unreachable!("a table lends only its own") };
        let mut items = lock(items);
        items.push(Some(item));
        format!("{SCHEME}{}/{}", self.token.simple(), items.len() - 1)
    }

    /// The blob that a URI names, given without its scheme.
    pub fn claim(name: &str) -> Result<Lent> {
        let mut parts = name.splitn(8, '/');
        let token = next(&mut parts)?;
        let loan = lock(LOANS.get()).get(&token).and_then(Weak::upgrade);
        match &loan.ok_or_else(lapsed)?.goods {
            Goods::Table(dataset) => Ok(Lent::InTable {
                dataset: Box::new(dataset.clone()),
                token,
                fragment: next(&mut parts)?,
                field: next(&mut parts)?,
                blob: Descriptor {
                    kind: Kind::from_number(next(&mut parts)?)?,
                    position: next(&mut parts)?,
                    size: next(&mut parts)?,
                    id: next(&mut parts)?,
                    uri: next(&mut parts)?,
                },
            }),
            Goods::Items(items) => {
                match lock(items).get_mut(next::<usize>(&mut parts)?).ok_or_else(lapsed)? {
                    Some(Lent::File(file)) => Ok(Lent::File(file.clone())),
                    stream => stream
                        .take()
                        .ok_or_else(|| Error::invalid("a stream can be written only once")),
                }
            }
        }
    }
}

fn next<'a, T: FromStr>(parts: &mut impl Iterator<Item = &'a str>) -> Result<T> {
    parts.next().and_then(|part| part.parse().ok()).ok_or_else(lapsed)
}

fn lapsed() -> Error {
    Error::invalid(
        "this blob refers to a dataset or a stream that is no longer open in this process; keep \
         the dataset, or the array that was built, until the write is done",
    )
}

impl Drop for Loan {
    fn drop(&mut self) {
        lock(LOANS.get()).remove(&self.token);
    }
}

impl fmt::Debug for Loan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loan").finish_non_exhaustive()
    }
}
