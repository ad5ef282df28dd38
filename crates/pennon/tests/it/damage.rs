//! Damaged metadata gives an error or the right answer, and `verify` finds it.

use pennon::{At, Dataset, ErrorKind, Result, verify};

use crate::ledger::*;

fn read(uri: &str, at: At) -> Result<Vec<arrow_array::RecordBatch>> {
    Dataset::open_with(uri, &at.into())?.scan().collect()
}

fn only_file(table: &Dataset, folder: &str) -> String {
    files(table.uri()).into_iter().find(|path| path.starts_with(folder)).unwrap()
}

fn flip(table: &Dataset, path: &str, place: impl Fn(usize) -> usize) {
    let store = store(table.uri());
    let mut bytes = store.get(path).unwrap().to_vec();
    let at = place(bytes.len());
    bytes[at] ^= 4;
    store.put(path, &bytes).unwrap();
}

#[test]
fn no_flipped_bit_and_no_truncation_of_metadata_gives_a_wrong_row() {
    let (_store, table) = create();
    let table = delete(&table, "id IN (3, 4, 7)").unwrap();
    table.create_tag("now", 2).unwrap();
    let (store, right) = (store(table.uri()), read(table.uri(), At::Latest).unwrap());
    for folder in ["_versions", "_deletions", "_refs"] {
        let path = only_file(&table, folder);
        let whole = store.get(&path).unwrap().to_vec();
        let flipped = (0..8 * whole.len()).map(|bit| {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            (bytes, folder != "_refs")
        });
        let cut = (0..whole.len()).map(|length| (whole[..length].to_vec(), folder != "_deletions"));
        for (bytes, must_fail) in flipped.chain(cut) {
            store.put(&path, &bytes).unwrap();
            match read(table.uri(), At::Tag("now".into())) {
                Ok(rows) => assert!(!must_fail && rows == right, "{path}"),
                Err(error) => assert!(error.to_string().contains(&path), "{path}: {error}"),
            }
        }
        store.put(&path, &whole).unwrap();
    }
}

#[test]
fn verify_lists_all_damage_and_names_the_newest_intact_version() {
    let (_store, first) = create();
    let known = files(first.uri());
    let table = delete(&append(&first, 30..40).unwrap(), "id = 3").unwrap();
    let table = append(&table, 40..41).unwrap();
    let clean = verify(table.uri(), &Default::default()).unwrap();
    assert_eq!((clean.damage.len(), clean.newest_intact), (0, Some(4)));

    let data = format!("data/{}", table.fragments().unwrap()[3].files[0]);
    assert!(!known.contains(&data));
    let damaged = [only_file(&table, "_versions"), only_file(&table, "_deletions"), data];
    damaged.iter().for_each(|path| flip(&table, path, |_| 3));
    let found = verify(table.uri(), &Default::default()).unwrap();
    assert_eq!((found.latest_version, found.newest_intact), (4, Some(1)));
    assert_eq!(found.damage.len(), 3, "{:?}", found.damage);
    for (path, damage) in damaged.iter().zip(&found.damage) {
        assert!(damage.message.contains(path), "{damage}");
    }
    let error = table.validate().unwrap_err().to_string();
    assert!(error.contains("newest intact version is 1") && error.contains("\"id\""), "{error}");
}

#[test]
fn restore_and_cleanup_lead_out_of_a_damaged_latest_version() {
    let (_store, first) = create();
    let table = append(&append(&first, 30..31).unwrap(), 31..32).unwrap();
    flip(&table, &only_file(&table, "_versions"), |length| length / 2);
    assert_eq!(Dataset::open(table.uri()).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(first.cleanup(&everything()).unwrap_err().kind(), ErrorKind::Corrupt);

    let restored = Dataset::open_with(table.uri(), &At::Version(2).into()).unwrap().restore();
    assert_eq!((restored.unwrap().version(), ids(&latest(&table))), (4, (0..31).collect()));
    let mut options = everything();
    options.delete_unverified = true;
    assert_eq!(first.cleanup(&options).unwrap().versions, 3);
    table.validate().unwrap();
}
