//! The units that periods are counted in.

use std::fmt;

const DAY_MS: u64 = 86_400_000;
/// The longest period or duration: ten years, with their leap days.
pub const MAX_MS: u64 = 3_653 * DAY_MS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

/// In the order of [`Unit`]. Each has its longest length, and its spellings: the shortest first,
/// its name last.
const UNITS: [(Unit, u64, &[&str]); 9] = [
    (Unit::Millisecond, 1, &["ms", "msec", "milli", "millisecond"]),
    (Unit::Second, 1_000, &["s", "sec", "second"]),
    (Unit::Minute, 60_000, &["m", "min", "minute"]),
    (Unit::Hour, 3_600_000, &["h", "hr", "hour"]),
    (Unit::Day, DAY_MS, &["d", "day"]),
    (Unit::Week, 7 * DAY_MS, &["w", "wk", "week"]),
    (Unit::Month, 31 * DAY_MS, &["mo", "mon", "month"]),
    (Unit::Quarter, 92 * DAY_MS, &["q", "qtr", "quarter"]),
    (Unit::Year, 366 * DAY_MS, &["y", "yr", "year"]),
];

impl Unit {
    /// Any spelling, in any case, singular or plural.
    pub fn spelled(word: &str) -> Option<Self> {
        let word = word.to_ascii_lowercase();
        let singular = word.strip_suffix('s').filter(|one| one.len() > 1 && *one != "ms");
        UNITS.iter().find(|row| row.2.contains(&singular.unwrap_or(&word))).map(|row| row.0)
    }

    /// Its length, if it has just one.
    pub fn ms(self) -> Option<u64> {
        (self < Self::Month).then(|| self.longest_ms())
    }

    pub fn longest_ms(self) -> u64 {
        UNITS.get(self as usize).map_or(0, |(_, ms, _)| *ms)
    }

    /// `ms` as a number of the largest unit that divides it.
    pub fn largest_in(ms: u64) -> (u64, Self) {
        let divides = |row: &&(Self, u64, _)| row.0 < Self::Month && ms.is_multiple_of(row.1);
        UNITS.iter().rfind(divides).map_or((ms, Self::Millisecond), |row| (ms / row.1, row.0))
    }

    fn spellings(self) -> &'static [&'static str] {
        UNITS.get(self as usize).map_or(&[], |(.., spellings)| spellings)
    }

    pub fn name(self) -> &'static str {
        self.spellings().last().unwrap_or(&"")
    }
}

/// Milliseconds in the largest unit that divides them.
pub struct Spelled(pub u64);

impl fmt::Display for Spelled {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (number, unit) = Unit::largest_in(self.0);
        write!(out, "{number}{}", unit.spellings().first().unwrap_or(&""))
    }
}
