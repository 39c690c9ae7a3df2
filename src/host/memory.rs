//! Whether the server is out of memory.
//!
//! Weir's commands don't carry `deny-oom`, because existing keys must still be decided then.

use super::api::{self, CallReply, Ctx, api};
use redis_module::raw;

const REPLAYING: u32 = raw::REDISMODULE_CTX_FLAGS_REPLICATED
    | raw::REDISMODULE_CTX_FLAGS_LOADING
    | raw::REDISMODULE_CTX_FLAGS_ASYNC_LOADING;

/// How far past `maxmemory` an evicting server that can't be asked must be to count as full.
const EVICTION_SLACK: f32 = 1.01;

pub fn is_exhausted(ctx: Ctx) -> bool {
    // SAFETY: the context is live.
    let flags = unsafe { api!(RedisModule_GetContextFlags)(ctx) }.cast_unsigned();
    if flags & raw::REDISMODULE_CTX_FLAGS_OOM == 0 || flags & REPLAYING != 0 {
        return false;
    }
    // An evicting server hovers at its limit, so the flag is often raised by this very command's
    // few bytes. What matters is whether eviction failed before the command began.
    if api::has_categories_and_dry_runs() {
        // SAFETY: the arguments match the format. `D` runs nothing and `M` applies the memory
        // check. This is a `deny-oom` command that names no key.
        let reply = unsafe {
            api!(RedisModule_Call)(
                ctx,
                c"FUNCTION".as_ptr(),
                c"DMcc".as_ptr(),
                c"LOAD".as_ptr(),
                c"".as_ptr(),
            )
        };
        match CallReply::adopt(reply).as_ref().and_then(CallReply::refusal) {
            None => return false,
            Some(error) if error.starts_with(b"-OOM") => return true,
            // The command was renamed away.
            Some(_) => {}
        }
    }
    // SAFETY: it takes no arguments.
    flags & raw::REDISMODULE_CTX_FLAGS_EVICT == 0
        || unsafe { api!(RedisModule_GetUsedMemoryRatio)() } > EVICTION_SLACK
}
