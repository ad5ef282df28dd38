//! Texts that tell a table's blobs apart, and lead back to their bytes.
//!
//! Descriptors do not: they count from the start of whichever data file they are in. With that
//! file's name they do, in every version that has the file. An external or empty blob is the same
//! wherever it is named, and has no file here.
//!
//! ```text
//! KIND/POSITION/SIZE/ID/FILE URI      the file is percent-encoded, so the first space ends it
//! ```

use std::{cell::LazyCell, collections::HashMap};

use arrow_array::ArrayRef;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{
    BlobFile,
    descriptor::{Descriptor, Kind},
    locate::Locator,
};
use crate::{Error, Result, rows::address, snapshot::Snapshot};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

fn parse(identity: &str) -> Option<(Descriptor, String)> {
    let (head, uri) = identity.split_once(' ')?;
    let mut parts = head.splitn(5, '/');
    let blob = Descriptor {
        kind: Kind::from_number(parts.next()?.parse().ok()?).ok()?,
        position: parts.next()?.parse().ok()?,
        size: parts.next()?.parse().ok()?,
        id: parts.next()?.parse().ok()?,
        uri: uri.into(),
    };
    Some((blob, percent_decode_str(parts.next()?).decode_utf8().ok()?.into_owned()))
}

pub(crate) fn blob_identities(
    snapshot: &Snapshot,
    path: &str,
    descriptors: &ArrayRef,
    addresses: &[Option<u64>],
) -> Result<Vec<Option<String>>> {
    let field = snapshot.manifest.schema.field_by_path(path)?.id;
    let (locator, mut files) = (Locator::new(snapshot), HashMap::new());
    let mut identity = |slot: usize, address: u64| {
        let Some(blob) = Descriptor::at(descriptors, slot)? else { return Ok(None) };
        let fragment = Some(address::fragment(address)).filter(|_| blob.has_stored_bytes());
        if let Some(id) = fragment.filter(|id| !files.contains_key(id)) {
            let name = &locator.data_file(id, field)?.1.path;
            files.insert(id, utf8_percent_encode(name, ESCAPED).to_string());
        }
        let file = fragment.map_or("", |id| &files[&id]);
        let Descriptor { kind, position, size, id, uri } = blob;
        Ok(Some(format!("{}/{position}/{size}/{id}/{file} {uri}", kind as u8)))
    };
    let rows = addresses.iter().enumerate();
    rows.map(|(slot, address)| address.map_or(Ok(None), |at| identity(slot, at))).collect()
}

pub(crate) fn identified_blobs(
    snapshot: &Snapshot,
    identities: &[&str],
) -> Result<Vec<Option<BlobFile>>> {
    // Any field of a file leads to it.
    let holders = snapshot.manifest.fragments.iter().flat_map(|fragment| {
        fragment.files.iter().filter_map(|file| {
            let field = *file.fields.iter().find(|id| **id >= 0)?;
            Some((file.path.as_str(), (fragment.short_id(), field)))
        })
    });
    // External blobs need none of this, and their sizes are asked for one by one.
    let holders = LazyCell::new(|| holders.collect::<HashMap<_, _>>());
    let mut locator = Locator::new(snapshot);
    let find = |identity: &&str| {
        let malformed = || Error::invalid(format!("{identity:?} does not name a blob"));
        let (blob, file) = parse(identity).ok_or_else(malformed)?;
        if blob.kind == Kind::External {
            return locator.external(&blob).map(Some);
        } else if !blob.has_stored_bytes() {
            return Ok(Some(locator.empty()));
        }
        let holder = holders.get(file.as_str());
        holder.map(|&(fragment, field)| locator.locate(fragment, field, &blob)).transpose()
    };
    identities.iter().map(find).collect()
}
