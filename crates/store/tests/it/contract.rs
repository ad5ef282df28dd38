//! What every store must do. Each case runs on a disk, in memory, on S3 and on Azure.

use std::{
    thread,
    time::{Duration, SystemTime},
};

use pennon_store::{ErrorKind, StorageOptions, Store, read_ranges};

macro_rules! contract {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use super::*;

            #[test]
            fn local() {
                let folder = tempfile::tempdir().unwrap();
                let root = folder.path().join("not/made/yet");
                $case(&Store::open(root.to_str().unwrap(), &StorageOptions::new()).unwrap());
            }

            #[test]
            fn memory() {
                $case(&Store::open("memory://", &StorageOptions::new()).unwrap());
            }

            #[cfg(feature = "cloud")]
            #[test]
            fn s3() {
                $case(&crate::s3::store(stringify!($case)));
            }

            #[cfg(feature = "cloud")]
            #[test]
            fn azure() {
                $case(&crate::servers::azure(stringify!($case)));
            }
        }
    )*};
}

contract!(
    files_come_back_whole_and_by_their_tails,
    missing_files_are_named,
    ranges_come_back_in_the_order_asked,
    reads_past_the_end_fail,
    a_stream_is_stored_whole_or_not_at_all,
    one_of_many_racing_puts_wins,
    listings_are_sorted_and_stay_in_their_directory,
    deletions_take_only_what_is_named,
    odd_names_stay_as_they_are,
    no_path_leaves_the_root,
    reads_and_writes_are_counted,
);

