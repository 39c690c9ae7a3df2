//! Connections that would outlive the module's commands.
//!
//! A server frees those commands on MODULE UNLOAD, but keeps each client's pointers to its last
//! command and to those it has queued in MULTI. EXEC and CLIENT LIST then follow them, and so does
//! Redis 8 when the client repeats its last command, which crashes it.

use super::api::{CallReply, Ctx, api, failure, reply_text, warn};
use super::definition::Command;
use crate::error::Result;
use std::ffi::c_longlong;

/// Closes every other connection that may hold such a pointer.
pub fn disconnect_users_of(ctx: Ctx, commands: &[Command]) -> Result<()> {
    // SAFETY: the context is live and the arguments match the format.
    let list =
        unsafe { api!(RedisModule_Call)(ctx, c"CLIENT".as_ptr(), c"c".as_ptr(), c"LIST".as_ptr()) };
    let list = CallReply::adopt(list).ok_or_else(|| failure("run CLIENT LIST"))?;
    // SAFETY: the reply is live.
    let list = unsafe { reply_text(list.0) }.unwrap_or_default();
    let is_ours =
        |name: &str| commands.iter().any(|command| command.name.to_bytes() == name.as_bytes());
    let ids: Vec<_> = list.lines().filter_map(|line| id_at_risk(line, is_ours)).collect();
    for id in &ids {
        // SAFETY: the context is live and the arguments match the format.
        CallReply::adopt(unsafe {
            api!(RedisModule_Call)(
                ctx,
                c"CLIENT".as_ptr(),
                c"ccl".as_ptr(),
                c"KILL".as_ptr(),
                c"ID".as_ptr(),
                *id,
            )
        });
    }
    if !ids.is_empty() {
        warn(&format!("closed {} connections that were using its commands", ids.len()));
    }
    Ok(())
}

/// Reads a line of CLIENT LIST. The client that is unloading the module is never at risk.
fn id_at_risk(line: &str, is_ours: impl Fn(&str) -> bool) -> Option<c_longlong> {
    let field = |name: &str| line.split(' ').find_map(|field| field.strip_prefix(name));
    let (last, queued) = (field("cmd=")?, field("multi=")?.parse::<i64>().ok()?);
    (is_ours(last) || (queued > 0 && last != "exec")).then(|| field("id=")?.parse().ok())?
}
