//! The module's setting, on servers that have module settings (Redis 7.0 and later).

use super::*;

type Name = *const c_char;
type Data = *mut c_void;

/// The server borrows what the getter returns.
static SHOWN: Kept = Kept::empty();
static LOADING: AtomicBool = AtomicBool::new(false);

pub fn start(ctx: Ctx, setting: &Setting) -> Result<()> {
    let Some(register) = optional!(RedisModule_RegisterStringConfig) else { return Ok(()) };
    let (ctx, name, blank) = (ctx.raw(), setting.name.as_ptr(), c"".as_ptr());
    // SAFETY: the context is the load's, and the server copies the strings.
    let status =
        unsafe { register(ctx, name, blank, 0, Some(get), Some(set), Some(changed), null_mut()) };
    succeeded(status, "register the setting")?;
    LOADING.store(true, Relaxed);
    // SAFETY: as above.
    let status = unsafe { api!(RedisModule_LoadConfigs)(ctx) };
    LOADING.store(false, Relaxed);
    succeeded(status, "load the setting; the line above says why")
}

pub fn stop() {
    SHOWN.set(None);
}

extern "C" fn get(_name: Name, _: Data) -> RawStr {
    quietly(|| module().map(|module| SHOWN.set(Some((module.setting.get)().as_bytes()))));
    SHOWN.get()
}

unsafe extern "C" fn set(_name: Name, value: RawStr, _: Data, fault: *mut RawStr) -> c_int {
    let outcome = guarded(|| {
        let Setting { init, set, .. } = module()?.setting;
        // SAFETY: the server keeps the value until this callback returns.
        (if LOADING.load(Relaxed) { init } else { set })(unsafe { Str::new(value) }.bytes())
    });
    let Err(error) = outcome else { return OK };
    // SAFETY: `fault` is the server's place for a message, which it frees.
    quietly(|| unsafe { *fault = Owned::new(error.fault().as_bytes()).into_raw() });
    ERR
}

unsafe extern "C" fn changed(ctx: RawCtx, _: Data, _fault: *mut RawStr) -> c_int {
    // SAFETY: this is the running callback's context.
    unsafe { in_background(ctx, |module, scope| (module.setting.changed)(scope)) };
    OK
}
