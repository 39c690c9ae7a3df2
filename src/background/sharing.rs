//! Keeps this node's shared policies in step with the hash `weir:policies`.

use crate::host::{Key, Kind, Scope, Use};
use crate::node;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use weir_core::policy::{Fields, MAX_POLICIES, Message, SHARED_KEY as KEY, Shared};

const READ_EVERY: Duration = Duration::from_millis(400);
/// After so long without word from the hash's primary, a replica trusts its own copy.
const SILENCE: Duration = Duration::from_millis(1_200);
/// Over three times what a full table takes.
const MOST_HASH_BYTES: usize = 2 << 20;
const TOO_LARGE: &str = "it takes over 2 MB";

/// The hash's fields, or why the key as a whole can't be used.
pub type Source = Result<Fields, String>;

pub fn fields_of(key: &Key) -> Source {
    /// More than any valid name or limit has, so that what is cut is still refused.
    const MOST_BYTES: usize = 513;
    match key.kind() {
        Kind::Hash if key.len() > MAX_POLICIES => Err(format!("it has over {MAX_POLICIES} names")),
        Kind::Missing | Kind::Hash => {
            let (mut fields, mut bytes) = (Vec::new(), 0usize);
            let cut = |bytes: &[u8]| bytes.iter().take(MOST_BYTES).copied().collect();
            key.visit_fields(&mut |name, text| {
                bytes = bytes.saturating_add(name.len()).saturating_add(text.len());
                fields.push((cut(name), cut(text)));
            });
            if bytes > MOST_HASH_BYTES { Err(TOO_LARGE.into()) } else { Ok(fields) }
        }
        _ => Err("it is not a hash".into()),
    }
}

/// `None` if this node doesn't have the key. Reading keeps it from looking idle to eviction.
fn read_local(scope: &mut Scope) -> Option<Source> {
    // The server copies each value that it shows, so a hash that was too large is weighed first.
    let was_too_large = shared(|shared| shared.faults == [TOO_LARGE]);
    if was_too_large && scope.memory_usage(0, KEY) > MOST_HASH_BYTES {
        return Some(Err(TOO_LARGE.into()));
    }
    let read = |key: &Key| (key.kind() != Kind::Missing).then(|| fields_of(key));
    scope.with_key(0, KEY, Use::Write, |_, [key]| read(key)).flatten()
}

/// Puts `source` in force. The hash's primary tells the other nodes of a change at once.
fn apply(scope: &Scope, source: Source, is_origin: bool) {
    if node::with(|node| node.limits.update_shared(source)) {
        tell_of_change(scope, is_origin);
    }
}

fn tell_of_change(scope: &Scope, is_origin: bool) {
    node::with(|node| node.line.call_everybody(scope.now.ms()));
    if is_origin && scope.is_in_cluster() {
        scope.send(None, &shared(Message::table_of).encode());
    }
}

/// Tells once of all that CL.SHARE has changed, however many of them a transaction had.
pub fn tell_of_shares(scope: &Scope) {
    if node::with(|node| std::mem::take(&mut node.has_untold_share)) {
        tell_of_change(scope, true);
    }
}

fn shared<T>(read: impl FnOnce(&Shared) -> T) -> T {
    node::with(|node| read(node.limits.shared()))
}

/// So that the first call after a start already has its policy.
pub fn read_after_loading(scope: &mut Scope) {
    if let Some(source) = read_local(scope).filter(|_| !shared(Shared::is_known)) {
        apply(scope, source, false);
    }
}

pub fn receive(sender: String, bytes: &[u8]) {
    let Some(message) = Message::decode(bytes) else { return };
    node::with(|node| node.inbox.receive(sender, message));
}

pub fn tick(scope: &mut Scope) {
    let is_older = |at: Option<Instant>, age| at.is_none_or(|at| at.elapsed() >= age);
    let (inbox, is_time, is_silent) = node::with(|node| {
        let inbox = std::mem::take(&mut node.inbox);
        if !inbox.fingerprints.is_empty() || !inbox.tables.is_empty() {
            node.shared_heard = Some(Instant::now());
        }
        let is_time = !inbox.requests.is_empty() || is_older(node.shared_read, READ_EVERY);
        if is_time {
            node.shared_read = Some(Instant::now());
        }
        (inbox, is_time, is_older(node.shared_heard, SILENCE))
    });
    if is_time && let Some(source) = read_own_copy(scope, is_silent) {
        apply(scope, source, !scope.is_replica());
        if !scope.is_replica() {
            return announce(scope, &inbox.requests);
        }
    }
    for (sender, fields) in inbox.tables {
        // While its slot moves, the hash is with a node that doesn't own it yet. For a node that has
        // had no table from the owner, that one's is better than none.
        let has_none = !shared(Shared::is_known) && node::uptime() >= SILENCE;
        if has_none || scope.owner_of(KEY).as_ref() == Some(&sender) {
            apply(scope, Ok(fields), false);
        }
    }
    for (sender, fingerprint) in inbox.fingerprints {
        if !shared(|shared| shared.has_applied(fingerprint)) {
            scope.send(Some(&sender), &Message::Request.encode());
        }
    }
}

/// The hash, if this node can trust what it has of it. Where it is meant to be, missing means empty.
fn read_own_copy(scope: &mut Scope, is_silent: bool) -> Option<Source> {
    // A replica that has lost its link, such as an old primary that has come back, may have an old
    // table. In a cluster, most replicas are not meant to have the key.
    if scope.is_replica() && !(scope.is_following() && is_silent) {
        return None;
    }
    let found = read_local(scope);
    let belongs = || if scope.is_replica() { !scope.is_in_cluster() } else { scope.serves(&[KEY]) };
    found.or_else(|| belongs().then(|| Ok(Fields::new())))
}

fn announce(scope: &Scope, askers: &BTreeSet<String>) {
    // A primary that has never had a good table has nothing better than what the others kept.
    if scope.is_in_cluster() && shared(Shared::is_known) {
        if !askers.is_empty() {
            let table = shared(Message::table_of).encode();
            askers.iter().for_each(|asker| scope.send(Some(asker), &table));
        }
        scope.send(None, &Message::Fingerprint(shared(Shared::fingerprint)).encode());
    }
}
