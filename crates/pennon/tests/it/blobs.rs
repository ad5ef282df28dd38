//! Blobs through the Rust calls. The Python suite compares them with pylance.

use std::{
    io::{Cursor, Read, Seek, SeekFrom},
    sync::Arc,
};

use arrow_array::{RecordBatch, cast::AsArray};
use arrow_schema::Schema;
use pennon::{BlobBuilder, BlobHandling, Dataset, Projection, RowKeys, WriteOptions, blob_field};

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
