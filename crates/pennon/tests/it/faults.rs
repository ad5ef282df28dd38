//! Every operation, failed at each of its steps in storage, with and without a power cut.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use pennon::{
    Alteration, At, BlobBuilder, Dataset, ErrorKind, MergeOptions, Result, Rewrite, RowKeys,
    WriteMode, blob_field,
};
use pennon_store::{Fault, FaultyStore};

use crate::ledger::*;

/// The ledger with a blob column, in which some blobs are inline, packed and dedicated.
fn with_blobs(ids: Range<i64>) -> RecordBatch {
    let (plain, mut blobs) = (batch(ids.clone()), BlobBuilder::default());
    ids.for_each(|id| blobs.push_bytes(&vec![id as u8; [4, 40, 40, 4, 400][id as usize % 5]]));
    let field = blob_field("body");
    let mut metadata = field.metadata().clone();
    metadata.insert("lance-encoding:blob-inline-size-threshold".to_owned(), "10".to_owned());
    metadata.insert("lance-encoding:blob-dedicated-size-threshold".to_owned(), "100".to_owned());
    let mut fields = plain.schema().fields().to_vec();
    fields.push(Arc::new(field.with_metadata(metadata)));
    let columns = [plain.columns(), &[blobs.finish()]].concat();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).unwrap()
}

/// Three versions, with deletions, stable row ids and a tag.
fn prepare(uri: &str, rows: fn(Range<i64>) -> RecordBatch) {
    let mut options = options(WriteMode::Append);
    options.stable_row_ids = true;
    Dataset::write(uri, stream(rows(0..5)), &options).unwrap().create_tag("old", 1).unwrap();
    delete(&Dataset::write(uri, stream(rows(5..10)), &options).unwrap(), "id = 6").unwrap();
}

/// All that a reader can see of the latest version.
fn state(uri: &str) -> String {
    let table = match Dataset::open(uri) {
        Err(error) if error.kind() == ErrorKind::NotFound => return "no table".into(),
        opened => opened.unwrap(),
    };
    table.validate().unwrap();
    let all: Vec<u64> = (0..table.count_rows().unwrap()).collect();
    let has_blobs = table.schema().fields().iter().any(|field| field.name() == "body");
    let blobs = has_blobs.then(|| table.read_blobs("body", RowKeys::Indices(&all)).unwrap());
    let tags: Vec<_> = table.tags().unwrap().into_iter().map(|it| (it.name, it.version)).collect();
    let rows = table.scan().collect().unwrap();
    let columns: Vec<_> = rows.iter().map(RecordBatch::columns).collect();
    let indices = table.indices().unwrap().into_iter().map(|it| (it.name, it.indexed_rows));
    let indices = (Vec::from_iter(indices), table.scan().filter("id IN (3, 11)").count().unwrap());
    format!("{} {tags:?} {:?} {columns:?} {blobs:?} {indices:?}", table.version(), table.config())
}

enum Power {
    Stays,
    Fails,
    /// The disk had happened to write the names of manifests, and no others.
    FailsUnluckily,
}

/// After any fault the table is the old one or the new, and the new if success was reported.
/// A failure that is not reported as unconfirmed must leave no new version.
fn check(prepare: impl Fn(&str), operation: impl Fn(&str) -> Result<()>) {
    let healthy = FaultyStore::new();
    prepare(healthy.uri());
    let (old, versions) =
        (state(healthy.uri()), |uri: &str| Dataset::open(uri).ok().map(|t| t.version()));
    let old_version = versions(healthy.uri());
    operation(healthy.uri()).unwrap();
    let new = state(healthy.uri());
    for (fault, power) in [
        (Fault::Fail, Power::Stays),
        (Fault::LoseAnswer, Power::Stays),
        (Fault::Fail, Power::Fails),
        (Fault::Crash, Power::Stays),
        (Fault::Crash, Power::Fails),
        (Fault::Crash, Power::FailsUnluckily),
    ] {
        for step in 0.. {
            let store = FaultyStore::new();
            prepare(store.uri());
            store.fail_at(step, fault);
            let (outcome, fired) = (operation(store.uri()), store.fired());
            match power {
                Power::Stays => store.heal(),
                Power::Fails => store.power_cut(),
                Power::FailsUnluckily => {
                    store.power_cut_keeping(|name| name.ends_with(".manifest"))
                }
            }
            let (found, case) = (state(store.uri()), format!("{fault:?} at {step}: {outcome:?}"));
            match outcome {
                Ok(()) => assert_eq!(found, new, "{case}"),
                Err(error) => {
                    assert!(fired && (found == old || found == new), "{case}: {found}");
                    let unchanged = versions(store.uri()) == old_version;
                    assert!(unchanged || error.kind() == ErrorKind::Unconfirmed, "{case}");
                }
            }
            if !fired {
                assert!(step > 2);
                break;
            }
        }
    }
}

