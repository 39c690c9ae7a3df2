//! BLOCK: putting a caller in line, and what ends its wait.

use crate::background::set_alarm;
use crate::error::{Error, Result};
use crate::host::{Call, Reply, Scope};
use crate::node::{self, LastRefusal, Node};
use crate::store::KeyName;
use crate::waiting::{NEWCOMER, Ticket, Waiter, shortages_worth_waiting_for};
use weir_core::command::take::{Decision, KeyRequest, Take};
use weir_core::{Request, Time, Wait};

fn key_names(call: &Call) -> impl Iterator<Item = KeyName> {
    let database = call.scope.database();
    call.given.keys.iter().map(move |name| KeyName { database, name: (*name).into() })
}

/// Tells a take who came before it on each of its keys.
pub fn find_those_ahead(call: &Call, take: &mut Take) -> Result<()> {
    let (names, ticket) = (key_names(call), call.woken.unwrap_or(NEWCOMER));
    node::with(|node| {
        for (key, name) in take.keys.iter_mut().zip(names) {
            key.ahead = node.line.ahead(&name, ticket, call.scope.now.ms());
        }
    })
}

/// For a command that may have freed units: has the first waiter for each of its keys try again.
pub fn call_waiters(call: &Call, has_suspended: bool) -> Result<()> {
    let now_ms = call.scope.now.ms();
    for key in key_names(call) {
        node::with(|node| node.line.call_first(&key, now_ms))?;
        if has_suspended {
            node::with(|node| node.line.call_those_of_several_keys(&key, now_ms))?;
        }
    }
    set_alarm(&call.scope)
}

/// Whether a woken caller may try now. If not, it stays in line and is called again.
pub fn may_try(call: &Call) -> Result<bool> {
    if !call.scope.may_write() || !call.scope.serves(call.given.keys) {
        call.stay_blocked();
        return Ok(false);
    }
    call.check_as_if_new().map(|()| true)
}

/// After a try of a take with BLOCK: puts the caller in line, keeps it there, or takes it out.
/// Says whether it waits on, and so gets no reply yet.
pub fn waits_on(call: &Call, request: &Request, reply: &weir_core::Reply) -> Result<bool> {
    let now_ms = call.scope.now.ms();
    let deadline_ms = match call.woken {
        Some(ticket) => node::with(|node| node.line.get(ticket).map(|waiter| waiter.deadline_ms))?,
        None => request.block_ms().filter(|_| call.may_block()).map(|ms| now_ms.saturating_add(ms)),
    };
    let deadline_ms = deadline_ms.unwrap_or(0);
    let shortages =
        shortages_worth_waiting_for(reply.decisions(), deadline_ms.saturating_sub(now_ms));
    let Some((take, shortages)) = request.as_take().zip(shortages) else {
        return call.woken.map_or(Ok(()), |ticket| leave(&call.scope, ticket)).map(|()| false);
    };
    let names = take.keys.iter().map(|key| key.asked.name.clone()).collect();
    let refusal = LastRefusal { at_ms: now_ms, reply: reply.clone(), names, error: None };
    // A limit that enforces nothing can't become short.
    let is_enforced = |key: &KeyRequest| key.asked.limit.as_ref().is_none_or(|it| it.is_enforced());
    let costs = take.keys.iter().map(|key| if is_enforced(key) { key.cost } else { 0 });
    if let Some(ticket) = call.woken {
        node::with(|node| node.line.data_mut(ticket).map(|last| *last = refusal))?;
        node::with(|node| node.line.note_refusal(ticket, &shortages, now_ms))?;
        call.stay_blocked();
    } else {
        let (needs, id) = (key_names(call).zip(costs).collect(), take.options.id.map(|it| it.id));
        let ticket = node::with(|node| node.line.join(needs, id, deadline_ms, refusal))?;
        node::with(|node| node.line.note_refusal(ticket, &shortages, now_ms))?;
        call.block(ticket);
    }
    set_alarm(&call.scope).map(|()| true)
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
pub fn time_out(scope: &Scope, ticket: Ticket, mut out: Reply) -> Result<()> {
    let waiter = node::with(|node| take_out(node, ticket, scope.now))?;
    let waiter = waiter.ok_or_else(|| Error::Internal("a waiter was lost".into()))?;
    set_alarm(scope)?;
    let keys: Vec<_> = waiter.keys().cloned().collect();
    let LastRefusal { at_ms, mut reply, names, error } = waiter.data;
    error.map_or(Ok(()), |error| Err(Error::Server(error)))?;
    node::with(|node| {
        reply.count_outcomes(|place, outcome| {
            if let (Some(name), Some(key)) = (names.get(place), keys.get(place)) {
                let row = node.stats.tallies.row(name.clone());
                node.stats.count(row, outcome, &key.name, scope.now);
            }
        });
        for (decision, key) in reply.decisions_mut().iter_mut().zip(&keys) {
            let_pass(decision, scope.now.ms().saturating_sub(at_ms));
            // Those who are still ahead of it have a fresher wait.
            let ahead =
                node.line.ahead(key, ticket, scope.now.ms()).filter(|_| decision.reason.refuses());
            let least = Wait::Ms(ahead.map_or(0, |ahead| ahead.wait_ms));
            (decision.wait, decision.reset) = (decision.wait.max(least), decision.reset.max(least));
        }
    })?;
    reply.write(&mut out);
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
