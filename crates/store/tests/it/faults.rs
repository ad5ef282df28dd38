//! The store that fails on command must itself fail as it says.

use pennon_store::{ErrorKind, Fault, FaultyStore, StorageOptions, Store};

fn faulty() -> (FaultyStore, Store) {
    let controls = FaultyStore::new();
    let store = Store::open(controls.uri(), &StorageOptions::new()).unwrap();
    (controls, store)
}

#[test]
fn each_fault_has_its_own_effect() {
    for (fault, kind, left) in [
        (Fault::Fail, ErrorKind::Io, &["0", "2"][..]),
        (Fault::LoseAnswer, ErrorKind::OutcomeUnknown, &["0", "1", "2"]),
        (Fault::Crash, ErrorKind::Io, &["0"]),
    ] {
        let (controls, store) = faulty();
        controls.fail_at(1, fault);
        store.put_if_absent("0", b"").unwrap();
        assert!(!controls.fired());
        assert_eq!(store.put_if_absent("1", b"").unwrap_err().kind(), kind);
        assert_eq!(store.put_if_absent("2", b"").is_err(), fault == Fault::Crash);
        assert!(controls.fired());
        controls.heal();
        assert_eq!(store.list_names("").unwrap(), left);
    }
}

#[test]
fn a_power_cut_keeps_only_what_was_synced() {
    let (controls, store) = faulty();
    store.put("a/synced", b"1").unwrap();
    store.put("a/deleted", b"2").unwrap();
    store.put_unsynced("a/hint", b"3").unwrap();
    store.put("b/unsynced", b"4").unwrap();
    store.sync_dir("a").unwrap();
    store.delete("a/deleted").unwrap();
    controls.power_cut();
    let left: Vec<_> = store.list("").unwrap().into_iter().map(|e| (e.path, e.size)).collect();
    assert_eq!(left, [("a/deleted".into(), 1), ("a/hint".into(), 0), ("a/synced".into(), 1)]);
}