fn check_change<T>(change: impl Fn(Dataset) -> Result<T>) {
    check(|uri| prepare(uri, batch), |uri| change(Dataset::open(uri)?).map(drop));
}

fn check_blob_change<T>(change: impl Fn(Dataset) -> Result<T>) {
    check(|uri| prepare(uri, with_blobs), |uri| change(Dataset::open(uri)?).map(drop));
}

#[test]
fn writes() {
    let create = |uri: &str| Dataset::write(uri, stream(batch(0..15)), &options(WriteMode::Create));
    check(|_| (), |uri| create(uri).map(drop));
    check_change(|table| append(&table, 10..25));
    check_change(|table| append(&table.checkout(&At::Version(1))?, 10..12));
    check_change(|table| overwrite(&table, 10..15));
    check_change(|table| {
        let options = options(WriteMode::Append);
        let fragments = Dataset::write_fragments(table.uri(), stream(batch(10..15)), &options)?;
        Dataset::commit_fragments(table.uri(), fragments, None, None, &options)
    });
}

#[test]
fn changes_to_rows() {
    check_change(|table| delete(&table, "id % 2 = 1"));
    check_change(|table| table.update(&[("value", "-1")], Some("id > 3"), no_retries()));
    for rewrite in [Rewrite::Rows, Rewrite::Columns] {
        let mut options = MergeOptions::upsert(["id"]);
        options.rewrite = rewrite;
        check_change(|table| table.merge_insert(stream(batch(4..12)), &options));
    }
    check_change(|table| compact(&table));
}

#[test]
fn changes_to_columns_and_metadata() {
    let mut narrow = Alteration::of("value");
    narrow.data_type = Some(DataType::Int32);
    check_change(|table| table.add_columns(&[("twice", "id * 2")]));
    check_change(|table| table.alter_columns(&[narrow.clone()]));
    check_change(|table| table.drop_columns(&["value"]));
    check_change(|table| table.update_config(&[("a".into(), Some("b".into()))].into(), false));
}

#[test]
fn changes_to_indices() {
    for kind in ["ZONEMAP", "BTREE"] {
        check_change(|table| table.create_scalar_index("id", kind, None, true));
    }
    let indexed = |uri: &str| {
        prepare(uri, batch);
        let table = Dataset::open(uri).unwrap().create_scalar_index("id", "BITMAP", None, true);
        append(&table.unwrap(), 10..12).unwrap();
    };
    check(indexed, |uri| Dataset::open(uri)?.optimize_indices(&Default::default()).map(drop));
    check(indexed, |uri| Dataset::open(uri)?.drop_index("id_idx").map(drop));
    check(indexed, |uri| compact(&Dataset::open(uri)?).map(drop));
}

#[test]
fn changes_with_blobs() {
    check_blob_change(|table| table.insert(stream(with_blobs(10..15)), &WriteMode::Append.into()));
    check_blob_change(|table| table.update(&[("value", "-1")], Some("id > 3"), no_retries()));
    check_blob_change(|table| compact(&table));
}

#[test]
fn changes_to_history() {
    check_change(|table| table.checkout(&At::Tag("old".into()))?.restore());
    check_change(|table| table.create_tag("new", 2));
    check_change(|table| table.update_tag("old", 2));
    check_change(|table| table.delete_tag("old"));
    let with_garbage = |uri: &str| {
        prepare(uri, with_blobs);
        compact(&Dataset::open(uri).unwrap()).unwrap();
    };
    check(with_garbage, |uri| Dataset::open(uri)?.cleanup(&everything()).map(drop));
}

#[test]
fn a_commit_whose_answer_is_lost_is_found_and_not_repeated() {
    let mut recovered = 0;
    for step in 0.. {
        let (store, table) = create();
        store.fail_at(step, Fault::LoseAnswer);
        let appended = append(&table, 30..31);
        if !store.fired() {
            break;
        }
        recovered += usize::from(appended.is_ok());
        assert!(latest(&table).count_rows().unwrap() <= 31);
    }
    assert!(recovered > 0);
}

#[test]
fn an_interrupted_change_leaves_no_file() {
    let changes: [fn(&Dataset) -> Result<Dataset>; 4] = [
        |table| append(table, 30..50),
        |table| delete(table, "id = 3"),
        compact,
        |table| table.create_scalar_index("id", "BTREE", None, true),
    ];
    for change in changes {
        let (_store, table) = create();
        let before = files(table.uri());
        let error = pennon::interruptible(|| true, || change(&table)).unwrap_err();
        assert_eq!((error.kind(), files(table.uri())), (ErrorKind::Interrupted, before));
    }
}
