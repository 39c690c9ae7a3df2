//! Times and costs, as logs write them.

use super::Fields;
use crate::replay::{Call, Key};
use crate::text::excerpt;
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use std::net::IpAddr;
use weir_core::Time;
use weir_core::limit::MAX_COUNT;

/// The ways to write a time besides ISO 8601 and a number. Each may be followed by an offset.
/// `01/02/2027` is not among them, since it has two meanings.
const PATTERNS: [&str; 6] = [
    "%d/%b/%Y:%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d.%m.%Y %H:%M:%S%.f",
    "%d %b %Y %H:%M:%S%.f",
    "%a, %d %b %Y %H:%M:%S",
];
/// The start of the year 2200. A larger number is something else, such as 20270115080000.
const LATEST_NS: u64 = 7_258_118_400 * 1_000_000_000;

pub struct Values {
    zone: TimeZone,
    /// Many lines in a row have the same time, which is then read once.
    last_text: Vec<u8>,
    last_time: Option<Time>,
}

impl Values {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, last_text: Vec::new(), last_time: None }
    }

    pub fn call(&mut self, [time, key, cost]: &Fields) -> Result<Call, String> {
        let [time, key] = [time, key].map(|field| field.as_deref().unwrap_or_default());
        if self.last_text != time {
            time.clone_into(&mut self.last_text);
            self.last_time = read_time(time.trim_ascii(), &self.zone);
        }
        let at = self.last_time.ok_or_else(|| {
            format!("'{}' is no time like 2027-01-15T08:00:00Z or 1800000000", excerpt(time))
        })?;
        if key.is_empty() {
            return Err("its key is empty".into());
        }
        let cost = cost.as_ref().map_or(Ok(1), |cost| {
            read_cost(cost.trim_ascii()).ok_or_else(|| {
                format!(
                    "the cost '{}' is not a whole number from 0 to 10^15 with no thousands mark",
                    excerpt(cost)
                )
            })
        })?;
        Ok(Call { at, key: Key::from_slice(without_port(key).unwrap_or(key)), cost })
    }
}

/// The address in `192.0.2.1:54321`, `[::1]:54321` or, as HAProxy writes it, `2001:db8::1:54321`. A
/// port is new for each connection, and so tells no caller from another.
pub fn without_port(word: &[u8]) -> Option<&[u8]> {
    let text = str::from_utf8(word).ok()?;
    let (host, port) = text.rsplit_once(':')?;
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let has_port = port.parse::<u16>().is_ok() && text.parse::<IpAddr>().is_err();
    (has_port && host.parse::<IpAddr>().is_ok()).then_some(host.as_bytes())
}

/// The digits of a number before and after its decimal point or comma.
fn decimal(text: &[u8]) -> Option<(u64, &[u8])> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let fraction = match &text[digits..] {
        [] => &[][..],
        [b'.' | b',', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => fraction,
        _ => return None,
    };
    Some((str::from_utf8(&text[..digits]).ok()?.parse().ok()?, fraction))
}

/// `5.0` and `5e0` are 5, but `5.000` and `5,000` may be five thousand.
fn read_cost(text: &[u8]) -> Option<u64> {
    let cost = match decimal(text) {
        Some((cost, fraction)) => {
            (fraction.len() != 3 && fraction.iter().all(|digit| *digit == b'0')).then_some(cost)?
        }
        None => {
            let cost: f64 = str::from_utf8(text).ok()?.parse().ok()?;
            (cost >= 0.0 && cost.fract() == 0.0).then_some(cost as u64)?
        }
    };
    (cost <= MAX_COUNT).then_some(cost)
}

fn read_time(text: &[u8], zone: &TimeZone) -> Option<Time> {
    let ns = match decimal(text) {
        Some((whole, fraction)) => unix_ns(whole, fraction)?,
        None => written_time(text, zone)?.as_nanosecond().try_into().ok()?,
    };
    (ns < LATEST_NS).then_some(Time(ns))
}

/// The size of the number tells its unit: seconds, milliseconds, microseconds or nanoseconds.
fn unix_ns(whole: u64, fraction: &[u8]) -> Option<u64> {
    let places = match whole.checked_ilog10().unwrap_or(0) {
        ..11 => 9,
        11..14 => 6,
        14..17 => 3,
        _ => 0,
    };
    let mut digits = fraction.iter().chain(std::iter::repeat(&b'0')).take(places);
    digits.try_fold(whole, |ns, digit| ns.checked_mul(10)?.checked_add((digit - b'0').into()))
}

fn written_time(text: &[u8], zone: &TimeZone) -> Option<Timestamp> {
    static UTC: TimeZone = TimeZone::UTC;
    let named_utc = text.strip_suffix(b" UTC").or(text.strip_suffix(b" GMT"));
    let (text, zone) = named_utc.map_or((text, zone), |text| (text, &UTC));
    let (time, offset) = match Pieces::parse(text) {
        Ok(iso) => {
            (iso.date().to_datetime(iso.time().unwrap_or_default()), iso.to_numeric_offset())
        }
        Err(_) => PATTERNS.iter().find_map(|pattern| {
            let (parts, length) = strtime::BrokenDownTime::parse_prefix(pattern, text).ok()?;
            let offset = match text[length..].trim_ascii() {
                [] => None,
                rest => strtime::parse("%z", rest)
                    .or_else(|_| strtime::parse("%:z", rest))
                    .ok()?
                    .offset(),
            };
            Some((parts.to_datetime().ok()?, offset))
        })?,
    };
    match offset {
        Some(offset) => offset.to_timestamp(time).ok(),
        None => zone.to_timestamp(time).ok(),
    }
}

#[test]
fn each_way_to_write_a_time_gives_the_same_instant() {
    let paris = TimeZone::get("Europe/Paris").unwrap();
    let read = |text: &str| read_time(text.as_bytes(), &paris).map(Time::ms);
    let spellings = "1800000000.25|1800000000,250|1800000000250|1800000000250000|1800000000250000000|\
        2027-01-15T08:00:00.25Z|2027-01-15 03:00:00,250-05:00|2027-01-15t09:00:00.25|\
        2027-01-15T10:00:00.25+0200|2027-01-15 08:00:00.25 UTC|2027-01-15 10:00:00.25 +02:00|\
        2027-01-15 10:00:00.25 +0200 UTC|15/Jan/2027:00:00:00.25 -0800|2027/01/15 09:00:00.25|\
        15.01.2027 09:00:00.25|15 Jan 2027 09:00:00.25";
    for text in spellings.split('|') {
        assert_eq!(read(text), Some(1_800_000_000_250), "{text}");
    }
    assert_eq!(read("Fri, 15 Jan 2027 08:00:00 GMT"), Some(1_800_000_000_000));
    let others = "|-5|1.8E+09|20270115080000|01/02/2027 08:00:00|08:00:00|1969-12-31T00:00:00Z|\
        2027-01-15 08:00:00 PM|2027-01-15 08:00:00 CST|99999999999999999999|15.01.27 08:00:00";
    for text in others.split('|') {
        assert_eq!(read(text), None, "{text}");
    }
}

#[test]
fn a_cost_is_whole_and_has_one_meaning() {
    let whole = ["0", "12", "12.0", "12,00", "1.2E+03"].map(|text| read_cost(text.as_bytes()));
    assert_eq!(whole, [0, 12, 12, 12, 1_200].map(Some));
    for text in ["1,000", "1.000", "1.5", "-1", "", "NaN", "inf", "1000000000000001"] {
        assert_eq!(read_cost(text.as_bytes()), None, "{text}");
    }
}
