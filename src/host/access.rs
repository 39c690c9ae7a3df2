//! Who is an administrator, where the server's own ACL check can't say.
//!
//! It can't for `CL.STATS RESET`, since a command that runs bare can have no subcommands, nor
//! before Redis 7.2, where module commands are in no category.

use super::api::{self, CallReply, Ctx, Owned, api};
use crate::error::{Error, Result};
use redis_module::raw;
use std::ffi::CStr;

const DENIED: Error = Error::NotAdministrator("it needs the @admin and @dangerous categories");

pub fn require_right_to(ctx: Ctx, command: &CStr) -> Result<()> {
    if api::has_categories_and_dry_runs() {
        // SAFETY: the arguments match the format. `D` runs nothing and `C` applies the caller's
        // ACL, inside a script too.
        let reply = unsafe {
            api!(RedisModule_Call)(ctx, command.as_ptr(), c"CDc".as_ptr(), c"SET".as_ptr())
        };
        let is_refused = CallReply::adopt(reply).is_some_and(|reply| reply.refusal().is_some());
        return if is_refused { Err(DENIED) } else { Ok(()) };
    }
    let rules = command_rules(ctx).ok_or(Error::NotAdministrator(
        "before Redis 7.2 it must come from a client, not a script, and needs the ACL command",
    ))?;
    if grants(&rules, &command.to_string_lossy()) { Ok(()) } else { Err(DENIED) }
}

/// The `commands` field of ACL GETUSER for the connected client's user.
fn command_rules(ctx: Ctx) -> Option<String> {
    // SAFETY: the context is live and the arguments match the format. Elements belong to the
    // reply, and one past the end is null. GetCurrentUserName would see through scripts, but
    // crashes on a client that has no user.
    unsafe {
        let client = api!(RedisModule_GetClientId)(ctx);
        let user = Owned::adopt(raw::RedisModule_GetClientUserNameById?(ctx, client))?;
        let reply = api!(RedisModule_Call)(
            ctx,
            c"ACL".as_ptr(),
            c"cs".as_ptr(),
            c"GETUSER".as_ptr(),
            user.0,
        );
        let reply = CallReply::adopt(reply)?;
        let elements =
            (0..usize::MAX).map(|index| api!(RedisModule_CallReplyArrayElement)(reply.0, index));
        let texts = elements
            .take_while(|element| !element.is_null())
            .map(|element| api::reply_text(element));
        texts.skip_while(|text| text.as_deref() != Some("commands")).nth(1)?
    }
}

/// Reads ACL rules as if `command` were in `@admin` and `@dangerous`.
fn grants(rules: &str, command: &str) -> bool {
    rules.split(' ').fold(false, |granted, rule| match rule.split_at_checked(1) {
        Some(("+", target)) if target == "@all" || target.split('|').next() == Some(command) => {
            true
        }
        Some(("-", target)) if ["@all", "@admin", "@dangerous", command].contains(&target) => false,
        _ => granted,
    })
}

#[cfg(test)]
mod tests {
    use super::grants;

    #[test]
    fn the_last_rule_that_covers_the_command_decides() {
        for rules in ["+@all", "+@all -flushall", "-@all +@read -@dangerous +cl.policy"] {
            assert!(grants(rules, "cl.policy"), "{rules}");
        }
        for rules in ["", "-@all +cl.top", "+@all -@dangerous", "+@all -@admin", "+@all -cl.policy"]
        {
            assert!(!grants(rules, "cl.policy"), "{rules}");
        }
    }
}
