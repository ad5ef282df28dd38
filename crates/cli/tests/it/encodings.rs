//! Text that is not UTF-8, and has no byte-order mark, is read only as `--encoding` says.

use serde_json::json;

use crate::sandbox::{import, refused};

/// Formats and texts of one table. In UTF-16 all but the last are valid UTF-8 as well.
const TEXTS: [(&str, &str); 4] = [
    ("csv", "city\nRome\n"),
    ("jsonl", "{\"city\": \"Rome\"}\n"),
    ("csv", "город\nРим\n"),
    ("csv", "Größe\nweiß\n"),
];

#[test]
fn utf_16_without_a_mark_must_be_named() {
    for (format, text) in TEXTS {
        let wanted = import(text, "").rows;
        let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for (name, bytes) in [("utf-16le", little), ("utf-16be", big)] {
            refused(&bytes, "", &["--encoding", name]);
            refused(&bytes, &format!("--format {format}"), &["line ", "--encoding", name]);
            refused(&bytes, &format!("--format {format} --encoding latin1"), &["--encoding", name]);
            assert_eq!(import(&bytes, &format!("--encoding {name}")).rows, wanted);
        }
    }
}

#[test]
fn utf_32_must_be_saved_as_utf_8() {
    for (format, text) in &TEXTS[..2] {
        for text in [text.to_string(), format!("\u{feff}{text}")] {
            for order in [u32::to_le_bytes, u32::to_be_bytes] {
                let bytes: Vec<u8> = text.chars().map(u32::from).flat_map(order).collect();
                for flags in ["", "--encoding utf-16", &format!("--format {format}")] {
                    refused(&bytes, flags, &["UTF-32 as UTF-8"]);
                }
            }
        }
    }
}

#[test]
fn windows_1252_must_be_named() {
    let csv = b"city\nRome\nM\xfcnchen\n".as_slice();
    for text in [csv, b"\n{\"city\": \"Rome\"}\n{\"city\": \"M\xfcnchen\"}"] {
        refused(text, "", &["line 3", "--encoding"]);
        assert_eq!(import(text, "--encoding latin-1").column("city"), json!(["Rome", "München"]));
    }
}

#[test]
fn a_value_may_hold_a_zero_byte() {
    assert_eq!(import("c\na\0\n\0b\n", "").column("c"), json!(["a\0", "\0b"]));
}
