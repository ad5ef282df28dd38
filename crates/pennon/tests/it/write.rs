//! What writes leave behind, when they succeed and when they do not.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use arrow_array::RecordBatchIterator;
use arrow_schema::ArrowError;
use pennon::{At, Dataset, ErrorKind, FileVersion, NewFragment, WriteMode, WriteOptions};

use crate::tables::*;

fn data_files(uri: &str) -> usize {
    std::fs::read_dir(format!("{uri}/data")).map_or(0, Iterator::count)
}

#[test]
fn modes_create_append_and_overwrite() {
    let (_folder, uri) = place();
    let write = |ids, mode: WriteMode| Dataset::write(&uri, stream(&rows(ids)), &mode.into());
    assert_eq!(Dataset::open(&uri).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(write(0..0, WriteMode::Create).unwrap().count_rows().unwrap(), 0);
    assert_eq!(write(0..2, WriteMode::Create).unwrap_err().kind(), ErrorKind::AlreadyExists);
    write(0..2, WriteMode::Append).unwrap();
    write(2..4, WriteMode::Append).unwrap();
    let last = write(8..9, WriteMode::Overwrite).unwrap();
    assert_eq!((last.version(), ids(&whole(&last.scan()))), (4, vec![8]));
    assert_same(&whole(&last.checkout(&At::Version(3)).unwrap().scan()), &rows(0..4), "version 3");
}

#[test]
fn an_append_keeps_the_file_version() {
    let ((_folder, uri), mut options) = (place(), WriteOptions::from(WriteMode::Append));
    options.file_version = Some(FileVersion::V2_1);
    let dataset = Dataset::write(&uri, stream(&rows(0..5)), &options).unwrap();
    let dataset = dataset.insert(stream(&rows(5..9)), &Default::default()).unwrap();
    assert_eq!(dataset.file_version().unwrap(), FileVersion::V2_1);
    options.file_version = Some(FileVersion::V2_2);
    let mixed = dataset.insert(stream(&rows(9..12)), &options).unwrap();
    assert_eq!(mixed.file_version().unwrap(), FileVersion::V2_1);
    assert_same(&whole(&mixed.scan()), &rows(0..12), "files of two versions");
}

#[test]
fn files_are_cut_by_rows_and_by_bytes() {
    let all = rows(0..50_000);
    let (_folder, dataset) = table(&all, 20_000);
    let lengths: Vec<_> = dataset.fragments().unwrap().iter().map(|f| f.physical_rows).collect();
    assert_eq!(lengths, [20_000, 20_000, 10_000]);

    let mut options = WriteOptions::from(WriteMode::Overwrite);
    options.max_bytes_per_file = 500_000;
    let dataset = dataset.insert(stream(&all), &options).unwrap();
    let sizes: Vec<_> = dataset.fragments().unwrap().iter().map(|f| f.bytes).collect();
    assert!(sizes.len() > 2, "{sizes:?}");
    assert!(
        sizes[..sizes.len() - 1].iter().all(|size| (350_000..600_000).contains(size)),
        "{sizes:?}"
    );
    assert_same(&whole(&dataset.scan()), &all, "cut by bytes");
}

#[test]
fn progress_ends_at_what_was_written() {
    let (seen, mut options) = (Arc::new(Mutex::new(Vec::new())), options(WriteMode::Create, 400));
    let log = seen.clone();
    options.progress = Some(Arc::new(move |progress| log.lock().unwrap().push(progress)));
    let dataset = Dataset::write("memory://", stream(&rows(0..1000)), &options).unwrap();
    let bytes: u64 = dataset.fragments().unwrap().iter().map(|fragment| fragment.bytes).sum();
    let seen = seen.lock().unwrap();
    assert_eq!(
        seen.iter().map(|progress| progress.rows).collect::<Vec<_>>(),
        [400, 800, 1000, 1000]
    );
    assert_eq!((seen[3].bytes, seen[3].files), (bytes, 3));
}

#[test]
fn a_failed_write_leaves_no_version_and_no_file() {
    let (_folder, dataset) = table(&rows(0..10), 10);
    let (options, good) = (options(WriteMode::Append, 30), rows(0..200));
    let broken = [Ok(good.clone()), Err(ArrowError::ParseError("line 9".into()))];
    let error =
        dataset.insert(RecordBatchIterator::new(broken, good.schema()), &options).unwrap_err();
    assert!(error.kind() == ErrorKind::Input && error.to_string().contains("line 9"), "{error}");

    let stranger = arrow_array::record_batch!(("stranger", Int32, [1])).unwrap().slice(0, 0);
    let error = dataset.insert(stream(&stranger), &options).unwrap_err();
    assert!(
        error.kind() == ErrorKind::SchemaMismatch && error.to_string().contains("stranger"),
        "{error}"
    );

    let endless = std::iter::repeat_with(|| {
        std::thread::sleep(Duration::from_millis(20));
        Ok(good.clone())
    });
    let write = || dataset.insert(RecordBatchIterator::new(endless, good.schema()), &options);
    assert_eq!(pennon::interruptible(|| true, write).unwrap_err().kind(), ErrorKind::Interrupted);

    assert_eq!(
        (Dataset::open(dataset.uri()).unwrap().version(), data_files(dataset.uri())),
        (1, 1)
    );
}

#[test]
fn first_appenders_that_race_all_land() {
    let (_folder, uri) = place();
    let start = std::sync::Barrier::new(4);
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let (uri, start, batch) = (&uri, &start, rows(writer..writer + 1));
            // Each has seen that there is no table before any goes on to commit.
            let waiting = [batch.clone()].into_iter().inspect(move |_| _ = start.wait()).map(Ok);
            let data = RecordBatchIterator::new(waiting, batch.schema());
            scope.spawn(move || Dataset::write(uri, data, &WriteMode::Append.into()).unwrap());
        }
    });
    let mut found = ids(&whole(&Dataset::open(&uri).unwrap().scan()));
    found.sort_unstable();
    assert_eq!(found, [0, 1, 2, 3]);
}

#[test]
fn workers_fragments_are_committed_together_or_discarded() {
    let ((_folder, uri), options) = (place(), options(WriteMode::Append, 40));
    let work = |batch: &_| -> Vec<_> {
        let fragments = Dataset::write_fragments(&uri, stream(batch), &options).unwrap();
        fragments.iter().map(|sent| NewFragment::from_bytes(&sent.to_bytes()).unwrap()).collect()
    };
    let commit = |fragments| {
        Dataset::commit_fragments(&uri, fragments, Some(&rows(0..0).schema()), None, &options)
    };
    let (first, second) = (work(&rows(0..100)), work(&rows(100..150)));
    let other_schema = work(&rows(0..5).project(&[2, 0]).unwrap());
    assert_eq!(commit(other_schema.clone()).unwrap_err().kind(), ErrorKind::SchemaMismatch);
    assert_eq!(Dataset::open(&uri).unwrap_err().kind(), ErrorKind::NotFound);

    let dataset = commit([first.clone(), second].concat()).unwrap();
    assert_eq!(commit(first.clone()).unwrap_err().kind(), ErrorKind::AlreadyExists);
    Dataset::discard_fragments(&uri, &[first, other_schema].concat(), &options).unwrap();
    assert_eq!((dataset.version(), data_files(&uri)), (1, 5));
    assert_same(&whole(&dataset.scan()), &rows(0..150), "committed");
    let gone = work(&rows(0..5));
    Dataset::discard_fragments(&uri, &gone, &options).unwrap();
    assert_eq!(commit(gone).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(NewFragment::from_bytes(b"").is_err());
}
