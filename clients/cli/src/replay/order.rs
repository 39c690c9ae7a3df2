//! Puts the calls of a log in the order of their times. A server writes a line when a request ends,
//! so the lines of slow requests come late.

use super::Call;
use crate::text;
use weir_core::Time;

/// A line finds its place if it is at most this many lines late.
const HELD_BACK: usize = 50_000;

#[derive(Default)]
pub struct Sorter {
    calls: Vec<Call>,
    has_input_ended: bool,
    /// The time of the last call that was handed out.
    reached: Time,
    /// The calls that came after a later one had been handed out.
    late_calls: u64,
    most_late_ns: u64,
}

impl Sorter {
    /// The next calls in order, or `None` at the end. Those of one instant keep the log's order.
    pub fn next_batch(
        &mut self,
        mut read: impl FnMut() -> anyhow::Result<Option<Call>>,
    ) -> anyhow::Result<Option<std::vec::Drain<'_, Call>>> {
        while !self.has_input_ended && self.calls.len() < 2 * HELD_BACK {
            match read()? {
                Some(call) => self.add(call),
                None => self.has_input_ended = true,
            }
        }
        self.calls.sort_by_key(|call| call.at);
        let count = if self.has_input_ended { self.calls.len() } else { HELD_BACK };
        let Some(last) = self.calls[..count].last() else { return Ok(None) };
        self.reached = last.at;
        Ok(Some(self.calls.drain(..count)))
    }

    fn add(&mut self, mut call: Call) {
        if call.at < self.reached {
            self.late_calls += 1;
            self.most_late_ns = self.most_late_ns.max(self.reached.ns_since(call.at));
            call.at = self.reached;
        }
        self.calls.push(call);
    }

    /// Late calls land on one instant, like a burst. With many of them the figures would mean
    /// nothing, so that is an error.
    pub fn warning(&self, calls: u64) -> anyhow::Result<Option<String>> {
        let fault = format!(
            "the log is out of order: {} came more than {} lines late, by {} or more at worst",
            text::counted(self.late_calls, "call"),
            text::count(HELD_BACK as u64),
            text::duration(self.most_late_ns.div_ceil(1_000_000)),
        );
        anyhow::ensure!(self.late_calls <= calls / 100, "{fault}; sort it by time, oldest first");
        Ok((self.late_calls > 0).then(|| format!("{fault}. Those were replayed late.")))
    }
}
