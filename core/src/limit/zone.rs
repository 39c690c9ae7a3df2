//! A calendar's time zone.

use crate::{Quoted, Result, decimal, invalid};
use jiff::tz::{Offset, TimeZone};

/// The zone in its one spelling: empty for UTC, `+08:00`, or an IANA name. Its rules are looked
/// up only when a window opens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Zone {
    len: u8,
    /// Zeros follow the spelling. No zone's is longer.
    bytes: [u8; 32],
}

impl Zone {
    pub fn parse(text: &str) -> Result<Self> {
        let spelling = match offset_minutes(text) {
            Some(0) => Some("UTC".to_owned()),
            Some(minutes) => {
                let sign = if minutes < 0 { '-' } else { '+' };
                let size = minutes.unsigned_abs();
                Some(format!("{sign}{:02}:{:02}", size / 60, size % 60))
            }
            None => TimeZone::get(text).ok().and_then(|zone| zone.iana_name().map(str::to_owned)),
        };
        let stored = spelling.as_deref().map(|name| if name == "UTC" { "" } else { name });
        let zone = stored.and_then(|name| Self::from_stored(name.as_bytes()));
        let text = Quoted(text.as_bytes());
        zone.ok_or_else(|| {
            invalid!(
                "tz must be a zone such as Europe/Berlin or an offset such as +08:00, not {text}"
            )
        })
    }

    /// A stored name that this build's zone data lacks counts as UTC.
    pub fn rules(&self) -> TimeZone {
        let minutes = offset_minutes(self.name());
        match minutes.and_then(|minutes| Offset::from_seconds(minutes * 60).ok()) {
            Some(offset) => offset.to_time_zone(),
            None if self.len == 0 => TimeZone::UTC,
            None => TimeZone::get(self.name()).unwrap_or(TimeZone::UTC),
        }
    }

    pub fn name(&self) -> &str {
        str::from_utf8(self.as_bytes()).unwrap_or_default()
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len.into()).unwrap_or_default()
    }

    /// From [`Zone::as_bytes`], whether or not this build knows the name.
    pub fn from_stored(name: &[u8]) -> Option<Self> {
        let mut bytes = [0; 32];
        bytes.get_mut(..name.len())?.copy_from_slice(name);
        Some(Self { len: name.len() as u8, bytes })
    }
}

/// `+08:00`, `+0800`, `+8` and the like, up to 18 hours.
fn offset_minutes(text: &str) -> Option<i32> {
    let size = text.strip_prefix(['+', '-'])?;
    let (hours, minutes) = match size.split_once(':') {
        Some(parts) => parts,
        None if size.len() == 4 => size.split_at_checked(2)?,
        None => (size, "00"),
    };
    let number = |digits: &str| decimal::unsigned(digits.as_bytes()).filter(|n| *n < 60);
    let total = (number(hours)? * 60 + number(minutes).filter(|_| minutes.len() == 2)?) as i32;
    (total <= 18 * 60).then_some(if text.starts_with('-') { -total } else { total })
}
