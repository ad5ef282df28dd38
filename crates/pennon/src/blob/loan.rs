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
use crate::{
    Error, Result,
    pool::lock,
    snapshot::{Snapshot, Version},
};

pub(super) const SCHEME: &str = "pennon-loan:";

static LOANS: PerProcess<Mutex<HashMap<Uuid, Lender>>> = PerProcess::new();

#[derive(Clone)]
enum Lender {
    Table(Weak<Version>),
    Items(Weak<Loan>),
}

/// One blob of a loan.
pub(super) enum Lent {
    InTable { snapshot: Snapshot, token: Uuid, fragment: u32, field: i32, blob: Descriptor },
    File(BlobFile),
    Stream(Box<dyn io::Read + Send>),
}

/// The loan of a version's blobs, which lasts as long as that is open.
pub(super) struct TableLoan(Uuid);

impl TableLoan {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (token, mut loans) = (snapshot.secret(), lock(LOANS.get()));
        if loans.insert(token, Lender::Table(snapshot.downgrade())).is_none() {
            loans
                .retain(|_, lender| !matches!(lender, Lender::Table(it) if it.strong_count() == 0));
        }
        Self(token)
    }

    pub fn uri(&self, fragment: u32, field: i32, blob: &Descriptor) -> String {
        let Descriptor { kind, position, size, id, uri } = blob;
        let (token, kind) = (self.0.simple(), *kind as u8);
        format!("{SCHEME}{token}/{fragment}/{field}/{kind}/{position}/{size}/{id}/{uri}")
    }
}

/// A loan of files and streams.
pub(super) struct Loan {
    token: Uuid,
    items: Mutex<Vec<Option<Lent>>>,
}

impl Loan {
    pub fn of_items() -> Arc<Self> {
        let loan = Arc::new(Self { token: Uuid::new_v4(), items: Mutex::default() });
        lock(LOANS.get()).insert(loan.token, Lender::Items(Arc::downgrade(&loan)));
        loan
    }

    /// Adds a file or a stream, and returns its URI.
    pub fn add(&self, item: Lent) -> String {
        let mut items = lock(&self.items);
        items.push(Some(item));
        format!("{SCHEME}{}/{}", self.token.simple(), items.len() - 1)
    }

    /// The blob that a URI names, given without its scheme.
    pub fn claim(name: &str) -> Result<Lent> {
        let mut parts = name.splitn(8, '/');
        let token = next(&mut parts)?;
        let lender = lock(LOANS.get()).get(&token).cloned();
        match lender.ok_or_else(lapsed)? {
            Lender::Table(version) => Ok(Lent::InTable {
                snapshot: Snapshot::upgrade(&version).ok_or_else(lapsed)?,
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
            Lender::Items(loan) => {
                let loan = loan.upgrade().ok_or_else(lapsed)?;
                match lock(&loan.items).get_mut(next::<usize>(&mut parts)?).ok_or_else(lapsed)? {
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

/// Whether a URI names a file or a stream, which lasts only as long as the array that has it.
pub(crate) fn is_lent_item(uri: &str) -> bool {
    uri.starts_with(SCHEME) && uri.matches('/').count() == 1
}
