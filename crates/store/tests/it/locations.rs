//! How paths and URIs are read.

use pennon_store::{ErrorKind, Result, StorageOptions, Store};

fn open(uri: &str) -> Result<Store> {
    Store::open(uri, &StorageOptions::new())
}

#[cfg(unix)]
#[test]
fn a_path_is_literal_and_a_uri_is_decoded() {
    for (given, root) in [
        ("/a/b%20c/", "/a/b%20c"),
        ("/a/./b/../c:d", "/a/c:d"),
        ("file:///a/b%20c#d", "/a/b c#d"),
        ("file:///a/b c?é[1]%", "/a/b c?é[1]%"),
        ("file:///a%3Ab:c%253A", "/a:b:c%3A"),
        ("/a/s3://b", "/a/s3:/b"),
        ("FILE:/a", "/a"),
        ("file://localhost/a", "/a"),
    ] {
        assert_eq!(open(given).unwrap().uri(), root);
    }
    let here = std::env::current_dir().unwrap();
    for path in ["t.lance", "a:b", "s3:/b", "c://d", "my tables://t", "file:t"] {
        assert_eq!(open(path).unwrap().local_path().unwrap(), here.join(path));
    }
}

#[test]
fn a_key_keeps_what_a_browser_would_take_for_a_query_or_a_fragment() {
    let store = open("MEMORY://Box@Home//a b/é#1?x=1+2/").unwrap();
    assert_eq!(store.uri(), "memory://Box@Home/a%20b/%C3%A9%231%3Fx=1+2");
    store.put("file", b"").unwrap();
    assert!(open("memory://Box@Home").unwrap().exists("a b/é#1?x=1+2/file").unwrap());
    assert!(open(store.uri()).unwrap().exists("file").unwrap());
}

#[cfg(feature = "cloud")]
#[test]
fn a_bucket_keeps_its_name_as_written() {
    let options = [
        ("endpoint", "http://127.0.0.1:9"),
        ("region", "us-east-1"),
        ("access_key_id", "test-key"),
        ("secret_access_key", "test-secret"),
        ("account_key", "dGVzdA=="),
    ];
    for uri in ["s3://Old_Bucket/t", "abfss://container@account.dfs.core.windows.net/t"] {
        assert_eq!(Store::open(uri, &options.into_iter().collect()).unwrap().uri(), uri);
    }
}

#[test]
fn bad_locations_are_refused() {
    for uri in [
        "",
        "file://relative/path",
        "memory://m/../x",
        "memory://m/%2e%2e/x",
        "memory://m/%ff",
        "memory://m:9000/x",
        "memory://user:hunter2@m/x",
        "memory://us#er:hunter2@@[m/x",
        "memory://user:pass/hunter2@m/x",
    ] {
        let error = open(uri).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{uri}");
        assert!(!error.to_string().contains("hunter2"));
    }
    assert_eq!(open("nonsense://x/y").unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_named_volume_is_shared_and_an_unnamed_one_is_private() {
    open("memory://shared/t").unwrap().put("file", b"").unwrap();
    assert!(open("memory://shared").unwrap().exists("t/file").unwrap());
    let private = open("memory://").unwrap();
    private.put("file", b"").unwrap();
    assert!(!open("memory://").unwrap().exists("file").unwrap());
    assert!(open(private.uri()).unwrap().exists("file").unwrap());
}
