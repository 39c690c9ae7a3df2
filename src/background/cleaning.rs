//! Expires holds and forgets ids in keys that have too many for their calls to keep up with.

use crate::error::Result;
use crate::host::{self, Key, Scope, Use};
use crate::store::KeyName;
use crate::{node, store};
use std::time::{Duration, Instant};
use weir_core::{Backlog, Change, Request};

/// A slice starts no step after this long, so with its last step it takes about a millisecond.
const SLICE: Duration = Duration::from_micros(700);
/// How long before its expiry a large key is deleted, so that the server doesn't get to it.
const EARLY_DELETE_MS: u64 = 5;

pub fn run_slice(scope: &mut Scope) {
    let began = Instant::now();
    while began.elapsed() < SLICE {
        let Some(key) = node::with(|node| node.watched.next(scope.now.ms())) else { return };
        if !scope.may_write() {
            return node::with(|node| node.watched.rest());
        }
        scope.now = host::now();
        let left = scope.with_key(key.database, &key.name, Use::Upkeep, step);
        node::with(|node| match left {
            Some(Ok(Some(left))) => node.watched.put_back(key, left, scope.now.ms()),
            // A key that is gone, or holds something else by now, needs no more watching.
            _ => node.watched.remove(&key),
        });
    }
}

/// One step on a sorted set that a sweep has found, which need not be Weir's. The key is watched from
/// then on if there is room. If there is none and more of it is due, the key is handed back.
pub fn clean_unwatched(scope: &mut Scope, key: KeyName) -> Option<KeyName> {
    if node::with(|node| node.watched.has(&key)) {
        return None;
    }
    let (left, _) = scope.with_key(key.database, &key.name, Use::Upkeep, step)?.ok()??;
    node::with(|node| {
        if left.due_ms <= scope.now.ms() && node.watched.is_full_for(&key) {
            return Some(key);
        }
        node.watched.note(key, left);
        None
    })
}

/// Returns what the key still has to clean, and when it must be deleted.
fn step(scope: &Scope, keys: &mut [Key; 1]) -> Result<Option<(Backlog, Option<u64>)>> {
    let request = Request::clean_up(const { &[b""] });
    let (_, mut writes) = weir_core::execute(&request, keys, scope.now)?;
    let backlog = writes.backlogs.first().map(|(_, backlog)| *backlog);
    let delete_ms = keys[0].expires_ms().map(|at_ms| at_ms.saturating_sub(EARLY_DELETE_MS));
    let delete_ms = delete_ms.filter(|_| backlog.is_some_and(|backlog| backlog.is_large()));
    let is_expiring = delete_ms.is_some_and(|delete_ms| delete_ms <= scope.now.ms());
    if is_expiring {
        // The server frees an expired key on its own thread, and a deleted one on another.
        writes.changes = smallvec::smallvec![(0, Change::Delete)];
    }
    store::commit(scope, keys, &writes)?;
    Ok(backlog.filter(|_| !is_expiring).map(|backlog| (backlog, delete_ms)))
}
