//! The module's INFO section.

use super::*;

pub fn start(ctx: Ctx) -> Result<()> {
    // SAFETY: the context is the load's.
    let status = unsafe { api!(RedisModule_RegisterInfoFunc)(ctx.raw(), Some(report)) };
    succeeded(status, "add an INFO section")
}

unsafe extern "C" fn report(info: *mut raw::RedisModuleInfoCtx, _for_crash_report: c_int) {
    let _ = guarded(|| {
        // SAFETY: `info` is live during the callback. An empty name gives the module's own.
        let status = unsafe { api!(RedisModule_InfoAddSection)(info, c"".as_ptr()) };
        succeeded(status, "show the section")?;
        let add = api!(RedisModule_InfoAddFieldCString);
        for (name, value) in (module()?.info)() {
            // SAFETY: `info` is live, and the server copies both strings.
            unsafe { add(info, c_string(name).as_ptr(), c_string(&value).as_ptr()) };
        }
        Ok(())
    });
}
