//! `history=N`: what a key has used in each of its last windows.
//!
//! It belongs to the key and to no rule, so that it goes on through every change of limit. It counts
//! what was granted, and a settle or a refund corrects the window in which its take began.

use crate::Time;
use crate::format::history::{read_past, write_past};
use crate::limit::{Calendar, Windowed, add_used};
use std::collections::VecDeque;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    /// It says where the windows begin, and has no count.
    pub calendar: Calendar,
    /// How many windows it keeps, beside the latest.
    pub windows: u16,
    /// A take from before this was never counted.
    pub began: Time,
    /// The latest window that had a take. It may have ended since.
    pub latest: Span,
    pub starts_ms: u64,
    /// The windows before it, the newest first. They stay packed until one ends or is corrected.
    pub past: Vec<u8>,
}

/// One window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub length_ms: u64,
    pub used: u64,
}

impl History {
    pub fn new(calendar: Calendar, windows: u16, now: Time) -> Self {
        let (ends_ms, length_ms) = calendar.window_at(now);
        let latest = Span { length_ms, used: 0 };
        let starts_ms = ends_ms.saturating_sub(length_ms);
        Self { calendar, windows, began: now, latest, starts_ms, past: Vec::new() }
    }

    pub fn latest_ends_ms(&self) -> u64 {
        self.starts_ms + self.latest.length_ms
    }

    fn kept_for_ms(&self) -> u64 {
        u64::from(self.windows) * self.calendar.longest_window_ms()
    }

    /// When the latest window has dropped out of it, so that its key may go.
    pub fn forgotten_ms(&self) -> u64 {
        self.latest_ends_ms() + self.kept_for_ms()
    }

    /// About how many windows must be worked out to bring it up to `now`.
    pub fn windows_due(&self, now: Time) -> u64 {
        let idle_ms = now.ms().saturating_sub(self.latest_ends_ms()).min(self.kept_for_ms());
        idle_ms / self.calendar.longest_window_ms()
    }

    /// Goes on with other boundaries or another length. The present window keeps its start.
    pub fn follow(&mut self, calendar: Calendar, windows: u16, now: Time) {
        if (self.calendar, self.windows) != (calendar, windows) {
            self.advance(now);
            self.calendar = calendar;
            self.windows = windows;
            let (ends_ms, _) = calendar.window_at(now);
            self.latest.length_ms = ends_ms.saturating_sub(self.starts_ms);
        }
    }

    /// Changes the cost of a take that began `at` some time. For a new take, `from` is 0.
    pub fn correct(&mut self, at: Time, from: u64, to: u64) {
        if at < self.began {
            return;
        }
        let correct = |span: &mut Span| span.used = add_used(span.used, to).saturating_sub(from);
        self.advance(at);
        if at.ms() >= self.starts_ms {
            return correct(&mut self.latest);
        }
        let mut past = self.past_windows();
        if let Some((_, span)) = past.iter_mut().find(|(starts_ms, _)| *starts_ms <= at.ms()) {
            correct(span);
            self.past = write_past(past.into_iter().map(|(_, span)| span));
        }
    }

    /// Each window that has ended by `now`, with its start. The newest comes first.
    pub fn ended_by(&self, now: Time) -> Vec<(u64, Span)> {
        let mut present = self.clone();
        present.advance(now);
        present.past_windows()
    }

    fn past_windows(&self) -> Vec<(u64, Span)> {
        let mut starts_ms = self.starts_ms;
        let with_start = |span: Span| {
            starts_ms = starts_ms.saturating_sub(span.length_ms);
            (starts_ms, span)
        };
        read_past(&self.past).take(self.windows.into()).map(with_start).collect()
    }

    fn advance(&mut self, now: Time) {
        if now.ms() >= self.latest_ends_ms() {
            self.end_windows(now);
        }
    }

    #[cold]
    fn end_windows(&mut self, now: Time) {
        let mut past: VecDeque<Span> = read_past(&self.past).collect();
        let oldest_ms =
            now.ms().saturating_sub(self.kept_for_ms() + self.calendar.longest_window_ms());
        if self.latest_ends_ms() < oldest_ms {
            past.clear();
            let afresh = Self::new(self.calendar, self.windows, Time::from_ms(oldest_ms));
            *self = Self { began: self.began, ..afresh };
        }
        while self.latest_ends_ms() <= now.ms() {
            past.push_front(self.latest);
            self.starts_ms = self.latest_ends_ms();
            let (ends_ms, _) = self.calendar.window_at(Time::from_ms(self.starts_ms));
            self.latest = Span { length_ms: ends_ms - self.starts_ms, used: 0 };
        }
        self.past = write_past(past.into_iter().take(self.windows.into()));
    }
}
