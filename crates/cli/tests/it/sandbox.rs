//! An empty folder in which to run the command.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::Value;

pub struct Sandbox(tempfile::TempDir);

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// What a table holds, and what its import said.
#[derive(Debug)]
pub struct Imported {
    /// `name type`, for each column.
    pub columns: Vec<String>,
    pub rows: Vec<Value>,
    pub notes: String,
}

pub fn sample(name: &str) -> String {
    fs::read_to_string(format!("{}/../../examples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

/// The same text as editors and other systems save it.
pub fn encodings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let marked = format!("\u{feff}{text}");
    let wide = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    vec![
        ("byte-order mark", marked.clone().into()),
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("CR", text.replace('\n', "\r").into()),
        ("no last line end", text.trim_end().into()),
        ("blank lines", format!("\n{}", text.replace('\n', "\n  \n\n")).into()),
        ("code fence", format!("```text\n{text}```\n").into()),
        ("comment", format!("# Exported on 2024-06-01\n{text}").into()),
        ("UTF-16 LE", wide(&marked.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("UTF-16 BE", wide(&marked, u16::to_be_bytes)),
        ("gzip", gzip(text.as_bytes())),
        ("gzip of UTF-16", gzip(&wide(&marked, u16::to_le_bytes))),
    ]
}

/// Imports `content`, whose format the command must find.
pub fn import(content: impl AsRef<[u8]>, flags: &str) -> Imported {
    let sandbox = Sandbox::new();
    sandbox.write("source", content);
    let notes = sandbox.ok(&format!("import source t {flags}")).stderr;
    Imported { notes, ..sandbox.table("t") }
}

/// Checks that the import fails as bad input, says all of `words`, and makes no table.
#[track_caller]
pub fn refused(content: impl AsRef<[u8]>, flags: &str, words: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("source", content);
    sandbox.fails(&format!("import source t {flags}"), 4, words);
    sandbox.fails("show t", 3, &[]);
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} are not all in: {text}");
}

impl Imported {
    pub fn column(&self, name: &str) -> Value {
        self.rows.iter().map(|row| row[name].clone()).collect()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the sample CSV file imported as `t`.
    pub fn with_parcels() -> Self {
        let sandbox = Self::new();
        sandbox.write("parcels.csv", sample("parcels.csv"));
        sandbox.ok("import parcels.csv t");
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Arguments are split at spaces, except between double quotes.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pennon"));
        for (index, part) in line.split('"').enumerate() {
            if index % 2 == 1 {
                command.arg(part)
            } else {
                command.args(part.split_whitespace())
            };
        }
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Ran { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Ran {
        let ran = self.run(line);
        assert_eq!(ran.code, 0, "pennon {line}: {}", ran.stderr);
        ran
    }

    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, words: &[&str]) {
        let ran = self.run(line);
        assert_eq!(ran.code, code, "pennon {line}: {}", ran.stderr);
        assert_says(&ran.stderr, words);
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        let printed = self.ok(&format!("{line} --json")).stdout;
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One key of each object printed.
    #[track_caller]
    pub fn values(&self, line: &str, key: &str) -> Value {
        self.json(line).iter().map(|object| object[key].clone()).collect()
    }

    pub fn table(&self, name: &str) -> Imported {
        let shown = self.json(&format!("show {name}")).remove(0);
        let columns = shown["columns"].as_array().unwrap().iter();
        let columns = columns
            .map(|c| format!("{} {}", c["name"].as_str().unwrap(), c["type"].as_str().unwrap()));
        let rows = self.json(&format!("head {name} -n 1000000"));
        Imported { columns: columns.collect(), rows, notes: String::new() }
    }
}
