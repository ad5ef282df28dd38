//! The replies of a REST namespace, from a server on loopback. The first byte chooses the status
//! and the call. Locations in a reply are never opened.
#![no_main]

use std::{
    io::{BufRead, BufReader, Read, Result, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, LazyLock, Mutex},
};

use pennon_namespace::Namespace;

const STATUSES: [u16; 4] = [200, 404, 409, 503];

/// Sent once. Further requests get an empty object, which ends a paged listing.
static REPLY: Mutex<Option<(u16, Vec<u8>)>> = Mutex::new(None);

static CLIENT: LazyLock<Arc<dyn Namespace>> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            std::thread::spawn(move || serve(connection));
        }
    });
    let properties = [("uri", uri.as_str()), ("max_retries", "0"), ("auth_token", "secret")];
    pennon_namespace::connect("rest", &properties.map(|(k, v)| (k.into(), v.into())).into())
        .unwrap()
});

fn serve(connection: TcpStream) -> Result<()> {
    connection.set_nodelay(true)?;
    let mut requests = BufReader::new(&connection);
    let (mut line, mut length) = (String::new(), 0);
    while requests.read_line(&mut line)? > 0 {
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().unwrap();
        } else if line.trim().is_empty() {
            requests.read_exact(&mut vec![0; std::mem::take(&mut length)])?;
            let (status, body) = REPLY.lock().unwrap().take().unwrap_or((200, b"{}".into()));
            let head = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n", body.len());
            (&connection).write_all(&[head.as_bytes(), &body].concat())?;
        }
        line.clear();
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| run(bytes));

fn run(bytes: &[u8]) {
    let Some((&choice, body)) = bytes.split_first() else { return };
    *REPLY.lock().unwrap() = Some((STATUSES[usize::from(choice % 4)], body.into()));
    let (client, id, options) = (&**CLIENT, ["name".to_string()], Default::default());
    match choice / 4 % 5 {
        0 => drop(pennon_namespace::locate(client, &id, &options)),
        1 => drop(pennon_namespace::locate_or_declare(client, &id, &options)),
        2 => drop(client.list_tables(&id)),
        3 => drop(client.list_namespaces(&id)),
        _ => drop(client.describe_namespace(&id)),
    }
}
