//! What the module tells the server about itself.

use super::*;
use std::sync::atomic::AtomicI32;

const NO_SIGNAL: c_int = raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED as c_int;
const ASYNC_LOAD: c_int = raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD as c_int;
/// Valkey's own. Redis may give this bit another meaning.
const ATOMIC_SLOT_MIGRATION: c_int = 1 << 5;

static HANDLED: AtomicI32 = AtomicI32::new(0);
static IN_FORCE: AtomicI32 = AtomicI32::new(0);

/// A server switches off diskless loading and atomic slot migration unless every module says that
/// it copes with them. Weir has no data outside its keys, so it does.
pub fn start(ctx: Ctx) {
    HANDLED.store(ASYNC_LOAD | if is_valkey() { ATOMIC_SLOT_MIGRATION } else { 0 }, Relaxed);
    IN_FORCE.store(-1, Relaxed);
    signal_on_close(ctx, false);
}

/// Whether closing a key that was opened to write tells WATCH and client caches. Switching this
/// for each key costs far less than SignalModifiedKey, which looks the key up again.
pub fn signal_on_close(ctx: Ctx, signals: bool) {
    let options = HANDLED.load(Relaxed) | if signals { 0 } else { NO_SIGNAL };
    if IN_FORCE.load(Relaxed) != options {
        IN_FORCE.store(options, Relaxed);
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_SetModuleOptions)(ctx.raw(), options) };
    }
}
