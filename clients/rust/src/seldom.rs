//! A warning that every call may have cause for, and that the log gets once in a while.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(10);

/// When it was last written, and how often it has been left out since.
pub struct Seldom(Mutex<(Option<Instant>, u64)>);

impl Seldom {
    pub const fn new() -> Self {
        Self(Mutex::new((None, 0)))
    }

    pub fn warn(&self, message: std::fmt::Arguments) {
        let (written, left_out) = &mut *self.0.lock().unwrap();
        match (*written, *left_out) {
            (Some(at), _) if at.elapsed() < INTERVAL => return *left_out += 1,
            (_, 0) => log::warn!("{message}"),
            (_, count) => log::warn!("{message} (and {count} more like it since the last)"),
        }
        *written = Some(Instant::now());
        *left_out = 0;
    }
}
