//! The one route of every command that the core decides.

use super::waiting;
use crate::error::{Error, Result};
use crate::host::{Call, DeclaredKeys};
use crate::node::{self, Node};
use crate::stats::Row;
use crate::store;
use weir_core::command::COMMANDS;
use weir_core::{Reply, Request};

pub fn run<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>) -> Result<()> {
    #[cfg(feature = "panic-test")]
    assert!(!call.given.rest.contains(&&b"panic"[..]), "a test asked for a panic");
    if let Some(ticket) = call.woken
        && !waiting::may_try(call)?
    {
        call.block(ticket);
        return Ok(());
    }
    let command =
        COMMANDS.get(call.row).ok_or_else(|| Error::Internal("no such command".into()))?;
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

    let reply = keys.open(|keys| store::decide(&call.scope, &request, keys))?;

    if request.block_ms().is_some() && waiting::waits_on(call, &request, &reply)? {
        return Ok(());
    }
    if has_waiters && request.may_free_units() {
        waiting::call_waiters(call, request.suspends())?;
    }
    if !request.is_read_only {
        node::with(|node| count(node, call, &request, &reply))?;
    }
    reply.write(&mut call.reply());
    Ok(())
}

#[inline(always)]
fn count(node: &mut Node, call: &Call, request: &Request, reply: &Reply) {
    reply.count_outcomes(|place, outcome| {
        let row = match (reply, request.as_take().and_then(|take| take.keys.get(place))) {
            (_, Some(key)) => node.stats.row_of(&key.asked),
            (Reply::Throttle(_), _) => Row::THROTTLE,
            _ => Row::COUNTER,
        };
        node.stats.count(row, outcome, request.keys.get(place).unwrap_or(&&[][..]), call.scope.now);
    });
}
