//! Standard output: results as text or as JSON, and a quiet end when the reader has gone.

use std::{
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Stdout, Write},
};

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};
use pennon::Result;

use crate::terminal::{self, escape};

pub(crate) struct Output {
    stdout: BufWriter<Stdout>,
    pub json: bool,
    pub is_terminal: bool,
    closed: bool,
}

/// A column of a printed table.
pub(crate) struct Heading<'a> {
    pub name: &'a str,
    pub is_number: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let stdout = io::stdout();
        let is_terminal = stdout.is_terminal();
        Self { stdout: BufWriter::with_capacity(1 << 16, stdout), json, is_terminal, closed: false }
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }

    /// Prints one result in the form that was asked for.
    pub fn result(&mut self, json: serde_json::Value, text: impl Display) -> Result<()> {
        if self.json { self.json_line(&json.to_string()) } else { self.line(text) }
    }

    pub fn line(&mut self, text: impl Display) -> Result<()> {
        Ok(writeln!(self, "{}", escape(text))?)
    }

    /// JSON itself escapes only some of the characters that a terminal acts on.
    pub fn json_line(&mut self, json: &str) -> Result<()> {
        for part in json.split_inclusive(terminal::is_active) {
            let mut rest = part.chars();
            match rest.next_back().filter(|&last| terminal::is_active(last)) {
                Some(last) => write!(self, "{}\\u{:04x}", rest.as_str(), u32::from(last))?,
                None => self.write_all(part.as_bytes())?,
            }
        }
        Ok(writeln!(self)?)
    }

    /// Prints aligned columns, as many as the terminal has room for.
    pub fn table(&mut self, headings: &[Heading], rows: Vec<Vec<String>>) -> Result<()> {
        let mut table = aligned(headings, rows);
        let room = table.width().filter(|&width| width > 0).map_or(usize::MAX, usize::from);
        let widths = table.column_max_content_widths();
        let (mut used, mut hidden) = (0, 0);
        for (column, width) in table.column_iter_mut().zip(widths) {
            if used > 0 && used + usize::from(width) > room {
                column.set_constraint(ColumnConstraint::Hidden);
                hidden += 1;
            }
            used += usize::from(width) + 2;
        }
        self.print(&table)?;
        if hidden > 0 {
            let columns = terminal::count(hidden, "more column");
            self.line(format_args!("({columns}; choose with --columns, or use --json)"))?;
        }
        Ok(())
    }

    /// Prints all the columns, and wraps cells that the terminal has no room for.
    pub fn wrapped_table(&mut self, headings: &[Heading], rows: Vec<Vec<String>>) -> Result<()> {
        let mut table = aligned(headings, rows);
        if table.width().is_some_and(|width| width > 0) {
            table.set_content_arrangement(ContentArrangement::Dynamic);
        }
        self.print(&table)
    }

    /// A writer of text that escapes all control characters but tabs and line ends.
    pub fn escaping(&mut self) -> impl Write + Send {
        Escaping { out: self, line: Vec::new() }
    }

    fn print(&mut self, table: &Table) -> Result<()> {
        Ok(table.lines().try_for_each(|line| writeln!(self, "{}", line.trim_end()))?)
    }

    fn watch<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        self.closed |= result.as_ref().is_err_and(|e| e.kind() == io::ErrorKind::BrokenPipe);
        result
    }
}

fn aligned(headings: &[Heading], rows: Vec<Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings.iter().map(|h| escape(h.name)));
    table.add_rows(rows.iter().map(|row| row.iter().map(escape)));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.is_number {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.stdout.write(bytes);
        self.watch(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.stdout.flush();
        self.watch(flushed)
    }
}

struct Escaping<'a> {
    out: &'a mut Output,
    /// Held until it is whole, as a write may end inside a character.
    line: Vec<u8>,
}

impl Write for Escaping<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(part);
            if self.line.pop_if(|last| *last == b'\n').is_some() {
                let cells: Vec<_> =
                    String::from_utf8_lossy(&self.line).split('\t').map(escape).collect();
                writeln!(self.out, "{}", cells.join("\t"))?;
                self.line.clear();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
