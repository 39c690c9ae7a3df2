//! Every command, well and badly formed, from many connections, under the settings that production
//! combines. No server may crash, and the replica must end up with what the primary has.

use crate::harness::{
    Client, Cluster, Launch, Reply, Server, assert_same_contents, contents, in_parallel,
};
use crate::scrambled::{self, Words};
use fastrand::Rng;
use std::collections::BTreeSet;

const CONNECTIONS: usize = 40;
/// Short pipelines, since I/O threads work only while many connections have something to read.
const ROUNDS: usize = 250;
const PIPELINE: usize = 6;

const THREADS: &str = "io-threads 4\nio-threads-do-reads yes";
const AOF: &str = "appendonly yes";
const EVICTION: &str = "maxmemory-policy allkeys-lru";
const USERS: &str = "user default on >admin ~* &* +@all\nuser app on >app ~{*}* +@all -@dangerous";

/// A key lookup that races with these shows soonest.
const SEVERAL_KEYS: [&str; 4] = [
    "CL.MTAKE 2 first second 'total 1000000000' 1 'total 1000000000' 1",
    "CL.MINCR 2 up down 1 none 1 none",
    "CL.RELEASE 9 first id",
    "SET plain value",
];

/// Puts most calls' keys into one of a few slots, so that a cluster serves them together.
fn tagged(random: &mut Rng, mut words: Words) -> Words {
    let count = str::from_utf8(words.get(1).map_or(&[], Vec::as_slice)).ok();
    let keys = match count.and_then(|count| count.parse::<usize>().ok()) {
        Some(count) => 2..count.saturating_add(2),
        None if words.get(1).is_some_and(|key| key[..].starts_with(b"weir:")) => 0..0,
        None if [&b"CL.POLICY"[..], b"CL.STATS", b"CL.TOP"].contains(&&words[0][..]) => 0..0,
        None => 1..2,
    };
    let tag = format!("{{{}}}", random.u8(..4));
    for key in words.iter_mut().take(keys.end).skip(keys.start).filter(|_| random.u8(..30) > 0) {
        key.splice(..0, tag.bytes());
    }
    words
}

/// Every eighth connection never logs in. Returns the first word of each error, and each reason.
fn storm(server: &Server, connection: usize) -> BTreeSet<String> {
    let (mut client, mut random) = (server.client(), Rng::with_seed(connection as u64));
    match connection % 8 {
        0 => {}
        1..4 => _ = client.ok("AUTH app app"),
        _ => _ = client.ok("AUTH admin"),
    }
    let (samples, mut seen) = (scrambled::sample_calls(), BTreeSet::new());
    let several = SEVERAL_KEYS.map(|line| shlex::bytes::split(line.as_bytes()).unwrap());
    for _ in 0..ROUNDS {
        let commands = [(); PIPELINE].map(|()| {
            let mut words = match random.u8(..3) {
                0 => random.choice(&several).unwrap().clone(),
                _ => scrambled::scramble(&mut random, &samples),
            };
            // A server closes a connection that sends more before it has logged in.
            words.truncate(if connection.is_multiple_of(8) { 10 } else { usize::MAX });
            tagged(&mut random, words)
        });
        for reply in client.pipeline_words(&commands) {
            if let Reply::Error(message) = &reply {
                assert!(!message.contains("internal"), "{message}");
                seen.extend(message.split(' ').next().map(str::to_owned));
            }
            seen.extend(scrambled::reason_of(&reply));
        }
    }
    seen
}

/// Has the server evict from now on, and gives it ballast to begin with.
fn squeeze(admin: &mut Client) {
    admin.pipeline((0..400).map(|n| format!("SET ballast{n} {}", "x".repeat(5_000))));
    let used: u64 = admin.info("memory", "used_memory").parse().unwrap();
    admin.ok(&format!("CONFIG SET maxmemory {}", used + 300_000));
}

fn soak(primary: &Server, replica: &Server, evicts: bool, errors: &[&str]) {
    let mut admin = primary.client();
    for user in USERS.lines() {
        admin.ok(&user.replace("user", "ACL SETUSER"));
    }
    if evicts {
        squeeze(&mut admin);
    }
    let seen: BTreeSet<_> = in_parallel(CONNECTIONS, |connection| storm(primary, connection))
        .into_iter()
        .flatten()
        .collect();
    for word in ["ok", "limited", "replayed", "ERR", "NOAUTH", "NOPERM"].iter().chain(errors) {
        assert!(seen.contains(*word), "the soak never met {word}, only {seen:?}");
    }
    assert_eq!(admin.info("stats", "evicted_keys") != "0", evicts);

    admin.script("CONFIG SET maxmemory 0\nACL SETUSER default nopass\nCL.INCR last");
    scrambled::freeze(&mut admin);
    replica.catch_up_with(primary);
    let mut copy = replica.client();
    // Only a replica in a cluster knows this command.
    copy.run("READONLY");
    assert_same_contents(&mut copy, &contents(&mut admin));
}

#[test]
fn a_lone_server_survives_every_command_with_production_settings() {
    for (settings, evicts) in [([THREADS, AOF], false), ([THREADS, EVICTION], true)] {
        let primary = Launch::weir().on_loopback().config(&settings.join("\n")).start();
        soak(&primary, &Launch::plain().replica_of(&primary), evicts, &[]);
    }
}

#[test]
fn a_cluster_survives_every_command_with_production_settings() {
    for (settings, evicts) in [([THREADS, ""], false), ([THREADS, AOF], true)] {
        let launch = || Launch::weir().config(&settings.join("\n")).config(EVICTION);
        let cluster = Cluster::start_with(1, 1, launch);
        soak(&cluster.nodes[0], &cluster.nodes[1], evicts, &["CROSSSLOT"]);
    }
}
