//! A server that stays up, under strain.

use super::load::{Load, reconnecting};
use crate::harness::{Launch, assert_same_contents, contents, eventually, module};

#[test]
fn io_threads_change_nothing() {
    let server = Launch::weir().config("io-threads 3\nio-threads-do-reads yes").start();
    let connect = || reconnecting(|| server.path("socket"), false);
    let records = Load::during(1, connect, |load| (0..8).for_each(|_| load.await_progress()));
    records[0].assert_whole(&mut connect());
}

#[test]
fn unloading_and_loading_under_load_loses_nothing() {
    let server = Launch::allowing_module_commands();
    let (mut client, load_module) = (server.client(), format!("MODULE LOAD {}", module()));
    client.ok(&load_module);
    let connect = || reconnecting(|| server.path("socket"), false);
    let records = Load::during(1, connect, |load| {
        for _ in 0..5 {
            client.script(&format!("MODULE UNLOAD weir\n{load_module}"));
            load.await_progress();
        }
    });
    records[0].assert_whole(&mut connect());
}

#[test]
fn at_maxmemory_a_key_loses_only_what_the_policy_evicts() {
    let timed = ["throttle", "gcra", "fixed", "sliding", "calendar"];
    for policy in [
        "noeviction",
        "volatile-lru",
        "volatile-random",
        "volatile-ttl",
        "allkeys-lfu",
        "allkeys-random",
    ] {
        let primary = Launch::weir()
            .on_loopback()
            .config(&format!("maxmemory-policy {policy}\nrepl-backlog-size 16kb"))
            .start();
        let (replica, mut client) = (Launch::plain().replica_of(&primary), primary.client());
        let connect = || reconnecting(|| primary.path("socket"), false);
        let records = Load::during(1, connect, |load| {
            let used: u64 = client.info("memory", "used_memory").parse().unwrap();
            client.ok(&format!("CONFIG SET maxmemory {}", used + 1_000_000));
            let mut filler = 0..;
            eventually("memory has run out", || {
                let lines = filler
                    .by_ref()
                    .take(20)
                    .map(|n| format!("SET {n} {} PXAT 9999999999999", "x".repeat(2_000)));
                client.pipeline(lines).iter().any(|reply| reply.is_error())
                    || client.info("stats", "evicted_keys").parse::<u64>().unwrap() > 500
            });
            load.await_progress();
        });
        client.ok("CONFIG SET maxmemory 0");
        replica.catch_up_with(&primary);
        assert_same_contents(&mut replica.client(), &contents(&mut client));
        let may_lose =
            |key| policy.starts_with("allkeys") || (policy != "noeviction" && timed.contains(key));
        let losses = records[0].losses(&mut connect());
        assert!(losses.keys().all(may_lose), "{policy}: {losses:?}");
    }
}
