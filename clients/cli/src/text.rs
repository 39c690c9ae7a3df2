//! Output that is safe on a terminal: keys, tables and JSON.

use console::{Alignment, measure_text_width, pad_str, style};
use indicatif::HumanCount;
use std::fmt::Write;

/// Whether a terminal shows the character as itself. Control codes, and the invisible characters
/// that reorder or hide text, are those that Rust escapes.
fn is_plain(character: char) -> bool {
    matches!(character, '"' | '\'' | '\\') || character.escape_debug().len() == 1
}

/// Any bytes as one line of visible text. The others are written as `\x1b`, as redis-cli reads them.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    let escape = |text: &mut String, bytes: &[u8]| {
        bytes
            .iter()
            .for_each(|byte| write!(text, "\\x{byte:02x}").expect("a string takes any text"));
    };
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            match is_plain(character) {
                true => text.push(character),
                false => escape(&mut text, character.to_string().as_bytes()),
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text
}

/// As [`printable`], with backslashes doubled so that two keys never look the same.
pub fn key(bytes: &[u8]) -> String {
    bytes.split(|byte| *byte == b'\\').map(printable).collect::<Vec<_>>().join("\\\\")
}

pub fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

/// JSON on one line. serde_json escapes only the first 32 control codes, and this the rest.
pub fn json(value: &serde_json::Value) -> String {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match is_plain(character) {
            true => text.push(character),
            false => text.extend(
                character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")),
            ),
        }
    }
    text
}

/// The lines of a table. Each column has a heading and an alignment, and the cells are printable.
pub fn table<const N: usize>(columns: [(&str, Alignment); N], rows: &[[String; N]]) -> Vec<String> {
    /// One very long key must not push every other row's figures off the screen.
    const WIDEST: usize = 60;
    let headings = columns.map(|(heading, _)| heading.to_owned());
    let widths: [usize; N] = std::array::from_fn(|column| {
        let cells = rows.iter().chain([&headings]).map(|row| measure_text_width(&row[column]));
        cells.filter(|width| *width <= WIDEST).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells =
            (0..N).map(|column| pad_str(&row[column], widths[column], columns[column].1, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    [style(line(&headings)).bold().to_string()].into_iter().chain(rows.iter().map(line)).collect()
}

#[test]
fn only_visible_text_is_left_as_it_is() {
    assert_eq!(key("caf\u{e9} \u{65e5} 'a' \"b\"".as_bytes()), "caf\u{e9} \u{65e5} 'a' \"b\"");
    assert_eq!(key(b"\x1b[2J\n\x7f\xc2\x9b\xff\\x1b"), r"\x1b[2J\x0a\x7f\xc2\x9b\xff\\x1b");
    assert_eq!(key("\u{202e}".as_bytes()), r"\xe2\x80\xae");
    assert_eq!(
        json(&"\u{1b}\u{9b}\u{e0001}\u{e9}".into()),
        "\"\\u001b\\u009b\\udb40\\udc01\u{e9}\""
    );
}
