//! Put-if-absent over a network that can lose answers.
//!
//! A refusal proves nothing, because the client repeats requests and may have been refused by its
//! own first try. So each put carries a unique mark, and after any failure the object is read.

use object_store::{Attribute, Attributes, GetOptions, PutMode, PutOptions, path::Path};

use bytes::Bytes;

use super::Link;
use crate::{Error, ErrorKind, Result};

const MARK: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("pennonput"));
const ATTEMPTS: u32 = 4;

pub async fn put_if_absent(link: Link, path: Path, bytes: Bytes) -> Result<()> {
    let mark = crate::backend::unique_name();
    let attributes = Attributes::from_iter([(MARK, mark.clone())]);
    let options = PutOptions { mode: PutMode::Create, attributes, ..PutOptions::default() };
    let mut attempt = 0;
    loop {
        attempt += 1;
        let put = link.service.put_opts(&path, bytes.clone().into(), options.clone()).await;
        let Err(error) = link.ours(put) else { return Ok(()) };
        let refused = !matches!(error.kind(), ErrorKind::Io | ErrorKind::AlreadyExists);
        match is_ours(&link, &path, &mark, &bytes).await {
            Ok(true) => return Ok(()),
            Ok(false) => return Err(Error::already_exists()),
            Err(check) if refused && attempt == 1 && check.is_not_found() => {
                return Err(error);
            }
            // Our request, or a rival's, may still be on its way: only another try can tell.
            Err(check) if check.is_not_found() && attempt < ATTEMPTS => {
                tokio::time::sleep(std::time::Duration::from_millis(50 << attempt)).await;
            }
            Err(check) => {
                let message =
                    format!("the write may have happened ({error}; on checking: {check})");
                return Err(Error::new(ErrorKind::OutcomeUnknown, message));
            }
        }
    }
}

async fn is_ours(link: &Link, path: &Path, mark: &str, bytes: &Bytes) -> Result<bool> {
    let found = link.ours(link.service.get_opts(path, GetOptions::new()).await)?;
    match found.attributes.get(&MARK) {
        Some(found) => Ok(found.as_ref() == mark),
        // Some services keep no metadata.
        None if found.meta.size == bytes.len() as u64 => {
            Ok(link.ours(found.bytes().await)? == bytes)
        }
        None => Ok(false),
    }
}
