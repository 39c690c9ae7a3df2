//! The module's one timer. It is pending only while there is work, since a server refuses to
//! unload a module that has one. Whatever is merely periodic runs from the cron event.

use super::{Ctx, RawCtx, api, clock, in_background};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static ID: AtomicU64 = AtomicU64::new(0);
/// The Unix millisecond that the timer is set for, or 0.
static DUE_MS: AtomicU64 = AtomicU64::new(0);
static IS_RINGING: AtomicBool = AtomicBool::new(false);

pub fn set(ctx: Ctx, at_ms: Option<u64>) {
    let pending_ms = DUE_MS.swap(at_ms.unwrap_or(0), Relaxed);
    if pending_ms == at_ms.unwrap_or(0) {
        return;
    }
    if pending_ms != 0 {
        // SAFETY: the context is live, and an unknown id is only an error.
        unsafe { api!(RedisModule_StopTimer)(ctx.raw(), ID.load(Relaxed), null_mut()) };
    }
    if let Some(at_ms) = at_ms {
        // The server runs due timers in a loop, and would serve no client between two of them.
        let least_ms = u64::from(IS_RINGING.load(Relaxed));
        let in_ms = at_ms.saturating_sub(clock::now().ms()).clamp(least_ms, 60_000).cast_signed();
        // SAFETY: the context is live, and the timer is stopped before an unload.
        let id = unsafe { api!(RedisModule_CreateTimer)(ctx.raw(), in_ms, Some(ring), null_mut()) };
        ID.store(id, Relaxed);
    }
}

unsafe extern "C" fn ring(ctx: RawCtx, _data: *mut c_void) {
    DUE_MS.store(0, Relaxed);
    IS_RINGING.store(true, Relaxed);
    // SAFETY: this is the running callback's context.
    unsafe { in_background(ctx, |module, scope| (module.alarm)(scope)) };
    IS_RINGING.store(false, Relaxed);
}
