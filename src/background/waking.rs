//! Brings waiters to their next try, and ends the waits whose time is up.

use crate::error::Result;
use crate::host::{Key, Kind, NativeCommands, Scope, Use};
use crate::{node, store::KeyName, waiting::Ticket};
use weir_core::{Bounds, Reason, Reply, Snapshot, StoredValue};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub fn serve(scope: &mut Scope) -> Result<()> {
    let now_ms = scope.now.ms();
    let overdue = node::with(|node| node.line.overdue(now_ms))?;
    let called = node::with(|node| node.line.call_due(now_ms))?;
    overdue.into_iter().try_for_each(|ticket| send_away(scope, ticket, None))?;
    if !called.is_empty() && scope.may_write() {
        called.into_iter().try_for_each(|ticket| signal(scope, ticket))?;
    }
    Ok(())
}

/// Signals one of the waiter's keys, upon which the server offers it a try.
fn signal(scope: &mut Scope, ticket: Ticket) -> Result<()> {
    let now_ms = scope.now.ms();
    let mut seen = 0;
    for key in node::with(|node| node.line.keys_waited_for(ticket))? {
        seen = look(scope, &key, |key| hash_of(key, seen)).unwrap_or(seen);
    }
    if !node::with(|node| node.line.has_reason_to_try(ticket, seen, now_ms))? {
        return Ok(());
    }
    let keys = node::with(|node| node.line.keys_to_signal(ticket))?;
    let may_signal = |key| node::with(|node| node.line.may_signal(key, ticket, now_ms));
    let exists = |key: &Key| key.kind() != Kind::Missing;
    if let Some(key) = keys.iter().find(|key| look(scope, key, exists) == Some(true)) {
        if may_signal(key)? {
            look(scope, key, |key| key.signal());
        }
        return Ok(());
    }
    let Some(key) = keys.first() else { return Ok(()) };
    if !scope.serves(&[&key.name]) {
        let redirect = scope.missing_redirect(&key.name);
        return redirect.map_or(Ok(()), |error| send_away(scope, ticket, Some(error)));
    }
    // A stock that is still missing would only refuse again, so its waiter just looks again later.
    let lacks_stock =
        |reply: &Reply| reply.decisions().iter().any(|it| it.reason == Reason::Missing);
    if node::with(|node| node.line.get(ticket).is_some_and(|it| lacks_stock(&it.data.reply)))? {
        return node::with(|node| node.line.postpone(ticket, now_ms));
    }
    if may_signal(key)? {
        scope.with_key(key.database, &key.name, Use::Upkeep, signal_missing);
    }
    Ok(())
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
fn send_away(scope: &Scope, ticket: Ticket, error: Option<String>) -> Result<()> {
    node::with(|node| {
        if let Some(mut waiter) = node.line.leave(ticket, scope.now.ms()) {
            waiter.data.error = error;
            node.timed_out.insert(ticket, waiter);
        }
    })?;
    scope.time_out(ticket);
    Ok(())
}

/// A missing key wakes nobody, so it is created for a moment, with a state that counts nothing.
fn signal_missing<'a>(scope: &Scope<'a>, keys: &mut [Key<'a>; 1]) {
    const LIFE_MS: u64 = 100;
    let expiry = Bounds::default().expiry_after(scope.now.ms().saturating_add(LIFE_MS));
    if scope.clear_to_write(NativeCommands::STRING, false).is_ok()
        && keys[0].write_string(&weir_core::blank_header(scope.now), expiry).is_ok()
    {
        keys[0].signal();
    }
}
