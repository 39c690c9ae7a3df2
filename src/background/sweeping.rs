//! Finds the keys with many ids that nobody is watching.
//!
//! The watch list is bounded, and empty after a restart or a promotion. A key that it lacks would keep
//! its forgotten ids for as long as no call came, which for an idle wallet is for ever. So the
//! keyspace is swept slowly whenever such a key may have something to clean.

use super::cleaning;
use crate::host::{Cursor, Scope};
use crate::node::{self, Sweep};
use crate::store::KeyName;
use std::time::{Duration, Instant};

/// The server's time that a sweep may take in each tick. At the default `hz`, that is 0.5% of it.
const SLICE: Duration = Duration::from_micros(500);

pub fn run_slice(scope: &mut Scope) {
    if scope.is_replica() {
        return node::with(|node| node.watched.note_missed(0));
    }
    if !scope.may_write() {
        return;
    }
    let Some(mut sweep) = node::with(|node| node.sweep.take()).or_else(|| begin(scope)) else {
        return;
    };
    let began = Instant::now();
    while began.elapsed() < SLICE {
        if let Some(name) = sweep.found.pop() {
            let key = KeyName { database: sweep.database, name };
            sweep
                .found
                .extend(cleaning::clean_unwatched(scope, key).map(|unfinished| unfinished.name));
        } else if sweep.has_more {
            sweep.has_more =
                scope.scan_sorted_sets(sweep.database, &mut sweep.cursor, &mut sweep.found);
        } else if scope.has_database(sweep.database.saturating_add(1)) {
            sweep = of_database(sweep.database.saturating_add(1));
        } else {
            return;
        }
    }
    node::with(|node| node.sweep = Some(sweep));
}

fn begin(scope: &Scope) -> Option<Sweep> {
    node::with(|node| node.watched.take_missed(scope.now.ms())).then(|| of_database(0))
}

fn of_database(database: i32) -> Sweep {
    Sweep { database, cursor: Cursor::default(), has_more: true, found: Vec::new() }
}
