//! Whether the server is out of memory.
//!
//! Weir's commands don't carry `deny-oom`, because existing keys must still be decided then.

use super::*;

/// Replayed commands were decided once already. A script is let through because a server lets it
/// finish once it has written, or if it has `allow-oom`, and tells a module of neither.
const NEVER_REFUSED: u32 = raw::REDISMODULE_CTX_FLAGS_REPLICATED
    | raw::REDISMODULE_CTX_FLAGS_LOADING
    | raw::REDISMODULE_CTX_FLAGS_ASYNC_LOADING
    | raw::REDISMODULE_CTX_FLAGS_LUA;

/// How far past `maxmemory` an evicting server that can't be asked must be to count as full.
const EVICTION_SLACK: f32 = 1.01;

impl Scope<'_> {
    /// To be called before the first write. A command `grows` if it creates a key or adds an id.
    #[inline(always)]
    pub fn clear_to_grow(&self, grows: bool) -> Result<()> {
        if grows && is_exhausted(self.ctx, self.is_command) {
            Err(Error::OutOfMemory)
        } else {
            Ok(())
        }
    }
}

/// `in_command` is false in a timer or a callback, where the server's own verdict is stale.
fn is_exhausted(ctx: Ctx, in_command: bool) -> bool {
    let flags = ctx.flags();
    if flags & raw::REDISMODULE_CTX_FLAGS_OOM == 0 || flags & NEVER_REFUSED != 0 {
        return false;
    }
    // An evicting server hovers at its limit, so the flag is often raised by this very command's
    // few bytes. What matters is whether eviction failed before the command began.
    if in_command && has_categories_and_dry_runs() {
        // This is a `deny-oom` command that names no key.
        match native::objection(ctx, Check::Memory, "FUNCTION", &["LOAD", ""]) {
            None => return false,
            Some(error) if error.starts_with("OOM") => return true,
            // The command was renamed away.
            Some(_) => {}
        }
    }
    // SAFETY: it takes no arguments.
    flags & raw::REDISMODULE_CTX_FLAGS_EVICT == 0
        || unsafe { api!(RedisModule_GetUsedMemoryRatio)() } > EVICTION_SLACK
}
