//! Clients that are blocked on their keys, each under a ticket that the module chose.
//!
//! The server offers a blocked client another try whenever one of its keys is signalled, and
//! redirects it when its slot moves. It does neither for a client that is blocked without keys.

use super::*;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

type Handles = BTreeMap<u64, AtomicPtr<raw::RedisModuleBlockedClient>>;

/// A handle is here from when its client is blocked until the server frees it.
static HANDLES: Mutex<Handles> = Mutex::new(BTreeMap::new());

fn handles() -> MutexGuard<'static, Handles> {
    HANDLES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn stop() {
    *handles() = Handles::new();
}

/// The ticket travels as the value of the client's private pointer, and must not be 0.
fn as_pointer(ticket: u64) -> *mut c_void {
    std::ptr::without_provenance_mut(ticket as usize)
}

fn ticket_of(ctx: Ctx) -> u64 {
    // SAFETY: the context is live.
    unsafe { api!(RedisModule_GetBlockedClientPrivateData)(ctx.raw()) }.addr() as u64
}

impl Call<'_> {
    /// False in MULTI and in a script. A replica that takes writes makes none in the background, so
    /// it could grant no waiter.
    pub fn may_block(&self) -> bool {
        const NEVER: u32 = raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING
            | raw::REDISMODULE_CTX_FLAGS_SLAVE
            | raw::REDISMODULE_CTX_FLAGS_MULTI
            | raw::REDISMODULE_CTX_FLAGS_LUA;
        self.scope.ctx.flags() & NEVER == 0
    }

    /// In place of a reply: blocks the client under `ticket`, or leaves a woken one blocked. The
    /// server's own timeout is left out, since it fires up to a tenth of a second late.
    pub fn block(&self, ticket: u64) {
        if self.woken.is_some() {
            return self.is_waiting.set(true);
        }
        let mut keys: Vec<RawStr> = self.names.iter().map(|key| key.raw()).collect();
        let (ctx, keys, count) = (self.scope.ctx.raw(), keys.as_mut_ptr(), keys.len() as c_int);
        let (block, data) = (api!(RedisModule_BlockClientOnKeys), as_pointer(ticket));
        // SAFETY: the context and the keys are live, and the server retains the keys.
        let handle = unsafe {
            block(ctx, Some(on_signal), Some(on_timeout), Some(on_gone), 0, keys, count, data)
        };
        handles().insert(ticket, AtomicPtr::new(handle));
    }
}

impl Scope<'_> {
    /// Unblocks the client of `ticket`, if it is still there. The module's `time_out` then runs for it.
    pub fn time_out(&self, ticket: u64) {
        let handle = handles().get(&ticket).map(|handle| handle.load(Relaxed));
        if let Some(handle) = handle {
            // SAFETY: the server has not freed the handle, and ignores one that it has unblocked.
            unsafe { api!(RedisModule_UnblockClient)(handle, as_pointer(ticket)) };
        }
    }
}

impl Key<'_> {
    /// Has the server offer a try to each client that is blocked on this key, if the key exists.
    pub fn signal(&self) {
        // SAFETY: the context and the name are live.
        unsafe { api!(RedisModule_SignalKeyAsReady)(self.ctx.raw(), self.name.raw()) };
    }
}

unsafe extern "C" fn on_signal(ctx: RawCtx, argv: *mut RawStr, argc: c_int) -> c_int {
    // SAFETY: this is the running callback's context.
    let ctx = unsafe { Ctx::new(ctx) };
    let ticket = ticket_of(ctx);
    if guarded(|| Ok((module()?.is_called)(ticket))) != Ok(true) {
        return ERR;
    }
    // SAFETY: these are the server's own arguments, passed on unchanged.
    if unsafe { dispatch::try_again(ctx, argv, argc, ticket) } {
        return OK;
    }
    // A try that is refused may still have written: it may have found expired holds, a changed limit
    // or an expired key. Redis 7.0 sends that on only for a client that it unblocks, and aborts when
    // it finds it left over. The end of any command sends it too.
    if is_redis_7_0() {
        quietly(|| native::run(ctx, "PING", &[""; 0]));
    }
    ERR
}

unsafe extern "C" fn on_timeout(ctx: RawCtx, _argv: *mut RawStr, _argc: c_int) -> c_int {
    // SAFETY: this is the running callback's context.
    let ctx = unsafe { Ctx::new(ctx) };
    let (scope, reply) = (Scope::in_background(ctx), Reply::new(ctx));
    dispatch::replying_with_errors(ctx, || (module()?.time_out)(&scope, ticket_of(ctx), reply));
    OK
}

/// It runs last, however the wait ended.
unsafe extern "C" fn on_gone(ctx: RawCtx, ticket: *mut c_void) {
    let ticket = ticket.addr() as u64;
    quietly(|| handles().remove(&ticket));
    // SAFETY: this is the running callback's context.
    unsafe { in_background(ctx, |module, scope| (module.waiter_gone)(scope, ticket)) };
}
