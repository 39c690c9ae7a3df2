//! What runs without a command: cleaning keys, waking callers and sharing policies.

pub mod cleaning;
pub mod sharing;
mod sweeping;
pub mod waking;

use crate::host::{self, Scope};
use crate::node;
use std::time::Instant;

pub fn data_loaded(scope: &mut Scope) {
    node::with(|node| node.started = Some(Instant::now()));
    node::with(|node| node.watched.note_missed(0));
    sharing::read_after_loading(scope);
}

pub fn tick(scope: &mut Scope) {
    if !scope.is_loading() {
        sharing::tick(scope);
        warn_of_eviction(scope);
        sweeping::run_slice(scope);
        node::with(|node| node.watched.gather(scope.now.ms()));
        alarm(scope);
    }
}

/// Logs once each time that the server takes up an evicting policy.
fn warn_of_eviction(scope: &Scope) {
    let evicts = scope.evicts();
    let did_evict = node::with(|node| std::mem::replace(&mut node.does_server_evict, evicts));
    if evicts && !did_evict {
        host::warn(
            "this server evicts keys when its memory is full, and an evicted limit starts afresh. \
             Under allkeys-* that can take wallets and stock too. Set maxmemory-policy noeviction",
        );
    }
}

pub fn alarm(scope: &mut Scope) {
    sharing::tell_of_shares(scope);
    waking::serve(scope);
    cleaning::run_slice(scope);
    set_alarm(scope);
}

/// To be called after any change to the line of waiters.
pub fn set_alarm(scope: &Scope) {
    let now_ms = host::now().ms();
    let events = node::with(|node| {
        let share_ms = node.has_untold_share.then_some(now_ms);
        [node.line.next_event_ms(), node.watched.next_event_ms(now_ms), share_ms]
    });
    scope.set_alarm(events.into_iter().flatten().min());
}
