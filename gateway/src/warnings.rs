//! A fault that every request meets, of which the log needs only some.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const TIME_BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Warnings {
    last: Mutex<Option<Instant>>,
}

impl Warnings {
    pub fn warn(&self, message: impl Display) {
        let mut last = self.last.lock().unwrap();
        if last.is_none_or(|time| time.elapsed() >= TIME_BETWEEN_WARNINGS) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}
