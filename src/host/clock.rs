//! The wall clock.

use crate::time::Time;
use std::time::SystemTime;

/// The server's cached time stands still through a script or a transaction, so this asks the system.
#[inline]
pub fn now() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64))
}
