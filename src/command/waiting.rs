//! BLOCK: putting a caller in line, and what ends its wait.

use crate::background::set_alarm;
use crate::error::{Error, Result};
use crate::host::{Call, Reply, Scope};
use crate::node::{self, LastRefusal};
use crate::stats::rule_of;
use crate::store::KeyName;
use crate::waiting::{NEWCOMER, Terms, Ticket, worth_waiting_for};
use weir_core::command::take::{Decision, KeyRequest, Take};
use weir_core::{Time, Wait};

fn key_names(call: &Call) -> impl Iterator<Item = KeyName> {
    let database = call.scope.database();
    call.given.keys.iter().map(move |name| KeyName { database, name: (*name).into() })
}

fn terms_of(take: &Take) -> Terms {
    Terms { standing: take.standing, leave: take.options.leave }
}

/// Tells a take since when it has waited, and who came before it on each of its keys.
pub fn find_place_in_line(call: &Call, take: &mut Take) {
    let ticket = call.woken.unwrap_or(NEWCOMER);
    if let Some(deadline_ms) = node::with(|node| node.line.deadline_ms(ticket)) {
        // It came within this millisecond, and so had come by the next.
        let came_ms = deadline_ms.saturating_sub(take.block_ms.unwrap_or(0));
        take.waiting_since = Some(Time::from_ms(came_ms.saturating_add(1)));
    }
    let terms = terms_of(take);
    for (key, name) in take.keys.iter_mut().zip(key_names(call)) {
        key.ahead = node::with(|node| node.line.ahead(&name, ticket, terms, call.scope.now.ms()));
    }
}

/// For a command that may have freed units: has the first waiter for each of its keys try again.
pub fn call_waiters(call: &Call, has_suspended: bool) {
    let now_ms = call.scope.now.ms();
    for key in key_names(call) {
        node::with(|node| node.line.call_first(&key, now_ms));
        if has_suspended {
            node::with(|node| node.line.call_those_of_several_keys(&key, now_ms));
        }
    }
    set_alarm(&call.scope);
}

/// After a try of a take with BLOCK: puts the caller in line, keeps it there, or takes it out.
/// Says whether it has to wait, and so gets no reply yet.
pub fn must_wait(call: &Call, take: &Take, reply: &weir_core::Reply) -> bool {
    let now_ms = call.scope.now.ms();
    let deadline_ms = match call.woken {
        Some(ticket) => node::with(|node| node.line.deadline_ms(ticket)),
        None => take.block_ms.filter(|_| call.may_block()).map(|ms| now_ms.saturating_add(ms)),
    };
    let left_ms = deadline_ms.unwrap_or(0).saturating_sub(now_ms);
    let Some(shortages) = worth_waiting_for(reply.decisions(), left_ms) else {
        let was_served = !reply.decisions().iter().any(|decision| decision.reason.refuses());
        call.woken.inspect(|ticket| drop(leave(&call.scope, *ticket, was_served)));
        return false;
    };
    // A limit that enforces nothing can't become short.
    let is_enforced = |key: &KeyRequest| key.asked.limit.as_ref().is_none_or(|it| it.is_enforced());
    let costs = take.keys.iter().map(|key| if is_enforced(key) { key.cost } else { 0 });
    let terms = terms_of(take);
    let ticket = call.woken.unwrap_or_else(|| {
        let costs = key_names(call).zip(costs).collect();
        let id = take.options.id.map(|options| options.id);
        node::with(|node| node.line.join(costs, terms, id, now_ms.saturating_add(left_ms)))
    });
    let keys = key_names(call).zip(take.keys.iter().map(|key| key.asked.clone())).collect();
    let refusal = LastRefusal { at_ms: now_ms, reply: reply.clone(), keys, terms, error: None };
    node::with(|node| node.refusals.insert(ticket, refusal));
    node::with(|node| node.line.note_refusal(ticket, &shortages, now_ms));
    call.block(ticket);
    set_alarm(&call.scope);
    true
}

/// Forgets a caller who waits no more, and returns what it was last told.
pub fn leave(scope: &Scope, ticket: Ticket, was_served: bool) -> Option<LastRefusal> {
    node::with(|node| node.line.leave(ticket, was_served, scope.now.ms()));
    set_alarm(scope);
    node::with(|node| node.refusals.remove(&ticket))
}

/// For a caller who could have no last try, as after CLIENT UNBLOCK or while writes are paused: gives
/// it the latest refusal, with the times as they now stand.
pub fn time_out(scope: &Scope, ticket: Ticket, mut out: Reply) -> Result<()> {
    let refusal = leave(scope, ticket, false);
    let refusal = refusal.ok_or_else(|| Error::Internal("a waiter was lost".into()))?;
    let LastRefusal { at_ms, mut reply, keys, terms, error } = refusal;
    let now = scope.now;
    error.map_or(Ok(()), |error| Err(Error::Server(error)))?;
    reply.count_outcomes(|place, outcome| {
        if let Some((key, asked)) = keys.get(place) {
            let rule = || rule_of(&reply, place, asked);
            let row = node::with(|node| node.stats.tallies.row(asked.name.clone()));
            node::with(|node| node.stats.count(row, outcome, &key.name, rule, now));
        }
    });
    for (decision, (key, _)) in reply.decisions_mut().iter_mut().zip(&keys) {
        let_pass(decision, now.ms().saturating_sub(at_ms));
        // Those who are still ahead of it have a fresher wait.
        let ahead = node::with(|node| node.line.ahead(key, ticket, terms, now.ms()));
        let least =
            Wait::Ms(ahead.filter(|_| decision.reason.refuses()).map_or(0, |it| it.wait_ms));
        (decision.wait, decision.reset) = (decision.wait.max(least), decision.reset.max(least));
    }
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
