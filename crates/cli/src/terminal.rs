//! Text for people: escaping, quantities, and the notes, errors and progress on standard error.

use std::{
    fmt::Display,
    io::{Write, stderr},
    sync::Mutex,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

/// The bar being drawn, which a note must not run into.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Whether a terminal would act on the character, or reorder the text around it.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn escape(text: impl Display) -> String {
    let mut escaped = String::new();
    for c in text.to_string().chars() {
        if is_active(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

/// `3 rows`, `1 row`, `1,000 rows`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

fn say(line: String) {
    let print = || drop(writeln!(stderr(), "{line}"));
    match BAR.lock().ok().and_then(|bar| bar.clone()) {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Tells of a choice that was made for the user.
pub(crate) fn note(message: impl Display) {
    say(format!("note: {}", escape(message)));
}

pub(crate) fn report(error: &pennon::Error, kind: &str, json: bool) {
    let message = escape(error);
    say(match json {
        true => serde_json::json!({"error": message, "kind": kind}).to_string(),
        false => format!("error: {message}"),
    });
}

/// A progress bar, drawn only on a terminal and gone once dropped.
pub(crate) struct Progress(pub ProgressBar);

impl Progress {
    pub fn of_bytes(doing: &'static str, total: u64) -> Self {
        let template = "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left";
        Self::new(doing, ProgressBar::new(total), template)
    }

    pub fn of_rows(doing: &'static str, total: Option<u64>) -> Self {
        let Some(total) = total else {
            return Self::new(doing, ProgressBar::no_length(), "{msg} {spinner} {human_pos} rows");
        };
        let template = "{msg} {wide_bar} {human_pos}/{human_len} rows, {eta} left";
        Self::new(doing, ProgressBar::new(total), template)
    }

    pub fn unmeasured(doing: &'static str) -> Self {
        Self::new(doing, ProgressBar::no_length(), "{msg} {spinner} {elapsed}")
    }

    fn new(doing: &'static str, bar: ProgressBar, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates are fixed");
        let bar = bar.with_style(style).with_message(doing);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        if let Ok(mut current) = BAR.lock() {
            *current = Some(bar.clone());
        }
        Self(bar)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// The start of a value, quoted, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let shown: String = text.chars().take(40).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}
