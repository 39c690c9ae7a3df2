//! A seeded storm of mangled commands and damaged keys.

use crate::harness::{Client, Launch, Reply, assert_same_contents, contents};
use crate::samples;
use fastrand::Rng;
use std::collections::BTreeSet;

pub type Words = Vec<Vec<u8>>;

const EDGES: [&str; 16] = [
    "",
    "0",
    "-1",
    "1ms",
    "3653d",
    "1000000000000000",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551616",
    "FORCE",
    "PARTIAL",
    "MAXWAIT",
    "\0\r\n",
    "@api",
    "sliding 3/1ms slots=2",
    "1000000000000000/1ms warmup=3653d lockout=1ms..3653d shadow",
];

/// One of `lines`, with up to two mistakes.
pub fn scramble(random: &mut Rng, lines: &[Words]) -> Words {
    let mut words = random.choice(lines).unwrap().clone();
    for _ in 0..random.u8(0..3) {
        let (at, other) = (random.usize(1..words.len().max(2)), random.choice(lines).unwrap());
        let word = match random.u8(0..4) {
            0 => random.choice(EDGES).unwrap().into(),
            1 => random.choice(other).unwrap().clone(),
            _ => other.get(at).cloned().unwrap_or_default(),
        };
        match (random.u8(0..10), words.get_mut(at)) {
            (0, _) | (_, None) => words.insert(at, word),
            (1, _) => _ = words.remove(at),
            (2, Some(old)) if !old.is_empty() => {
                *random.choice(old.iter_mut()).unwrap() = random.u8(..)
            }
            (_, Some(old)) => *old = word,
        }
    }
    // A caller that waited for long would hold the test up.
    let block = words.iter().position(|word| word.eq_ignore_ascii_case(b"BLOCK"));
    if let Some(length) = block.and_then(|block| words.get_mut(block + 1)) {
        *length = b"1".into();
    }
    // The server quotes an unknown subcommand as it is, and the tests' parser takes only UTF-8.
    if let [name, action, ..] = &mut words[..]
        && name == b"CL.POLICY"
    {
        action.retain(u8::is_ascii);
    }
    words
}

fn damage(random: &mut Rng, key: &str) -> String {
    match random.u8(0..12) {
        0 => format!("SETBIT {key} {} 1", random.u32(0..400)),
        1 => format!("APPEND {key} x"),
        2 => format!("ZREMRANGEBYRANK {key} {0} {0}", random.i8(-3..3)),
        3 => format!(
            "ZADD {key} {} {}",
            random.i8(-1..2),
            random.choice(["h", "i", "k", "WEIR"]).unwrap()
        ),
        4 => format!("PEXPIRE {key} {}", random.u8(1..)),
        _ => format!("DEL {key}"),
    }
}

/// Calls of every command.
pub fn sample_calls() -> Vec<Words> {
    let writes = samples::writes().into_iter().map(|(_, line)| line);
    let more = [
        "CL.POLICY SET api 9/1s",
        "CL.POLICY DEL api",
        "CL.POLICY LIST",
        "CL.STATS",
        "CL.TOP 5 BY UNITS",
        "CL.SHARE weir:policies SET api '9/1s, 2/1m shadow'",
        "CL.TAKE rule0 2/1d MAXWAIT 9d",
        "CL.TAKE rule4 'total 9' COST 5 PARTIAL",
        "CL.MTAKE 2 held0 held1 2/1d 1 'fixed 2/1d' 1 ID b HOLD 1h",
    ];
    let others =
        samples::LOOKS.iter().chain(&samples::ERRORS).chain(&more).map(|line| line.to_string());
    let lines = writes.chain(samples::refusals()).chain(others);
    lines.map(|line| shlex::bytes::split(line.as_bytes()).unwrap()).collect()
}

/// The reason of a reply that is a decision.
pub fn reason_of(reply: &Reply) -> Option<String> {
    let Reply::List(items) = reply else { return None };
    matches!(items[..], [Reply::Integer(_), .., Reply::Text(_)]).then(|| reply.reason())
}

/// Keeps a server's contents as they are, for a comparison. Keys that are about to expire could go
/// between two readings, and the background could clean a key.
pub fn freeze(client: &mut Client) {
    for key in client.ok("KEYS *").items() {
        if (0..600).contains(&client.run_words(&[b"TTL", key.bytes()]).int()) {
            client.run_words(&[b"DEL", key.bytes()]);
        }
    }
    client.ok("CLIENT PAUSE 60000 WRITE");
}

#[test]
fn a_hundred_thousand_scrambled_commands_neither_crash_the_server_nor_split_its_replica() {
    let primary = Launch::weir().on_loopback().start();
    let (replica, mut client) = (Launch::plain().replica_of(&primary), primary.client());
    let keys: Vec<_> = samples::writes().into_iter().map(|(key, _)| key).collect();
    let lines = sample_calls();
    let (mut random, mut reasons) = (Rng::with_seed(1), BTreeSet::new());
    for _ in 0..1_000 {
        let damage: Vec<_> =
            (0..8).map(|_| damage(&mut random.fork(), random.choice(&keys).unwrap())).collect();
        client.pipeline(damage);
        let commands: Vec<_> = (0..100).map(|_| scramble(&mut random, &lines)).collect();
        for reply in client.pipeline_words(&commands) {
            assert!(!reply.to_string().contains("internal error"), "{reply}");
            reasons.extend(reason_of(&reply));
        }
    }
    assert!(reasons.len() >= 12, "the storm reached only {reasons:?}");

    freeze(&mut client);
    replica.catch_up_with(&primary);
    assert_same_contents(&mut replica.client(), &contents(&mut client));
}
