//! Object stores on loopback. Each stops when this process ends and its standard input closes.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use pennon_store::Store;

pub static S3: LazyLock<(Child, String)> = LazyLock::new(|| start("s3"));
static AZURE: LazyLock<(Child, String)> = LazyLock::new(|| start("azure"));

/// The process, and its address.
fn start(kind: &str) -> (Child, String) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/python/servers.py");
    let mut command = Command::new("python3");
    command.args([script, kind]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.spawn().expect("the cloud tests need python3");
    let mut port = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut port).unwrap();
    assert!(!port.is_empty(), "the {kind} server did not start; scripts/test installs it");
    (server, format!("http://127.0.0.1:{}", port.trim()))
}

pub fn azure(prefix: &str) -> Store {
    let endpoint = format!("{}/testaccount", AZURE.1);
    let account = [("account_name", "testaccount"), ("account_key", "dGVzdC1rZXk=")];
    let options = account.into_iter().chain([("endpoint", &*endpoint)]).collect();
    Store::open(&format!("az://tables/{prefix}"), &options).unwrap()
}
