//! Everything that a server holds, for comparing one with another.

use super::{Client, Reply};
use std::collections::BTreeMap;

/// Each key's value, and the Unix millisecond at which it expires.
pub type Contents = BTreeMap<Vec<u8>, (Reply, Option<i64>)>;

/// Redis 6.2 has no PEXPIRETIME, so this reads the TTL while the clock shows one millisecond.
pub fn expires_at(client: &mut Client, key: impl AsRef<[u8]>) -> Option<i64> {
    loop {
        let before_ms = client.now_ms();
        let left_ms = client.run_words(&[b"PTTL", key.as_ref()]).int();
        if client.now_ms() == before_ms {
            return (left_ms >= 0).then_some(before_ms + left_ms);
        }
    }
}

pub fn contents(client: &mut Client) -> Contents {
    let keys = client.ok("KEYS *");
    let entries = keys.items().iter().map(Reply::bytes).map(|key| {
        let value = match client.run_words(&[b"TYPE", key]).bytes() {
            b"string" => client.run_words(&[b"GET", key]),
            b"zset" => client.run_words(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]),
            _ => client.run_words(&[b"DUMP", key]),
        };
        (key.to_vec(), (value, expires_at(client, key)))
    });
    entries.collect()
}

#[track_caller]
pub fn assert_same_contents(client: &mut Client, wanted: &Contents) {
    let found = contents(client);
    assert!(!wanted.is_empty(), "there is nothing to compare");
    for key in wanted.keys().chain(found.keys()) {
        assert_eq!(found.get(key), wanted.get(key), "key {}", key.escape_ascii());
    }
}
