//! Expires holds and forgets ids in keys that have too many for their calls to keep up with.

use crate::engine::Backlog;
use crate::error::Result;
use crate::host::{self, Key, Scope, Use};
use crate::node;
use crate::store::{self, Change, KeyName, Native};
use std::time::{Duration, Instant};

/// A slice starts no step after this long, so with its last step it takes about a millisecond.
const SLICE: Duration = Duration::from_micros(700);

/// The store of `keys`. Those that it finds to have many ids are watched from then on.
#[inline]
pub fn store_of<'a, 'k>(scope: &'k Scope<'a>, keys: &'k mut [Key<'a>]) -> Native<'a, 'k> {
    Native { scope, keys, watch }
}

fn watch(scope: &Scope, key: &Key, backlog: Backlog) {
    let key = KeyName { database: scope.database(), name: key.name().into() };
    _ = node::with(|node| node.watched.note(key, backlog));
}

pub fn run_slice(scope: &mut Scope) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < SLICE
        && let Some(key) = node::with(|node| node.watched.next(scope.now.ms()))?
    {
        if !scope.may_write() {
            return node::with(|node| node.watched.rest());
        }
        scope.now = host::now();
        // A key that is gone, or holds something else by now, needs no more watching.
        match scope.with_key(key.database, &key.name, Use::Upkeep, step) {
            Some(Ok(Some((backlog, delete_ms)))) => node::with(|node| {
                node.watched.note(key.clone(), backlog);
                node.watched.put_back(key, delete_ms, scope.now.ms());
            }),
            _ => node::with(|node| node.watched.remove(&key)),
        }?;
    }
    Ok(())
}

/// Returns what the key still has to clean, and when it must be deleted.
fn step<'a>(scope: &Scope<'a>, keys: &mut [Key<'a>; 1]) -> Result<Option<(Backlog, Option<u64>)>> {
    let delete_ms =
        keys[0].expires_ms().map(|at_ms| at_ms.saturating_sub(Backlog::EARLY_DELETE_MS));
    let is_expiring = delete_ms.is_some_and(|delete_ms| delete_ms <= scope.now.ms());
    let backlog = store::transact_one(&mut store_of(scope, keys), |key| {
        if !is_expiring {
            key.clean_slice()?;
        }
        Ok(key.backlog())
    })?;
    let Some(backlog) = backlog else { return Ok(None) };
    if !is_expiring {
        return Ok(Some((backlog, delete_ms.filter(|_| backlog.is_large()))));
    }
    // The server frees an expired key on its own thread, and a deleted one on another.
    if backlog.is_large() {
        store::commit(scope, keys, &[Change::Delete])?;
    }
    Ok(None)
}
