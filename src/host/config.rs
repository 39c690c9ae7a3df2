//! The module's setting, on servers that have module settings (Redis 7.0 and later).

use super::Scope;
use super::api::{Ctx, ERR, Kept, OK, Owned, RawCtx, RawStr, Str, api, failure, succeeded};
use super::definition::{MODULE, Setting};
use super::guard::guarded;
use crate::error::Result;
use redis_module::raw;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The server borrows what the getter returns.
static SHOWN: Kept = Kept::empty();
static LOADING: AtomicBool = AtomicBool::new(false);

pub fn start(ctx: Ctx, setting: &Setting) -> Result<()> {
    // SAFETY: the context is the load's, and the server copies the strings.
    unsafe {
        let Some(register) = raw::RedisModule_RegisterStringConfig else {
            return Ok(());
        };
        let status = register(
            ctx.raw(),
            setting.name.as_ptr(),
            c"".as_ptr(),
            0,
            Some(get),
            Some(set),
            Some(changed),
            null_mut(),
        );
        succeeded(status, "register the setting")?;
        LOADING.store(true, Relaxed);
        let status = api!(RedisModule_LoadConfigs)(ctx.raw());
        LOADING.store(false, Relaxed);
        succeeded(status, "load the setting; the line above says why")
    }
}

pub fn stop() {
    SHOWN.set(None);
}

fn setting() -> Result<&'static Setting> {
    MODULE.get().map(|module| &module.setting).ok_or_else(|| failure("load the module"))
}

extern "C" fn get(_name: *const c_char, _data: *mut c_void) -> RawStr {
    let _ = guarded(|| {
        SHOWN.set(Some((setting()?.get)().as_bytes()));
        Ok(())
    });
    SHOWN.get()
}

unsafe extern "C" fn set(
    _name: *const c_char,
    value: RawStr,
    _data: *mut c_void,
    fault: *mut RawStr,
) -> c_int {
    let outcome = guarded(|| {
        let apply = if LOADING.load(Relaxed) { setting()?.init } else { setting()?.set };
        // SAFETY: the server keeps the value until this callback returns.
        apply(unsafe { Str::new(value) }.bytes())
    });
    let Err(error) = outcome else { return OK };
    let _ = guarded(|| {
        // SAFETY: `fault` is the server's place for a message, which it frees.
        unsafe { *fault = Owned::new(error.fault().as_bytes()).into_raw() };
        Ok(())
    });
    ERR
}

unsafe extern "C" fn changed(ctx: RawCtx, _data: *mut c_void, _fault: *mut RawStr) -> c_int {
    // SAFETY: this is the running callback's context.
    let _ = guarded(|| (setting()?.changed)(&Scope::in_background(unsafe { Ctx::new(ctx) })));
    OK
}
