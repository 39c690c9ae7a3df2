//! The route of the commands that the core decides.

use super::waiting;
use crate::error::{Error, Result};
use crate::host::{Call, DeclaredKeys};
use crate::stats::{Row, Stats, rule_of};
use crate::{node, store};
use std::sync::Arc;
use weir_core::Reply;
use weir_core::command::{COMMANDS, Command, Outcome, TAKE};

pub fn run(call: &Call, keys: DeclaredKeys) -> Result<()> {
    let command = COMMANDS.get(call.row);
    run_as(command.ok_or_else(|| Error::Internal("no such command".into()))?, false, call, keys)
}

/// A copy of the route with only the code of CL.TAKE in it, which saves 3% of a call.
pub fn take(call: &Call, keys: DeclaredKeys) -> Result<()> {
    run_as(&TAKE, true, call, keys)
}

#[inline(always)]
fn run_as(command: &Command, has_one_key: bool, call: &Call, keys: DeclaredKeys) -> Result<()> {
    #[cfg(feature = "panic-test")]
    assert!(!call.given.rest.contains(&&b"panic"[..]), "a test asked for a panic");
    if let Some(ticket) = call.woken {
        // A caller who may not try now stays in line, and is called again.
        if !call.scope.may_write() || !call.scope.serves(call.given.keys) {
            call.block(ticket);
            return Ok(());
        }
        call.check_as_if_new()?;
    }
    // Through `node::with`, the request would be copied twice more.
    let mut guard = node::lock();
    let node = guard.get_or_insert_default();
    let mut request = command.parse(&call.given, &mut node.limits)?;
    let has_waiters = !node.line.is_empty();
    drop(guard);
    if let Some(take) = request.as_take_mut() {
        take.uptime_ms = &|| node::uptime().as_millis() as u64;
        if has_waiters {
            waiting::find_place_in_line(call, take);
        }
    }

    let reply = match has_one_key {
        true => store::decide(&call.scope, &request, &mut keys.open_one()?),
        false => keys.open(|keys| store::decide(&call.scope, &request, keys)),
    };
    let Ok(reply) = &reply else { return reply.map(drop) };

    let take = request.as_take();
    if take.is_some_and(|take| take.block_ms.is_some() && waiting::must_wait(call, take, reply)) {
        return Ok(());
    }
    if has_waiters && request.may_free_units() {
        waiting::call_waiters(call, request.suspends());
    }
    if !request.is_read_only {
        let row = |place: usize, stats: &mut Stats| match take.and_then(|it| it.keys.get(place)) {
            Some(key) => stats.row_of(&key.asked),
            None if matches!(reply, Reply::Throttle(_)) => Row::THROTTLE,
            None => Row::COUNTER,
        };
        reply.count_outcomes(|place, outcome| {
            let rule = || rule_of(reply, place, &take?.keys.get(place)?.asked);
            count(call, place, outcome, |stats| row(place, stats), rule);
        });
    }
    reply.write(&mut call.reply());
    Ok(())
}

/// Adds the outcome of the key at `place` to the statistics.
#[inline(never)]
pub fn count(
    call: &Call,
    place: usize,
    outcome: Outcome,
    row: impl FnOnce(&mut Stats) -> Row,
    rule: impl FnOnce() -> Option<Arc<str>>,
) {
    let Some(key) = call.given.keys.get(place) else { return };
    node::with(|node| {
        let row = row(&mut node.stats);
        node.stats.count(row, outcome, key, rule, call.scope.now);
    });
}
