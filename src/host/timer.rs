//! The module's one timer. It is pending only while there is work, since a server refuses to
//! unload a module that has one. Whatever is merely periodic runs from the cron event.

use super::*;

static ID: AtomicU64 = AtomicU64::new(0);
/// The Unix millisecond that the timer is set for, or 0.
static DUE_MS: AtomicU64 = AtomicU64::new(0);
static IS_RINGING: AtomicBool = AtomicBool::new(false);

impl Scope<'_> {
    /// Has the module's `alarm` run at this Unix millisecond, in place of any earlier request.
    pub fn set_alarm(&self, at_ms: Option<u64>) {
        let (ctx, pending_ms) = (self.ctx.raw(), DUE_MS.swap(at_ms.unwrap_or(0), Relaxed));
        if pending_ms != 0 && Some(pending_ms) != at_ms {
            // SAFETY: the context is live, and an unknown id is only an error.
            unsafe { api!(RedisModule_StopTimer)(ctx, ID.load(Relaxed), null_mut()) };
        }
        let Some(at_ms) = at_ms.filter(|at_ms| *at_ms != pending_ms) else { return };
        // The server runs due timers in a loop, and would serve no client between two of them.
        let least_ms = u64::from(IS_RINGING.load(Relaxed));
        let in_ms = at_ms.saturating_sub(now().ms()).clamp(least_ms, 60_000).cast_signed();
        // SAFETY: the context is live, and the timer is stopped before an unload.
        let id = unsafe { api!(RedisModule_CreateTimer)(ctx, in_ms, Some(ring), null_mut()) };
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
