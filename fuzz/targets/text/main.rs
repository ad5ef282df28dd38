//! The parsers of text. The first byte chooses one.
#![no_main]

mod filter;
mod import;
mod rest_reply;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes {
        [b'f', sql @ ..] => filter::run(&String::from_utf8_lossy(sql)),
        [b'i', file @ ..] => import::run(file),
        [b'r', reply @ ..] => rest_reply::run(reply),
        _ => {}
    }
});
