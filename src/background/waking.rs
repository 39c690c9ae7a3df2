//! Brings waiters to their next try, and ends the waits whose time is up.

use crate::host::{Key, Kind, Scope, Use};
use crate::node::{self, Node};
use crate::{error::Result, store::KeyName, waiting::Ticket};
use weir_core::{Bounds, Reason, Snapshot, StoredValue};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub fn serve(scope: &mut Scope) {
    let overdue = node::with(|node| node.line.overdue(scope.now.ms()));
    let called = node::with(|node| node.line.call_due(scope.now.ms()));
    overdue.into_iter().for_each(|ticket| send_away(scope, ticket, None));
    if !called.is_empty() && scope.may_write() {
        called.into_iter().for_each(|ticket| signal(scope, ticket));
    }
}

/// Signals one of the waiter's keys, upon which the server offers it a try.
fn signal(scope: &mut Scope, ticket: Ticket) {
    let (now_ms, mut seen) = (scope.now.ms(), 0);
    for key in node::with(|node| node.line.keys_waited_for(ticket)) {
        seen = look(scope, &key, |key| hash_of(key, seen)).unwrap_or(seen);
    }
    if !node::with(|node| node.line.has_reason_to_try(ticket, seen, now_ms)) {
        return;
    }
    let keys = node::with(|node| node.line.keys_to_signal(ticket));
    let exists = |key: &&KeyName| look(scope, key, |it| it.kind() != Kind::Missing) == Some(true);
    let found = keys.iter().find(exists);
    let Some(key) = found.or(keys.first()) else { return };
    if found.is_none() && !scope.serves(&[&key.name]) {
        if let Some(error) = scope.missing_redirect(&key.name) {
            send_away(scope, ticket, Some(error));
        }
    } else if found.is_none() && node::with(|node| lacks_stock(node, ticket)) {
        // A stock that is still missing would only refuse again, so its waiter looks again later.
        node::with(|node| node.line.postpone(ticket, now_ms));
    } else if node::with(|node| node.line.may_signal(key, ticket, now_ms)) {
        match found {
            Some(_) => _ = look(scope, key, |key| key.signal()),
            None => _ = scope.with_key(key.database, &key.name, Use::Upkeep, signal_missing),
        }
    }
}

fn lacks_stock(node: &Node, ticket: Ticket) -> bool {
    let decisions = node.refusals.get(&ticket).map_or(&[][..], |last| last.reply.decisions());
    decisions.iter().any(|decision| decision.reason == Reason::Missing)
}

fn look<T>(scope: &mut Scope, key: &KeyName, at: impl FnOnce(&Key) -> T) -> Option<T> {
    scope.with_key(key.database, &key.name, Use::Upkeep, |_, [key]| at(key))
}

/// Any write to a limit changes its header.
fn hash_of(key: &Key, seed: u64) -> u64 {
    match key.value() {
        Ok(StoredValue::Missing) => seed,
        Ok(StoredValue::String(header)) => xxh3_64_with_seed(header, seed),
        Ok(StoredValue::SortedSet(header, ..)) => xxh3_64_with_seed(&header, seed),
        Err(_) => xxh3_64_with_seed(b"", seed),
    }
}

/// Ends a wait with the caller's last refusal, or with `error`.
fn send_away(scope: &Scope, ticket: Ticket, error: Option<String>) {
    node::with(|node| node.line.leave(ticket, false, scope.now.ms()));
    node::with(|node| node.refusals.get_mut(&ticket).map(|last| last.error = error));
    scope.time_out(ticket);
}

/// A missing key wakes nobody, so it is created for a moment, with a state that counts nothing.
fn signal_missing(scope: &Scope, [key]: &mut [Key; 1]) -> Result<()> {
    const LIFE_MS: u64 = 100;
    let expiry = Bounds::default().expiry_after(scope.now.ms().saturating_add(LIFE_MS));
    scope.clear_to_write(Kind::String)?;
    key.write_string(&weir_core::blank_header(scope.now), expiry)?;
    key.signal();
    Ok(())
}
