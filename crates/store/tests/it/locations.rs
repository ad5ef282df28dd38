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
        ("FILE:/a", "/a"),
        ("file://localhost/a", "/a"),
    ] {
        assert_eq!(open(given).unwrap().uri(), root);
    }
    let here = std::env::current_dir().unwrap();
    assert_eq!(open("t.lance").unwrap().local_path().unwrap(), here.join("t.lance"));
}

#[test]
fn bad_locations_are_refused() {
    for uri in ["", "file://relative/path", "memory://m/../x", "memory://user:hunter2@m/x"] {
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
