//! Output that is safe on a terminal: keys, figures, times, tables and JSON.

use console::{Alignment, measure_text_width, pad_str, style};
use indicatif::HumanCount;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;
use std::fmt::Write;

/// Whether a terminal shows the character as itself. Control codes, and the invisible characters
/// that reorder or hide text, are those that Rust escapes.
fn is_plain(character: char) -> bool {
    matches!(character, '"' | '\'' | '\\') || character.escape_debug().len() == 1
}

/// Reads an option such as `--timeout 0.5`.
pub fn seconds(text: &str) -> Result<std::time::Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=3_600.0).contains(seconds));
    seconds
        .map(std::time::Duration::from_secs_f64)
        .ok_or("give a number of seconds from 0.001 to 3600")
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

/// A rule's limit, which may be the word for the largest.
pub fn capacity(limit: u64) -> String {
    if limit >= weir_core::limit::MAX_COUNT { "unlimited".into() } else { count(limit) }
}

/// Such as "1 call" or "1,200 calls".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// The start of a text that may be very long, as one visible line.
pub fn excerpt(bytes: &[u8]) -> String {
    const MOST_BYTES: usize = 200;
    match bytes.get(..MOST_BYTES) {
        Some(start) => printable(start) + "...",
        None => printable(bytes),
    }
}

/// In its two largest units, such as "2h 5m". It is rounded up, so that a wait is never too short.
pub fn duration(ms: u64) -> String {
    const UNITS: [(u64, &str); 4] =
        [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1_000, "s")];
    if ms < 1_000 {
        return format!("{ms}ms");
    }
    let second_largest = UNITS.iter().skip_while(|(unit_ms, _)| ms < *unit_ms).nth(1);
    let mut rest = ms.next_multiple_of(second_largest.map_or(1_000, |(unit_ms, _)| *unit_ms));
    let parts = UNITS.iter().filter_map(|(unit_ms, symbol)| {
        let number = rest / unit_ms;
        rest %= unit_ms;
        (number > 0).then(|| format!("{number}{symbol}"))
    });
    parts.collect::<Vec<_>>().join(" ")
}

/// A Unix millisecond on the clocks of `zone`, in a format of `strftime`.
pub fn time(at_ms: u64, zone: &TimeZone, format: &str) -> String {
    let at = Timestamp::from_millisecond(at_ms.cast_signed()).unwrap_or(Timestamp::MAX);
    at.to_zoned_datetime(zone.clone()).strftime(format).to_string()
}

/// Such as "2027-01-15 08:00:00 UTC".
pub fn instant(at_ms: u64, zone: &TimeZone) -> String {
    time(at_ms, zone, "%Y-%m-%d %H:%M:%S %Z")
}

/// When something that has `ms` left ends, such as "in 5m, at 2027-01-15 08:05:00 UTC".
pub fn deadline(ms: u64) -> String {
    // The server said `ms` a moment ago. The nearest second keeps midnight from showing as 00:00:01.
    let at_ms = Timestamp::now().as_millisecond().cast_unsigned().saturating_add(ms);
    format!("in {}, at {}", duration(ms), instant(at_ms.saturating_add(500), &TimeZone::UTC))
}

pub fn warn(warning: &str) {
    eprintln!("{} {}", style("Warning:").for_stderr().yellow().bold(), printable(warning));
}

/// JSON on one line. serde_json escapes only the first 32 control codes, and this the rest.
pub fn json(value: &Value) -> String {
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

/// A list in JSON, with a line for each row.
pub fn json_list(rows: impl Iterator<Item = Value>) -> String {
    format!("[{}]", rows.map(|row| json(&row)).collect::<Vec<_>>().join(",\n "))
}

/// Adds `key` to an object. JSON has only text, so a key that isn't UTF-8 is escaped, and given
/// exactly as `key_hex`.
pub fn with_key(bytes: &[u8], mut object: Value) -> Value {
    match str::from_utf8(bytes) {
        Ok(key) => object["key"] = key.into(),
        Err(_) => {
            object["key"] = key(bytes).into();
            object["key_hex"] =
                bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
        }
    }
    object
}

/// The lines of a table. Each column has a heading and an alignment, and the cells are printable.
/// Cells beyond the last column are left out.
pub fn table<'a, const N: usize>(
    columns: impl IntoIterator<Item = (&'a str, Alignment)>,
    rows: &[[String; N]],
) -> Vec<String> {
    /// One very long key must not push every other row's figures off the screen.
    const WIDEST: usize = 60;
    let (mut headings, mut layout) = (Vec::new(), Vec::new());
    for (column, (heading, alignment)) in columns.into_iter().enumerate() {
        let cells = rows.iter().map(|row| &row[column][..]).chain([heading]);
        let width = cells.map(measure_text_width).filter(|width| *width <= WIDEST).max();
        headings.push(heading.to_owned());
        layout.push((width.unwrap_or(0), alignment));
    }
    let line = |row: &[String]| {
        let cells = row.iter().zip(&layout);
        let cells = cells.map(|(cell, (width, alignment))| pad_str(cell, *width, *alignment, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let rows = rows.iter().map(|row| line(row));
    [style(line(&headings)).bold().to_string()].into_iter().chain(rows).collect()
}

/// Blocks of lines beside each other. A block that would pass `width` starts a new band below.
pub fn side_by_side(blocks: impl Iterator<Item = Vec<String>>, width: usize) -> Vec<String> {
    let widest = |lines: &[String]| lines.iter().map(|line| measure_text_width(line)).max();
    let mut bands = Vec::<Vec<String>>::new();
    for block in blocks {
        let start = bands.last().and_then(|band| widest(band)).unwrap_or(0) + 4;
        match bands.last_mut().filter(|_| start + widest(&block).unwrap_or(0) <= width) {
            None => bands.push(block),
            Some(band) => {
                band.resize(band.len().max(block.len()), String::new());
                for (line, addition) in band.iter_mut().zip(block) {
                    *line = format!("{}{addition}", pad_str(line, start, Alignment::Left, None));
                }
            }
        }
    }
    bands.join(&String::new())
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

#[test]
fn a_duration_is_rounded_up_to_its_two_largest_units() {
    let lengths = [0, 999, 1_001, 59_001, 61_000, 3_599_999, 3_600_001, 90_000_000];
    assert_eq!(
        lengths.map(duration),
        ["0ms", "999ms", "2s", "1m", "1m 1s", "1h", "1h 1m", "1d 1h"]
    );
}
