//! `fixed`: the first take opens a window of one period.

use super::Spelled;
use crate::time::Time;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub count: u64,
    pub period_ms: u64,
}

impl Fixed {
    /// The Unix millisecond at which a window that opens `now` ends.
    pub fn window_ends_ms(&self, now: Time) -> u64 {
        now.ms().saturating_add(self.period_ms)
    }
}

impl fmt::Display for Fixed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.count, Spelled(self.period_ms))
    }
}
