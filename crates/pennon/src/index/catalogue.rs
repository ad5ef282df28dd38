//! The segments that a manifest lists, and the fragments that each answers for.

use std::sync::Arc;

use pennon_format::Field;
use roaring::RoaringBitmap;

use super::{Kind, ReadValues};
use crate::{
    Result,
    file::Uncommitted,
    manifest::{Fragment, INDICES, Index, IndexDetails, IndexId},
    session::{Cached, Key},
    snapshot::Snapshot,
};

/// A loaded segment, which must be believed only of the fragments that it covers in this version.
pub(super) struct Covering<T> {
    pub segment: Arc<T>,
    pub fragments: RoaringBitmap,
}

/// The usable segments of `kind` on a field. One is loaded once in a session, whatever versions
/// have it, since its files never change.
pub(super) fn segments<T: Cached>(
    snapshot: &Snapshot,
    kind: Kind,
    field: i32,
    load: impl Fn(&Index) -> Result<T>,
) -> Result<Vec<Covering<T>>> {
    let mut found = Vec::new();
    for index in &snapshot.manifest.indices {
        if index.fields == [field]
            && Kind::of(index) == Some(kind)
            && let Some(fragments) = index.coverage()?
        {
            let key = Key::Index { table: snapshot.table_serial(), segment: index.uuid()? };
            let read = || {
                let segment = load(index).map(Arc::new);
                segment.inspect(|segment| snapshot.session.insert(key, segment.clone()))
            };
            let segment = snapshot.session.get(key).map_or_else(read, Ok);
            let segment =
                segment.map_err(|error| error.within(format_args!("index {:?}", index.name)))?;
            found.push(Covering { segment, fragments });
        }
    }
    Ok(found)
}

/// Builds a segment that covers every fragment, and gives its entry for a manifest.
pub(crate) fn new_segment(
    snapshot: &Snapshot,
    kind: Kind,
    name: String,
    field: &Field,
    values: &ReadValues,
) -> Result<(Index, Uncommitted)> {
    let (uuid, mut written) = (uuid::Uuid::new_v4(), Uncommitted::default());
    let (folder, (_, type_url, version)) = (format!("{INDICES}/{uuid}"), kind.marks());
    written.add_folder(&snapshot.root.store, folder.clone());
    let files = kind.build(snapshot, field, values, &folder)?;
    snapshot.root.store.sync_dir(&folder)?;
    let mut index = Index {
        id: Some(IndexId { uuid: uuid.as_bytes().to_vec().into(), ..Default::default() }),
        fields: vec![field.id],
        name,
        dataset_version: snapshot.manifest.version,
        details: Some(IndexDetails { type_url: type_url.into(), ..Default::default() }),
        index_version: Some(version),
        created_at: Some(chrono::Utc::now().timestamp_millis() as u64),
        files,
        ..Default::default()
    };
    index.set_coverage(&snapshot.manifest.fragments.iter().map(Fragment::short_id).collect());
    Ok((index, written))
}
