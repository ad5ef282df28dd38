//! Rewriting columns in place from the caller's rows, which are matched with the table's by a key.

use arrow_array::{RecordBatch, RecordBatchReader};
use pennon_expr::{ColumnPath, Scope};
use pennon_format::schema::CATEGORIES;

use super::{Merge, key_field};
use crate::{
    Error, Result,
    change::{columns_where, keys::Keys, source::Input},
    commit::Update,
    file::Uncommitted,
    query::Scan,
    read::Projection,
    rows::{ROW_ADDRESS, address},
    snapshot::Snapshot,
};

/// A left join of the table's `left_on`, which may be `_rowid` or `_rowaddr`, with `right_on` of
/// `data`, whose other columns replace the table's. Of several rows with one key the last wins.
/// As when columns are added by key, a null matches a null.
pub(crate) fn update_by_key(
    snapshot: &Snapshot,
    data: impl RecordBatchReader,
    left_on: &str,
    right_on: &str,
) -> Result<(Update, Uncommitted)> {
    snapshot.manifest.check_writable()?;
    let mut key = key_field(snapshot, left_on)?;
    let right = ColumnPath::column(right_on).resolve(&Scope::new(data.schema()))?.0;
    let (left, right) = (key.name.clone(), right.root().to_owned());
    // The key is a column of its own, since the one that it is compared with may be rewritten too.
    (key.name, key.id, key.nullable) = (right.clone(), -1, true);
    key.metadata.remove(CATEGORIES);
    let mut columns = columns_where(&snapshot.manifest.schema, |field| field.name != right);
    columns.fields.push(key);
    let input = Input::read(&snapshot.session, data.schema(), data)?;
    let merge = Merge::new(snapshot, &columns, vec![right.clone()], &input)?;
    if merge.given.fields.len() == 1 {
        return Err(Error::invalid(format!("the data has no column to update, only {right:?}")));
    }
    let mut updates = Vec::new();
    {
        let keys = Keys::new(&merge.source, &merge.on)?;
        let index = keys.index(true)?;
        let lasts = index.lasts();
        let read = Projection::columns(Some(left).filter(|name| name != ROW_ADDRESS));
        for batch in Scan::of(snapshot).project(read.with_row_address()).batches()? {
            let batch = batch?;
            let keys = RecordBatch::try_from_iter([(&right, batch.column(0).clone())])?;
            let (found, addresses) = (index.find(&keys)?.into_iter(), address::column(&batch));
            updates.extend(found.map(|(row, first)| (addresses[row], index.places[lasts[first]])));
        }
    }
    merge.patch_rows(&updates)
}

#[cfg(test)]
mod tests {
    use std::{collections::HashMap, sync::Arc};

    use arrow_array::{ArrayRef, RecordBatchIterator, StringArray, UInt64Array, cast::AsArray};

    use super::*;
    use crate::{
        change::{WriteOptions, insert},
        commit::Pending,
        session::Session,
    };

    fn rows(key: &str, keys: &[u64], texts: &[String]) -> impl RecordBatchReader + use<> {
        let keys: ArrayRef = Arc::new(UInt64Array::from(keys.to_vec()));
        let texts: ArrayRef = Arc::new(StringArray::from_iter_values(texts));
        let batch = RecordBatch::try_from_iter([(key, keys), ("text", texts)]).unwrap();
        RecordBatchIterator::new([Ok(batch.clone())], batch.schema())
    }

    #[test]
    fn the_last_row_with_a_key_wins_and_unmatched_rows_stay() -> Result<()> {
        let lefts = ["id", "_rowid", "_rowaddr"].into_iter();
        for (left, budget) in lefts.flat_map(|left| [(left, 0), (left, 1 << 30)]) {
            let (folder, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1));
            let session = Some(Session::new(budget));
            let options = WriteOptions { max_rows_per_file: 400, session, ..Default::default() };
            let old = rows("id", &Vec::from_iter(0..1000), &vec!["old".to_owned(); 1000]);
            let uri = folder.path().to_str().unwrap();
            let (snapshot, _) = insert::write(uri, old, &options)?.commit_counted()?;
            let key_of = |id: u64| if left == "id" { id } else { ((id / 400) << 32) + id % 400 };
            let keys = Vec::from_iter((0..900).map(|_| key_of(rng.u64(500..1100))));
            let texts = Vec::from_iter((0..900).map(|row| format!("{row:3000}")));

            let (none, _) =
                update_by_key(&snapshot, rows("k", &[999], &texts[..1]), "_rowid", "k")?;
            assert!(none.columns.is_empty() && none.changed.is_empty());
            let (update, files) = update_by_key(&snapshot, rows("k", &keys, &texts), left, "k")?;
            let given: HashMap<_, _> = keys.iter().zip(&texts).collect();
            let expected = (0..1000).map(|id| given.get(&key_of(id)).map_or("old", |it| it));
            let changed = expected.clone().filter(|text| *text != "old").count();
            assert_eq!((update.changed.len(), update.columns.len()), (changed as u64, 2));

            let (next, _) = Pending::new(&snapshot, update, files).commit_counted()?;
            let found = Scan::of(&next).batches()?.collect::<Result<Vec<_>>>()?;
            let found = found.iter().flat_map(|it| it["text"].as_string::<i32>().iter().flatten());
            assert!(found.eq(expected), "on {left}, with a budget of {budget}");
        }
        Ok(())
    }
}
