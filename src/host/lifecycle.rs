//! Loading and unloading.

use super::api::{self, Ctx, ERR, OK, RawCtx, RawStr, api, succeeded, warn};
use super::definition::{MODULE, Module};
use super::guard::guarded;
use super::{
    Scope, blocking, bus, clock, config, dispatch, info, module_flags, register, replication,
    timer, unloading,
};
use crate::error::{Result, invalid};
use redis_module::raw;
use std::ffi::{c_int, c_void};
use std::time::Duration;

/// As MODULE LIST shows it: 1.2.3 is 10203.
fn version() -> c_int {
    let parts = env!("CARGO_PKG_VERSION").split('.').map(|part| part.parse().unwrap_or(0));
    parts.fold(0, |version: c_int, part| version.saturating_mul(100).saturating_add(part))
}

/// # Safety
/// The last three arguments must be those of `RedisModule_OnLoad`.
pub unsafe fn load(module: &'static Module, ctx: RawCtx, argv: *mut RawStr, argc: c_int) -> c_int {
    // Nothing may allocate before this. It also fails if the module is loaded already, whose state
    // must then be left alone.
    // SAFETY: by the contract above.
    if unsafe {
        raw::Export_RedisModule_Init(
            ctx,
            module.name.as_ptr(),
            version(),
            raw::REDISMODULE_APIVER_1 as c_int,
        )
    } != OK
    {
        return ERR;
    }
    let outcome = guarded(|| {
        // SAFETY: by the contract above.
        let started = unsafe {
            api::with_arguments(argv, argc, |_, words| start(module, Ctx::new(ctx), words))
        };
        Ok(started.map_err(|error| warn(&format!("not loaded: {}", error.fault()))).is_ok())
    });
    if outcome == Ok(true) {
        return OK;
    }
    stop();
    ERR
}

fn start(module: &'static Module, ctx: Ctx, arguments: &[&[u8]]) -> Result<()> {
    // SAFETY: the pointer was written just above. It came with Redis 6.2, as did SET's PXAT.
    if unsafe { raw::RedisModule_StreamAdd }.is_none() {
        return Err(invalid!("Weir needs Redis 6.2 or later, or Valkey"));
    }
    MODULE.get_or_init(|| module);
    (module.start)(arguments)?;
    for id in [raw::REDISMODULE_EVENT_LOADING, raw::REDISMODULE_EVENT_CRON_LOOP] {
        let event = raw::RedisModuleEvent { id, dataver: 1 };
        // SAFETY: the context is the load's.
        let status =
            unsafe { api!(RedisModule_SubscribeToServerEvent)(ctx.raw(), event, Some(on_event)) };
        succeeded(status, "report its events")?;
    }
    module_flags::start(ctx);
    replication::start(ctx);
    register::commands(ctx, module)?;
    info::start(ctx)?;
    config::start(ctx, &module.setting)?;
    (module.data_loaded)(&mut Scope::in_background(ctx))?;
    // Last, because a load that fails must leave no receiver behind.
    bus::start(ctx);
    Ok(())
}

unsafe extern "C" fn on_event(
    ctx: RawCtx,
    event: raw::RedisModuleEvent,
    stage: u64,
    _data: *mut c_void,
) {
    let _ = guarded(|| {
        // SAFETY: this is the running callback's context.
        let mut scope = Scope::in_background(unsafe { Ctx::new(ctx) });
        match (MODULE.get(), event.id, stage) {
            (Some(module), raw::REDISMODULE_EVENT_CRON_LOOP, _) => (module.tick)(&mut scope),
            (Some(module), _, raw::REDISMODULE_SUBEVENT_LOADING_ENDED) => {
                (module.data_loaded)(&mut scope)
            }
            _ => Ok(()),
        }
    });
}

/// # Safety
/// `ctx` must be that of `RedisModule_OnUnload`.
pub unsafe fn unload(ctx: RawCtx) -> c_int {
    // SAFETY: by the contract above.
    let ctx = unsafe { Ctx::new(ctx) };
    let is_safe = guarded(|| {
        let commands = MODULE.get().map_or(&[][..], |module| module.commands);
        let idle = Duration::from_nanos(clock::now().ns_since(dispatch::last_call()));
        let prepared = unloading::prepare(ctx, commands, idle);
        Ok(prepared.map_err(|error| warn(&format!("not unloaded: {}", error.fault()))).is_ok())
    });
    if is_safe != Ok(true) {
        return ERR;
    }
    let _ = guarded(|| {
        bus::stop(ctx);
        // Redis 6.2 would unload the module with its timer pending, and crash when that fires.
        timer::set(ctx, None);
        Ok(())
    });
    stop();
    OK
}

fn stop() {
    let _ = guarded(|| {
        replication::stop();
        config::stop();
        blocking::stop();
        if let Some(module) = MODULE.get() {
            (module.stop)();
        }
        Ok(())
    });
}
