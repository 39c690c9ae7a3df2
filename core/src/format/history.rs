//! A key's history of use.

use super::rules::{read_boundaries, write_boundaries};
use super::wire::{Reader, Sink};
use crate::Time;
use crate::key::{History, Span};
use crate::limit::{MAX_HISTORY, MAX_MS, MAX_USED};

/// Every take rewrites it, so the figure that moves has a fixed width.
pub fn write(history: &History, out: &mut Vec<u8>) {
    write_boundaries(&history.calendar, out);
    out.varint(history.windows.into()).fixed(history.began.ns());
    out.instant(history.starts_ms).round(history.latest.length_ms).fixed(history.latest.used);
    out.varint(history.past.len() as u64).raw(&history.past);
}

pub fn read(input: &mut Reader) -> Option<History> {
    Some(History {
        calendar: read_boundaries(input)?,
        windows: input
            .varint()?
            .try_into()
            .ok()
            .filter(|count| (1..=MAX_HISTORY).contains(count))?,
        began: Time(input.fixed()?),
        starts_ms: input.instant()?,
        latest: span(input.round()?, input.fixed()?)?,
        past: input.counted()?.to_vec(),
    })
}

fn span(length_ms: u64, used: u64) -> Option<Span> {
    (length_ms <= MAX_MS && used <= MAX_USED).then_some(Span { length_ms, used })
}

/// Each window is twice its use, plus 1 if its length follows. Otherwise it is as long as the last.
pub fn write_past(windows: impl Iterator<Item = Span>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut last_length_ms = 0;
    for Span { length_ms, used } in windows {
        let has_length = length_ms != last_length_ms;
        out.varint(used << 1 | u64::from(has_length));
        if has_length {
            out.round(length_ms);
        }
        last_length_ms = length_ms;
    }
    out
}

pub fn read_past(bytes: &[u8]) -> impl Iterator<Item = Span> {
    let mut input = Reader(bytes);
    let mut length_ms = 0;
    std::iter::from_fn(move || {
        let number = input.varint()?;
        if number & 1 == 1 {
            length_ms = input.round()?;
        }
        span(length_ms, number >> 1)
    })
}
