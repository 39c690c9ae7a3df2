//! `fixed`: the first take opens a window of one period.

use super::{Spelled, Windowed};
use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub count: u64,
    pub period_ms: u64,
}

impl Windowed for Fixed {
    const NAME: &str = "fixed";

    fn figures(&self) -> String {
        format!("{}/{}", self.count, Spelled(self.period_ms))
    }

    fn count(&mut self) -> &mut u64 {
        &mut self.count
    }

    fn longest_window_ms(&self) -> u64 {
        self.period_ms
    }

    fn window_at(&self, at: Time) -> (u64, u64) {
        (at.ms() + self.period_ms, self.period_ms)
    }
}
