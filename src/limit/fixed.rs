//! `fixed`: the first take opens a window of one period.

use super::duration::{MAX_MS, Spelled};
use super::window::Schedule;
use crate::time::Time;
use crate::wire::{Reader, Writer};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub period_ms: u64,
}

impl Schedule for Fixed {
    fn window_ends_ms(&self, now: Time) -> u64 {
        now.ms().saturating_add(self.period_ms)
    }

    fn encode(&self, out: &mut Writer) {
        out.varint(self.period_ms);
    }

    fn decode(input: &mut Reader) -> Option<Self> {
        Some(Self { period_ms: input.varint_in(1..=MAX_MS)? })
    }
}

impl fmt::Display for Fixed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Spelled(self.period_ms).fmt(out)
    }
}
