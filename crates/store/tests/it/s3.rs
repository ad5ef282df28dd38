//! moto's S3 server on loopback, and what only an object store does.

use pennon_store::{ErrorKind, StorageOptions, Store, read_ranges};

use crate::servers::S3 as SERVER;

fn options() -> StorageOptions {
    let keys = [("access_key_id", "test-key"), ("secret_access_key", "test-secret")];
    [("endpoint", &*SERVER.1), ("region", "us-east-1")].into_iter().chain(keys).collect()
}

pub fn store(prefix: &str) -> Store {
    Store::open(&format!("s3://tables/{prefix}"), &options()).unwrap()
}

#[test]
fn neighbouring_ranges_share_a_request() {
    let store = store("neighbours");
    store.put("file", &crate::contract::pattern(2 << 20)).unwrap();
    let file = store.file("file", Some(2 << 20)).unwrap();
    let starts = (0..100).map(|n| n * 1000).chain([1 << 20]);
    let got = read_ranges(&starts.map(|at| (&file, at..at + 1)).collect::<Vec<_>>()).unwrap();
    assert_eq!((got[99][0], store.stats().reads), ((99_000 % 251) as u8, 2));
}

#[test]
fn a_caller_may_be_a_task_of_another_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert!(!runtime.block_on(async { store("task").exists("none") }).unwrap());
}

#[test]
fn bad_options_are_named_and_their_values_are_not() {
    let with_password = SERVER.1.replace("//", "//user:hunter2@");
    let cases = [("aws_endpont", "hunter2"), ("endpoint", &with_password), ("token", "hunter2\nx")];
    for (key, value) in cases {
        let mut options = options();
        options.insert(key, value);
        let error = Store::open("s3://tables/x", &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(key), "{error}");
        assert!(!format!("{error:?} {options:?}").contains("hunter2"));
    }
}

#[test]
fn a_switch_with_endpoint_in_its_name_need_not_be_an_address() {
    let account = [("account_name", "test"), ("account_key", "dGVzdA=="), ("endpoint", &SERVER.1)];
    let options = account.into_iter().chain([("use_fabric_endpoint", "false")]).collect();
    assert_eq!(Store::open("az://tables/x", &options).unwrap().uri(), "az://tables/x");
}

#[test]
fn a_namespaces_options_win_however_they_are_spelt() {
    let own = [("access_key_id", "mine"), ("token", "mine"), ("region", "here")];
    let forged = (pennon_store::RENEWAL_OPTION, "x");
    let theirs = [("aws_access_key_id", "theirs"), ("for_another_client", "x"), forged];
    let merged = StorageOptions::from_iter(own).overlaid(&theirs.into_iter().collect());
    assert_eq!(merged.iter().collect::<Vec<_>>(), [theirs[0], own[2]]);
}
