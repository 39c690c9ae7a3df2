//! The route of the commands that the core decides.

use super::waiting;
use crate::error::{Error, Result};
use crate::host::{Call, DeclaredKeys};
use crate::stats::{Row, Stats};
use crate::{node, store};
use weir_core::Reply;
use weir_core::command::{COMMANDS, Command, Outcome, TAKE};

pub fn run<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>) -> Result<()> {
    let command = COMMANDS.get(call.row);
    run_as::<false>(command.ok_or_else(|| Error::Internal("no such command".into()))?, call, keys)
}

/// A copy of the route with only the code of CL.TAKE in it, which saves 3% of a call.
pub fn take<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>) -> Result<()> {
    run_as::<true>(&TAKE, call, keys)
}

#[inline(always)]
fn run_as<'a, const HAS_ONE_KEY: bool>(
    command: &Command,
    call: &Call<'a>,
    keys: DeclaredKeys<'a>,
) -> Result<()> {
    #[cfg(feature = "panic-test")]
    assert!(!call.given.rest.contains(&&b"panic"[..]), "a test asked for a panic");
    if let Some(ticket) = call.woken
        && !waiting::may_try(call)?
    {
        call.block(ticket);
        return Ok(());
    }
    let mut guard = node::lock();
    let node = guard.as_mut().ok_or_else(node::not_loaded)?;
    let (mut request, has_waiters) =
        (command.parse(&call.given, &mut node.limits)?, !node.line.is_empty());
    drop(guard);
    if let Some(take) = request.as_take_mut() {
        take.uptime_ms = &node::uptime_ms;
        if has_waiters {
            waiting::find_those_ahead(call, take)?;
        }
    }

    let reply = match HAS_ONE_KEY {
        true => store::decide(&call.scope, &request, &mut keys.open_one()?),
        false => keys.open(|keys| store::decide(&call.scope, &request, keys)),
    };
    let reply = match &reply {
        Ok(reply) => reply,
        Err(_) => return reply.map(drop),
    };

    if request.block_ms().is_some() && waiting::waits_on(call, &request, reply)? {
        return Ok(());
    }
    if has_waiters && request.may_free_units() {
        waiting::call_waiters(call, request.suspends())?;
    }
    if !request.is_read_only {
        reply.count_outcomes(|place, outcome| {
            count(call, place, outcome, |stats| {
                match (reply, request.as_take().and_then(|take| take.keys.get(place))) {
                    (_, Some(key)) => stats.row_of(&key.asked),
                    (Reply::Throttle(_), _) => Row::THROTTLE,
                    _ => Row::COUNTER,
                }
            });
        });
    }
    reply.write(&mut call.reply());
    Ok(())
}

/// Adds the outcome of the key at `place` to the statistics.
#[inline(never)]
pub fn count(call: &Call, place: usize, outcome: Outcome, row: impl FnOnce(&mut Stats) -> Row) {
    if let (Some(node), Some(key)) = (&mut *node::lock(), call.given.keys.get(place)) {
        let row = row(&mut node.stats);
        node.stats.count(row, outcome, key, call.scope.now);
    }
}
