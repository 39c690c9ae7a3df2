//! The module's INFO section.

use super::api::{Ctx, api, c_string, succeeded};
use super::definition::MODULE;
use super::guard::guarded;
use crate::error::Result;
use redis_module::raw;
use std::ffi::c_int;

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
        for (name, value) in MODULE.get().map(|module| (module.info)()).unwrap_or_default() {
            // SAFETY: `info` is live, and the server copies both strings.
            unsafe {
                api!(RedisModule_InfoAddFieldCString)(
                    info,
                    c_string(name).as_ptr(),
                    c_string(&value).as_ptr(),
                )
            };
        }
        Ok(())
    });
}
