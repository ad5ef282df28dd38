//! Blobs through the Rust calls. The Python suite compares them with pylance.

use std::{
    io::{Cursor, Read, Seek, SeekFrom},
    sync::Arc,
};

use arrow_array::{RecordBatch, cast::AsArray};
use arrow_schema::Schema;
use pennon::{
    BlobBuilder, BlobHandling, Dataset, ExternalBlobs, Projection, RowKeys, WriteOptions,
    blob_field,
};

use crate::tables::{place, stream, table, whole};

fn bytes(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

fn batch_of(blobs: BlobBuilder) -> RecordBatch {
    let schema = Schema::new(vec![blob_field("b")]);
    RecordBatch::try_new(Arc::new(schema), vec![blobs.finish()]).unwrap()
}

/// Inline, packed, dedicated, empty and null.
fn every_kind() -> (RecordBatch, Vec<Option<Vec<u8>>>) {
    let values = [Some(9000), Some(70_000), Some(5 << 20), Some(0), None].map(|len| len.map(bytes));
    let mut blobs = BlobBuilder::default();
    for value in values.clone() {
        match value {
            Some(value) => blobs.push_reader(Cursor::new(value)),
            None => blobs.push_null(),
        }
    }
    (batch_of(blobs), values.into())
}

fn contents(dataset: &Dataset) -> Vec<Option<Vec<u8>>> {
    let read = whole(&dataset.scan().project(Projection::all().blobs(BlobHandling::Bytes)));
    read.column(0).as_binary::<i64>().iter().map(|blob| blob.map(Vec::from)).collect()
}

#[test]
fn a_blob_file_reads_and_seeks() {
    let (batch, values) = every_kind();
    let (_folder, dataset) = table(&batch, 2);
    let files = dataset.take_blobs("b", RowKeys::Indices(&[0, 1, 2])).unwrap();
    for (mut file, value) in files.into_iter().flatten().zip(values.into_iter().flatten()) {
        let (mut tail, mut all) = ([0; 5000], Vec::new());
        file.seek(SeekFrom::End(-5000)).unwrap();
        file.read_exact(&mut tail).unwrap();
        assert_eq!(tail, value[value.len() - 5000..]);
        file.seek(SeekFrom::Current(7)).unwrap();
        assert_eq!(file.read(&mut tail).unwrap(), 0);
        file.rewind().unwrap();
        assert!(file.seek(SeekFrom::Current(-1)).is_err());
        file.read_to_end(&mut all).unwrap();
        assert!(all == value);
    }
}

#[test]
fn blobs_come_in_the_order_asked_for() {
    let (batch, values) = every_kind();
    let (_folder, dataset) = table(&batch, 2);
    let order = [4, 1, 3, 0, 2, 1];
    let read = dataset.read_blobs("b", RowKeys::Indices(&order)).unwrap();
    let expected = order.map(|row| values[row as usize].as_deref());
    assert!(read.iter().map(Option::as_deref).eq(expected));
}

#[test]
fn references_copy_blobs_while_their_dataset_is_open() {
    let (batch, values) = every_kind();
    let (_folder, dataset) = table(&batch, 2);
    let rows = whole(&dataset.scan().project(Projection::all().blobs(BlobHandling::References)));
    assert!(rows.get_array_memory_size() < 1 << 16);
    let (_other, copy) = table(&rows, 100);
    assert!(contents(&copy) == values);
    drop(dataset);
    let (_third, uri) = place();
    let lapsed = Dataset::write(&uri, stream(&rows), &WriteOptions::default()).unwrap_err();
    assert!(lapsed.to_string().contains("no longer open"), "{lapsed}");
}

#[test]
fn a_uri_outside_the_table_is_followed_only_by_its_writer_or_under_a_prefix() {
    let folder = tempfile::tempdir().unwrap();
    let [file, uri] =
        ["secret.txt", "t"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&file, "secret").unwrap();
    let (mut blobs, mut options) = (BlobBuilder::default(), WriteOptions::default());
    blobs.push_uri(&file, None);
    options.external_blobs = ExternalBlobs::Anywhere;
    let written = Dataset::write(&uri, stream(&batch_of(blobs)), &options).unwrap();
    assert_eq!(contents(&written), [Some(b"secret".to_vec())]);

    let opened = Dataset::open(&uri).unwrap();
    let mut blob = opened.take_blobs("b", RowKeys::Indices(&[0])).unwrap().remove(0).unwrap();
    let error = blob.read_to_end(&mut Vec::new()).unwrap_err().to_string();
    assert!(error.contains("secret.txt") && error.contains("external_blob_prefixes"), "{error}");
    assert_eq!(contents(&opened.with_external_blob_prefixes(&[file]).unwrap()), contents(&written));
}