pub fn pattern(len: usize) -> Vec<u8> {
    let cycle: Vec<u8> = (0..251).collect();
    let mut bytes = cycle.repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

fn paths(store: &Store, dir: &str) -> Vec<String> {
    store.list(dir).unwrap().into_iter().map(|entry| entry.path).collect()
}

fn files_come_back_whole_and_by_their_tails(store: &Store) {
    store.put("a/b", b"old").unwrap();
    store.put("a/b", b"0123456789").unwrap();
    store.put_unsynced("empty", b"").unwrap();
    store.sync_dir("a").unwrap();
    assert_eq!(store.get("a/b").unwrap(), b"0123456789"[..]);
    assert_eq!(store.get_tail("a/b", 3).unwrap(), ("789".into(), 10));
    let tails = store.get_tails(&["a/b", "../x", "none", "empty"], 99);
    assert_eq!(tails[0].as_ref().unwrap(), &("0123456789".into(), 10));
    assert_eq!(tails[1].as_ref().unwrap_err().kind(), ErrorKind::InvalidInput);
    assert!(tails[2].as_ref().unwrap_err().is_not_found());
    assert_eq!(tails[3].as_ref().unwrap(), &("".into(), 0));
    let head = store.head("a/b").unwrap();
    assert_eq!(head.size, 10);
    assert!(head.modified > SystemTime::now() - Duration::from_secs(600));
    assert_eq!(paths(store, ""), ["a/b", "empty"]);
}

fn missing_files_are_named(store: &Store) {
    store.put("dir/file", b"x").unwrap();
    for path in ["none", "dir", "dir/file/below"] {
        let error = store.get(path).unwrap_err();
        assert!(error.is_not_found() && error.to_string().contains(&store.locate(path)), "{error}");
        assert!(!store.exists(path).unwrap());
        assert!(store.file(path, None).unwrap_err().is_not_found());
    }
    assert!(
        store.file("none", Some(1)).and_then(|file| file.read(0..1)).unwrap_err().is_not_found()
    );
    assert!(store.list("none").unwrap().is_empty() && store.list_names("none").unwrap().is_empty());
}

fn ranges_come_back_in_the_order_asked(store: &Store) {
    let (long, short) = (pattern(9 << 20), b"short".to_vec());
    store.put("long", &long).unwrap();
    store.put("short", &short).unwrap();
    let files = [store.file("long", None).unwrap(), store.file("short", Some(5)).unwrap()];
    let wanted =
        [(0, 700_000..700_010), (1, 1..4), (0, 5..9 << 20), (0, 3..3), (0, 0..10), (0, 0..10)];
    let ranges: Vec<_> =
        wanted.iter().map(|(file, range)| (&files[*file], range.clone())).collect();
    let got = read_ranges(&ranges).unwrap();
    assert_eq!(got.len(), wanted.len());
    for ((file, range), got) in wanted.iter().zip(got) {
        assert!(got == [&long, &short][*file][range.start as usize..range.end as usize]);
    }
}

fn reads_past_the_end_fail(store: &Store) {
    store.put("file", b"0123456789").unwrap();
    let (honest, lying) =
        (store.file("file", None).unwrap(), store.file("file", Some(50)).unwrap());
    for (file, range) in
        [(&honest, 5..11), (&honest, 0..u64::MAX), (&lying, 5..20), (&lying, 20..30)]
    {
        assert_eq!(file.read(range).unwrap_err().kind(), ErrorKind::Truncated);
    }
}

fn a_stream_is_stored_whole_or_not_at_all(store: &Store) {
    let bytes = pattern((8 << 20) + 77);
    for (name, finished) in [("kept", true), ("dropped", false)] {
        let mut writer = store.create(name).unwrap();
        writer.append(&bytes[..10]).unwrap();
        writer.append_all(&bytes[10..bytes.len() - 5].chunks(3001).collect::<Vec<_>>()).unwrap();
        writer.append(&bytes[bytes.len() - 5..]).unwrap();
        if finished {
            assert_eq!(writer.finish().unwrap(), bytes.len() as u64);
        }
    }
    assert_eq!(store.create("nothing").unwrap().finish().unwrap(), 0);
    assert!(store.get("kept").unwrap() == bytes);
    assert_eq!(paths(store, ""), ["kept", "nothing"]);
}

fn one_of_many_racing_puts_wins(store: &Store) {
    let outcomes: Vec<_> = thread::scope(|scope| {
        let put = |n: u8| scope.spawn(move || store.put_if_absent("v/1", &[n; 5000]));
        (0..8).map(put).collect::<Vec<_>>().into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    let lost = |outcome: &&Result<_, pennon_store::Error>| {
        outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
    };
    assert_eq!(outcomes.iter().filter(lost).count(), 7, "{outcomes:?}");
    let winner = [outcomes.iter().position(Result::is_ok).unwrap() as u8; 5000];
    assert_eq!(store.get("v/1").unwrap(), winner[..]);
    assert!(lost(&&store.put_if_absent("v/1", &winner)), "equal contents are no licence");
    assert_eq!(paths(store, ""), ["v/1"]);
}

fn listings_are_sorted_and_stay_in_their_directory(store: &Store) {
    for path in ["d/c", "d/a/x", "d/a/y/z", "d/b", "d/e", "d2/other"] {
        store.put(path, path.as_bytes()).unwrap();
    }
    assert_eq!(paths(store, "d"), ["a/x", "a/y/z", "b", "c", "e"]);
    let first = store.list_first("d", 2).unwrap();
    assert_eq!(first.iter().map(|e| (&*e.path, e.size)).collect::<Vec<_>>(), [("b", 3), ("c", 3)]);
    let mut names = store.list_names("d").unwrap();
    names.sort();
    assert_eq!(names, ["b", "c", "e"]);
    assert_eq!(store.list_dirs("d").unwrap(), ["a"]);
    assert_eq!(paths(&store.child("d/a").unwrap(), ""), ["x", "y/z"]);
}

fn deletions_take_only_what_is_named(store: &Store) {
    for path in ["a", "b", "c", "d/x", "d/y/z", "d2/x"] {
        store.put(path, b"").unwrap();
    }
    store.delete("a").unwrap();
    store.delete_many(&["a", "b"]).unwrap();
    store.delete_dir("d").unwrap();
    store.delete_dir("d").unwrap();
    store.prune_dir("d2");
    assert_eq!(paths(store, ""), ["c", "d2/x"]);
}

fn odd_names_stay_as_they_are(store: &Store) {
    for name in ["a b", "100%", "a%20b", "x#y?z", "é雪", "a+b&c=d", "it's $[1]"] {
        store.child(name).unwrap().put(name, name.as_bytes()).unwrap();
        assert_eq!(store.list_names(name).unwrap(), [name]);
        let file = store.child(&format!("{name}/{name}")).unwrap();
        for address in [file.uri(), &file.url()] {
            let (folder, found) = store.open_other(address).unwrap().parent().unwrap();
            assert_eq!(folder.get(&found).unwrap(), name.as_bytes());
        }
    }
}

fn no_path_leaves_the_root(store: &Store) {
    let inner = store.child("inner").unwrap();
    store.put("outer", b"x").unwrap();
    for path in ["../outer", "a/../../outer", "/outer", "./a", "a//b", "a\0"] {
        let refusals = [
            inner.get(path).unwrap_err(),
            inner.put(path, b"").unwrap_err(),
            inner.delete_many(&[path]).unwrap_err(),
            inner.delete_dir(path).unwrap_err(),
            inner.child(path).unwrap_err(),
        ];
        assert!(refusals.iter().all(|error| error.kind() == ErrorKind::InvalidInput), "{path}");
    }
    assert_eq!(store.get("outer").unwrap(), b"x"[..]);
}

fn reads_and_writes_are_counted(store: &Store) {
    store.child("d").unwrap().put("file", &pattern(1000)).unwrap();
    store.file("d/file", Some(1000)).unwrap().read(10..110).unwrap();
    let stats = store.stats();
    assert_eq!((stats.writes, stats.written_bytes), (1, 1000));
    assert_eq!((stats.reads, stats.read_bytes, stats.other_requests), (1, 100, 0));
    assert!(pennon_store::process_stats().written_bytes >= 1000);
}
