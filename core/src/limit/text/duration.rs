//! Durations as people write them.

use super::amount::{self, Amount};
use super::scanner::Scanner;
use crate::limit::{MAX_MS, Unit};
use crate::{Quoted, Result, decimal, ensure, invalid};

/// A duration in ISO 8601, as Java prints one: `PT1M`, `P1DT12H`. `P1M` is a month.
fn read_iso(input: &mut Scanner) -> Option<(Amount, Unit)> {
    let mut ahead = *input;
    let text = ahead.run(|next| next.is_ascii_alphanumeric() || next == '.');
    let span: jiff::Span = text.starts_with(['P', 'p']).then(|| text.parse().ok())??;
    let exact = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
    let (number, unit) = match (exact, span.get_years(), span.get_months()) {
        (Ok(exact), ..) if exact.subsec_micros() % 1_000 == 0 => {
            Unit::largest_in(exact.as_millis().try_into().ok()?)
        }
        (Err(_), years @ 1.., 0) => (years.unsigned_abs().into(), Unit::Year),
        (Err(_), 0, months) => (months.unsigned_abs().into(), Unit::Month),
        _ => return None,
    };
    *input = ahead;
    Some((Amount::ONE.times(number), unit))
}

/// An optional number and a unit.
pub fn read_span(input: &mut Scanner) -> Result<(Amount, Unit)> {
    if let Some(span) = read_iso(input) {
        return Ok(span);
    }
    let culprit = input.culprit();
    ensure!(!input.is_done(), "a duration such as 30s is missing at the end");
    let text = input.rest();
    let number = amount::read(input)?;
    let digits = text.strip_suffix(input.rest()).unwrap_or_default().trim_end();
    let word = input.letters();
    match Unit::spelled(word) {
        Some(unit) => Ok((number.unwrap_or(Amount::ONE), unit)),
        None if number.is_some() && (word.is_empty() || culprit.0 == digits.as_bytes()) => {
            let not = if word.is_empty() { String::new() } else { format!(", not '{word}'") };
            Err(invalid!("'{digits}' needs a unit: ms, s, m, h, d or w{not}"))
        }
        None => Err(invalid!("{culprit} must be a number and a unit: ms, s, m, h, d or w")),
    }
}

/// A duration from `min_ms` to ten years: one span, or several from the longest down, as in `1h30m`.
pub fn read(input: &mut Scanner, min_ms: u64) -> Result<u64> {
    let culprit = input.culprit();
    let mut span = read_span(input)?;
    let mut total_ms = 0u64;
    loop {
        let (number, unit) = span;
        let name = unit.name();
        let days = in_days(number, unit);
        let varies = || invalid!("a {name} has no fixed length; count in days, as in {days}d");
        let ms = number.times(unit.ms().ok_or_else(varies)?).whole();
        let inexact = || invalid!("{culprit} must come to a whole number of milliseconds");
        total_ms = total_ms.saturating_add(ms.ok_or_else(inexact)?);
        let mut ahead = *input;
        let has_number = ahead.rest().starts_with(|next: char| next.is_ascii_digit());
        match read_span(&mut ahead) {
            Ok(next) if has_number && next.1 < unit => (span, *input) = (next, ahead),
            _ => return bounded(total_ms, min_ms, culprit),
        }
    }
}

/// How many days people mean by so many months, quarters or years.
pub fn in_days(number: Amount, unit: Unit) -> u64 {
    match unit {
        Unit::Year => number.times(365).rounded_up(),
        Unit::Quarter => number.times(90).rounded_up(),
        _ => number.times(30).rounded_up(),
    }
}

fn bounded(ms: u64, min_ms: u64, culprit: Quoted) -> Result<u64> {
    ensure!((min_ms..=MAX_MS).contains(&ms), "{culprit} must be from {min_ms} ms to 10 years");
    Ok(ms)
}

/// The value of the command option `name`, in which a bare number is milliseconds.
pub fn argument(name: &str, text: &[u8], min_ms: u64) -> Result<u64> {
    let bare = decimal::signed(text.trim_ascii()).map(|ms| ms.try_into().unwrap_or(u64::MAX));
    let ms = match bare.or_else(|| simplest(text)) {
        Some(ms) => bounded(ms, min_ms, Quoted(text)),
        None => spelled_out(text, min_ms),
    };
    ms.map_err(|error| error.about(name))
}

/// Digits and one of the usual units. Nearly every call has this form, and reading it here takes a
/// tenth off a held take.
fn simplest(text: &[u8]) -> Option<u64> {
    let (digits, unit) = match text {
        [digits @ .., b'm', b's'] => (digits, Unit::Millisecond),
        [digits @ .., b's'] => (digits, Unit::Second),
        [digits @ .., b'm'] => (digits, Unit::Minute),
        [digits @ .., b'h'] => (digits, Unit::Hour),
        _ => return None,
    };
    decimal::unsigned(digits)?.checked_mul(unit.ms()?)
}

fn spelled_out(text: &[u8], min_ms: u64) -> Result<u64> {
    const MOST_BYTES: usize = 64;
    let spelled = String::from_utf8_lossy(text.get(..MOST_BYTES).unwrap_or(text));
    let mut input = Scanner::new(&spelled);
    let ms = read(&mut input, min_ms)?;
    let is_all = input.is_done() && text.len() <= MOST_BYTES;
    ensure!(is_all, "{} must be one duration, such as 90s", Quoted(text));
    Ok(ms)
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
            ("1.5s", 1_500),
            ("1m 30s", 90_000),
            ("1h30m", 5_400_000),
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
            "1.5ms",
            "30s 1m",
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
