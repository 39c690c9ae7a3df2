//! The wall clock.

use weir_core::Time;

/// The server's cached time stands still through a script or a transaction, so this asks the system.
/// `SystemTime` would add 1% to a refused call.
pub fn now() -> Time {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME, &mut time) };
    // Nanoseconds fit 64 bits until the year 2554.
    Time((time.tv_sec.max(0) as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64))
}
