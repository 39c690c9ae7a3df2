//! Durations as people write them.

use super::scanner::Scanner;
use crate::decimal;
use crate::error::{Quoted, Result, invalid};
use std::fmt;

/// Ten years, with their leap days.
pub const MAX_MS: u64 = 3_653 * 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

/// Each unit's length, if it has just one, and its spellings: the shortest first, its name last.
const UNITS: [(Unit, Option<u64>, &[&str]); 8] = [
    (Unit::Millisecond, Some(1), &["ms", "msec", "milli", "millisecond"]),
    (Unit::Second, Some(1_000), &["s", "sec", "second"]),
    (Unit::Minute, Some(60_000), &["m", "min", "minute"]),
    (Unit::Hour, Some(3_600_000), &["h", "hr", "hour"]),
    (Unit::Day, Some(86_400_000), &["d", "day"]),
    (Unit::Week, Some(604_800_000), &["w", "wk", "week"]),
    (Unit::Month, None, &["mo", "mon", "month"]),
    (Unit::Year, None, &["y", "yr", "year"]),
];

impl Unit {
    fn parse(word: &str) -> Option<Self> {
        let word = word.to_ascii_lowercase();
        let singular =
            word.strip_suffix('s').filter(|singular| singular.len() > 1 && *singular != "ms");
        let row =
            UNITS.iter().find(|(.., spellings)| spellings.contains(&singular.unwrap_or(&word)));
        row.map(|(unit, ..)| *unit)
    }

    pub fn ms(self) -> Option<u64> {
        UNITS.get(self as usize)?.1
    }

    pub fn name(self) -> &'static str {
        UNITS.get(self as usize).and_then(|(.., spellings)| spellings.last()).unwrap_or(&"")
    }
}

/// An optional whole number and a unit.
pub fn read_span(input: &mut Scanner) -> Result<(u64, Unit)> {
    let culprit = input.culprit();
    if input.is_done() {
        return Err(invalid!("a duration such as 30s is missing at the end"));
    }
    let digits = input.run(|next| next.is_ascii_digit());
    let word = input.word_before("..");
    match Unit::parse(word) {
        Some(unit) if digits.is_empty() => Ok((1, unit)),
        Some(unit) => Ok((decimal::unsigned(digits.as_bytes()).unwrap_or(u64::MAX), unit)),
        None if culprit.0 == digits.as_bytes() => {
            let not = if word.is_empty() {
                String::new()
            } else {
                format!(", not {}", Quoted(word.as_bytes()))
            };
            Err(invalid!("{culprit} needs a unit: ms, s, m, h, d or w{not}"))
        }
        None => Err(invalid!("{culprit} must be a whole number and one unit: ms, s, m, h, d or w")),
    }
}

/// A duration from `min_ms` to ten years.
pub fn read(input: &mut Scanner, min_ms: u64) -> Result<u64> {
    let culprit = input.culprit();
    let (number, unit) = read_span(input)?;
    let unit_ms = unit.ms().ok_or_else(|| {
        let unit = unit.name();
        invalid!("{culprit}: a {unit} has no fixed length; count in days, or use a rule such as 'calendar 100/{unit}'")
    })?;
    bounded(number.saturating_mul(unit_ms), min_ms, culprit)
}

fn bounded(ms: u64, min_ms: u64, culprit: Quoted) -> Result<u64> {
    if (min_ms..=MAX_MS).contains(&ms) {
        return Ok(ms);
    }
    Err(invalid!("{culprit} must be from {min_ms} ms to 10 years"))
}

/// The value of the command option `name`, in which a bare number is milliseconds.
pub fn argument(name: &str, text: &[u8], min_ms: u64) -> Result<u64> {
    let spelled = String::from_utf8_lossy(text.get(..64).unwrap_or(text));
    let mut input = Scanner::new(&spelled);
    let ms = match decimal::signed(text.trim_ascii()) {
        Some(ms) => bounded(ms.try_into().unwrap_or(u64::MAX), min_ms, Quoted(text)),
        None => read(&mut input, min_ms).and_then(|ms| match input.is_done() && text.len() <= 64 {
            true => Ok(ms),
            false => Err(invalid!("{} must be one duration, such as 90s", Quoted(text))),
        }),
    };
    ms.map_err(|error| error.about(name))
}

/// Milliseconds in the largest unit that divides them.
pub struct Spelled(pub u64);

impl fmt::Display for Spelled {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let whole = UNITS.iter().rev().find_map(|(_, unit_ms, spellings)| {
            let unit_ms = unit_ms.filter(|unit_ms| self.0.is_multiple_of(*unit_ms))?;
            Some((self.0.checked_div(unit_ms)?, spellings.first()?))
        });
        whole.map_or(Ok(()), |(number, unit)| write!(out, "{number}{unit}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_takes_milliseconds_or_a_unit() {
        for (text, ms) in [
            ("250", 250),
            (" +7 ", 7),
            ("2s", 2_000),
            ("1 Min", 60_000),
            ("hour", 3_600_000),
            ("3653d", MAX_MS),
        ] {
            assert_eq!(argument("HOLD", text.as_bytes(), 1), Ok(ms), "{text}");
        }
        assert_eq!(argument("KEEP", b"0", 0), Ok(0));
        let padded = format!("1s{}x", " ".repeat(70));
        for text in [
            "0",
            "0s",
            "-1",
            "",
            "1.5s",
            "1m 30s",
            "3654d",
            "1 month",
            "99999999999999999999",
            &padded,
        ] {
            let error = argument("HOLD", text.as_bytes(), 1).unwrap_err().to_string();
            assert!(error.starts_with("ERR HOLD: "), "{text}: {error}");
        }
    }
}
