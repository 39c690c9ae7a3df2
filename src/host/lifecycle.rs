//! Loading and unloading.

use super::*;
use redis_module::raw::RedisModuleEvent as Event;
use std::time::Duration;

/// As MODULE LIST shows it: 1.2.3 is 10203.
fn version() -> c_int {
    let parts = env!("CARGO_PKG_VERSION").split('.').map(|part| part.parse().unwrap_or(0));
    parts.fold(0, |version: c_int, part| version.saturating_mul(100).saturating_add(part))
}

/// # Safety
/// The last three arguments must be those of `RedisModule_OnLoad`.
pub unsafe fn load(module: &'static Module, ctx: RawCtx, argv: *mut RawStr, argc: c_int) -> c_int {
    let (name, api_version) = (module.name.as_ptr(), raw::REDISMODULE_APIVER_1 as c_int);
    // Nothing may allocate before this. It also fails if the module is loaded already, whose state
    // must then be left alone.
    // SAFETY: by the contract above.
    if unsafe { raw::Export_RedisModule_Init(ctx, name, version(), api_version) } != OK {
        return ERR;
    }
    // SAFETY: by the contract above.
    let begin = |_: &[Str], words: &[&[u8]]| start(module, unsafe { Ctx::new(ctx) }, words);
    // SAFETY: as above.
    if succeeds("not loaded", || unsafe { with_arguments(argv, argc, begin) }) {
        return OK;
    }
    quietly(stop);
    ERR
}

/// Runs `work`, and logs why it failed if it did.
fn succeeds(prefix: &str, work: impl FnOnce() -> Result<()>) -> bool {
    let log = |error: Error| warn(&format!("{prefix}: {}", error.fault()));
    guarded(|| Ok(work().map_err(log))) == Ok(Ok(()))
}

fn start(module: &'static Module, ctx: Ctx, arguments: &[&[u8]]) -> Result<()> {
    // StreamAdd came with Redis 6.2, as did SET's PXAT.
    let has_streams = optional!(RedisModule_StreamAdd).is_some();
    weir_core::ensure!(has_streams, "Weir needs Redis 6.2 or later, or Valkey");
    MODULE.get_or_init(|| module);
    (module.start)(arguments)?;
    module_flags::start(ctx);
    replication::start(ctx);
    register::commands(ctx, module)?;
    info::start(ctx)?;
    config::start(ctx, &module.setting)?;
    (module.data_loaded)(&mut Scope::in_background(ctx));
    // These come last. After a load that fails, a server may still call what was subscribed.
    let subscribe = api!(RedisModule_SubscribeToServerEvent);
    for id in [raw::REDISMODULE_EVENT_LOADING, raw::REDISMODULE_EVENT_CRON_LOOP] {
        // SAFETY: the context is the load's.
        let status = unsafe { subscribe(ctx.raw(), Event { id, dataver: 1 }, Some(on_event)) };
        succeeded(status, "report its events")?;
    }
    bus::start(ctx);
    Ok(())
}

unsafe extern "C" fn on_event(ctx: RawCtx, event: Event, stage: u64, _data: *mut c_void) {
    let work = |module: &Module, scope: &mut Scope| match (event.id, stage) {
        (raw::REDISMODULE_EVENT_CRON_LOOP, _) => (module.tick)(scope),
        (_, raw::REDISMODULE_SUBEVENT_LOADING_ENDED) => (module.data_loaded)(scope),
        _ => {}
    };
    // SAFETY: this is the running callback's context.
    unsafe { in_background(ctx, work) };
}

/// # Safety
/// `ctx` must be that of `RedisModule_OnUnload`.
pub unsafe fn unload(ctx: RawCtx) -> c_int {
    // SAFETY: by the contract above.
    let ctx = unsafe { Ctx::new(ctx) };
    let idle = Duration::from_nanos(now().ns_since(dispatch::last_call()));
    if !succeeds("not unloaded", || unloading::prepare(ctx, module()?.commands, idle)) {
        return ERR;
    }
    quietly(|| bus::stop(ctx));
    // Redis 6.2 would unload the module with its timer pending, and crash when that fires.
    quietly(|| Scope::in_background(ctx).set_alarm(None));
    quietly(stop);
    OK
}

fn stop() -> Result<()> {
    replication::stop();
    config::stop();
    blocking::stop();
    module().map(|module| (module.stop)())
}
