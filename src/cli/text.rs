//! Tables for people, and JSON for programs.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

/// A line on stderr. Unlike `eprintln!` it does not panic where that is closed.
pub fn remark(message: &str) {
    let _nobody_to_tell = io::stderr().write_all(format!("orphanless: {message}\n").as_bytes());
}

pub fn line(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    line(&serde_json::to_string(value)?)
}

/// Names come from other processes, and must not be able to steer a terminal or fake a row.
pub fn escaped(text: &str) -> String {
    let is_steering =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if is_steering(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// A cell that may be empty.
pub fn cell(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// The columns that a terminal gives a text, as far as that can be told without Unicode's tables.
fn width(text: &str) -> usize {
    let columns = |c| match c {
        '\u{300}'..='\u{36f}' | '\u{200b}'..='\u{200f}' | '\u{fe00}'..='\u{fe0f}' => 0,
        '\u{1100}'..='\u{115f}'
        | '\u{2e80}'..='\u{a4cf}'
        | '\u{ac00}'..='\u{d7a3}'
        | '\u{ff00}'..='\u{ff60}' => 2,
        '\u{1f300}'..='\u{1faff}' | '\u{20000}'..='\u{3fffd}' => 2,
        _ => 1,
    };
    text.chars().map(columns).sum()
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| escaped(&cell)));
    let rows: Vec<[String; N]> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    let render = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, full)| format!("{cell}{}", " ".repeat(full - width(cell) + 2)));
        cells.collect::<String>().trim_end().to_owned()
    };
    line(&rows.iter().map(render).collect::<Vec<_>>().join("\n"))
}

/// `word` as it has to be typed into a shell.
pub fn shell_word(word: &OsStr) -> String {
    let word = escaped(&word.to_string_lossy());
    match !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,@%+".contains(c))
    {
        true => word,
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
