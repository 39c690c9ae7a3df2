//! BLOCK: putting a caller in line, and what ends its wait.

use super::decisions;
use crate::background::set_alarm;
use crate::engine::Decision;
use crate::error::{Error, Result};
use crate::host::{Call, Reply, Scope};
use crate::node::{self, LastRefusal, Node};
use crate::store::KeyName;
use crate::time::{Time, Wait};
use crate::waiting::{Shortage, Ticket, Waiter};

pub fn key_names(call: &Call) -> impl Iterator<Item = KeyName> {
    let database = call.scope.database();
    call.keys.iter().map(move |name| KeyName { database, name: (*name).into() })
}

/// For a command that may have freed units: has the first waiter for each of its keys try again.
pub fn call_waiters(call: &Call) -> Result<()> {
    if node::with(|node| node.line.is_empty())? {
        return Ok(());
    }
    let (keys, now_ms) = (key_names(call), call.scope.now.ms());
    node::with(|node| keys.for_each(|key| node.line.call_first(&key, now_ms)))?;
    set_alarm(&call.scope)
}

/// For CL.SUSPEND, since no units are kept for a suspended waiter.
pub fn call_suspended_waiters(call: &Call) -> Result<()> {
    let (keys, now_ms) = (key_names(call), call.scope.now.ms());
    node::with(|node| keys.for_each(|key| node.line.call_those_of_several_keys(&key, now_ms)))?;
    set_alarm(&call.scope)
}

/// How much longer the caller will wait, or `None` if it can't wait at all.
pub fn time_left_ms(call: &Call, block_ms: Option<u64>) -> Result<Option<u64>> {
    let Some(ticket) = call.woken else { return Ok(block_ms.filter(|_| call.may_block())) };
    let deadline_ms = node::with(|node| node.line.get(ticket).map(|waiter| waiter.deadline_ms))?;
    Ok(deadline_ms.map(|deadline_ms| deadline_ms.saturating_sub(call.scope.now.ms())))
}

/// Whether a woken caller may try now. If not, it stays in line and is called again.
pub fn may_try(call: &Call) -> Result<bool> {
    if !call.scope.may_write() || !call.scope.serves(call.keys) {
        return Ok(false);
    }
    call.check_as_if_new().map(|()| true)
}

/// Puts a refused caller in line, or keeps it there.
pub fn wait(
    call: &Call,
    costs: &[u64],
    id: Option<&[u8]>,
    left_ms: u64,
    shortages: &[Option<Shortage>],
    refusal: LastRefusal,
) -> Result<()> {
    let (needs, now_ms) = (key_names(call).zip(costs.iter().copied()), call.scope.now.ms());
    let ticket = node::with(|node| {
        let ticket = match call.woken.and_then(|ticket| Some((ticket, node.line.data_mut(ticket)?)))
        {
            Some((ticket, last)) => {
                *last = refusal;
                ticket
            }
            None => node.line.join(needs.collect(), id, now_ms.saturating_add(left_ms), refusal),
        };
        node.line.note_refusal(ticket, shortages, now_ms);
        ticket
    })?;
    call.block(ticket);
    set_alarm(&call.scope)
}

pub fn is_called(ticket: Ticket) -> bool {
    node::with(|node| node.line.is_called(ticket)).unwrap_or(false)
}

fn take_out(node: &mut Node, ticket: Ticket, now: Time) -> Option<Waiter<LastRefusal>> {
    node.line.leave(ticket, now.ms()).or_else(|| node.timed_out.remove(&ticket))
}

pub fn leave(scope: &Scope, ticket: Ticket) -> Result<()> {
    node::with(|node| take_out(node, ticket, scope.now).map(drop))?;
    set_alarm(scope)
}

/// For a caller who could have no last try, as after CLIENT UNBLOCK or while writes are paused: gives
/// it the latest refusal, with the times as they now stand.
pub fn time_out(scope: &Scope, ticket: Ticket, reply: Reply) -> Result<()> {
    let last = node::with(|node| {
        let waiter = take_out(node, ticket, scope.now)?;
        let outcomes =
            decisions::outcomes(&waiter.data.decisions).filter(|_| waiter.data.error.is_none());
        for ((outcome, name), key) in outcomes.zip(&waiter.data.names).zip(waiter.keys()) {
            if let Some(outcome) = outcome {
                let row = node.stats.tallies.row(name.clone());
                node.stats.count(row, outcome, &key.name, scope.now);
            }
        }
        let aheads = waiter.keys().map(|key| node.line.ahead(key, ticket, scope.now.ms()));
        let hints_ms: Vec<_> = aheads.map(|ahead| ahead.map_or(0, |ahead| ahead.wait_ms)).collect();
        Some((waiter.data, hints_ms))
    })?;
    let (mut last, hints_ms) = last.ok_or_else(|| Error::Internal("a waiter was lost".into()))?;
    set_alarm(scope)?;
    if let Some(error) = last.error {
        return Err(Error::Server(error));
    }
    let passed_ms = scope.now.ms().saturating_sub(last.at_ms);
    for (decision, hint_ms) in last.decisions.iter_mut().zip(hints_ms) {
        let_pass(decision, passed_ms);
        // Those who are still ahead of it have a fresher wait.
        if decision.reason.refuses() {
            decision.wait = decision.wait.max(Wait::Ms(hint_ms));
            decision.reset = decision.reset.max(Wait::Ms(hint_ms));
        }
    }
    decisions::reply_to_call(reply, &last.decisions, last.is_batch);
    Ok(())
}

/// A wait that was not over stays at least 1 ms.
fn let_pass(decision: &mut Decision, passed_ms: u64) {
    let rules = decision.detail.iter_mut().flat_map(|detail| &mut detail.rules);
    let rule_waits = rules.flat_map(|rule| [&mut rule.next, &mut rule.reset]);
    for wait in rule_waits.chain([&mut decision.wait, &mut decision.reset]) {
        if let Wait::Ms(ms @ 1..) = wait {
            *ms = ms.saturating_sub(passed_ms).max(1);
        }
    }
}
