//! The wall clock.

use crate::time::{NS_PER_S, Time};

/// The server's cached time stands still through a script or a transaction, so this asks the system.
/// `SystemTime` would add 80 instructions to every call.
#[inline]
pub fn now() -> Time {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME, &mut time) };
    let part = |value| u64::try_from(value).unwrap_or(0);
    Time(part(time.tv_sec).saturating_mul(NS_PER_S).saturating_add(part(time.tv_nsec)))
}
