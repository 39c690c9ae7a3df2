//! Both builds answer one stream of calls alike, but for the differences listed here.

use super::calls::{self, Call};
use super::released;
use crate::harness::{Client, Launch, Reply, Server};
use fastrand::Rng;
use std::collections::BTreeSet;

/// A deliberate change, and the calls that meet it. Their keys may go separate ways from there,
/// so the comparison deletes those on both sides.
struct Difference {
    reason: &'static str,
    /// Is given the call, both builds' replies, and what their CL.INFO then says of each of its
    /// keys on which a hold has ended.
    applies: fn(&Call, [&Reply; 2], &[[Reply; 2]]) -> bool,
}

const DIFFERENCES: &[Difference] = &[
    Difference {
        reason: "on concurrent, the repeat of a settled take is refused",
        applies: |call, [old, new], _| {
            call.line.contains("concurrent") && says(old, "replayed") && says(new, "settled")
        },
    },
    Difference {
        reason: "a refund of the unit that started a lock lifts it",
        applies: |_, _, look| look.iter().any(has_shorter_lock),
    },
    Difference {
        reason: "while turns are booked, units go back only from the end of the line",
        applies: |call, _, look| is_ending(call) && look.iter().any(has_moved_turns),
    },
];

fn says(reply: &Reply, word: &str) -> bool {
    reply.to_string().contains(word)
}

fn is_ending(call: &Call) -> bool {
    call.line.starts_with("CL.RELEASE") || call.line.starts_with("CL.SETTLE")
}

/// A lock whose doubling was lifted shows only in the next one.
fn has_shorter_lock([old, new]: &[Reply; 2]) -> bool {
    let locked_ms =
        |info: &Reply| if *info == Reply::Nil { 0 } else { info.field("locked_ms").int() };
    locked_ms(old) > locked_ms(new)
}

fn has_moved_turns([old, new]: &[Reply; 2]) -> bool {
    says(old, "gcra") && says(new, "gcra") && old.field("reset_ms") != new.field("reset_ms")
}

/// The fields of CL.INFO that are meant to differ, each with its reason.
const CHANGED_FIELDS: &[(&str, &str)] = &[
    ("format", "a key becomes version 2 at its next write"),
    ("remembered", "it is new; version 1 didn't store that a rule was on trial, so it is both"),
    ("ids", "a key with few ids no longer counts those whose time is over"),
    ("ttl_ms", "a key with few ids knows just when the last is forgotten, and may go sooner"),
];

fn comparable(call: &Call, reply: &Reply) -> Reply {
    match reply {
        Reply::List(items) if call.line.starts_with("CL.INFO") => {
            let is_kept =
                |pair: &&[Reply]| !CHANGED_FIELDS.iter().any(|(name, _)| pair[0].is(name));
            Reply::List(items.chunks(2).filter(is_kept).flatten().cloned().collect())
        }
        // A name that was only peeked at no longer gets a row of zeros.
        Reply::List(rows) if call.line == "CL.STATS" => {
            let is_used =
                |row: &&[Reply]| !row[1].is("[allowed, 0, refused, 0, shadowed, 0, units, 0]");
            Reply::List(rows.chunks(2).filter(is_used).flatten().cloned().collect())
        }
        other => other.clone(),
    }
}

/// Sends `count` calls to both servers, and moves both clocks on from `now_ms`. Returns the
/// words of the replies, and the reasons of the differences that came up.
pub fn compare(
    servers: [&Server; 2],
    random: &mut Rng,
    now_ms: &mut i64,
    count: usize,
) -> BTreeSet<String> {
    let mut clients = servers.map(Server::client);
    let both =
        |clients: &mut [Client; 2], line: &str| clients.each_mut().map(|client| client.run(line));
    both(&mut clients, "CL.POLICY SET plan 'fixed 5/30s'");
    both(&mut clients, "CL.STATS RESET");
    let (mut seen, mut history) = (BTreeSet::new(), Vec::<(i64, Call, Reply)>::new());
    let mut refunded = BTreeSet::<usize>::new();
    for _ in 0..count {
        *now_ms += random.choice([0, 0, 0, 1, 40, 300]).unwrap();
        servers.iter().for_each(|server| server.set_clock(*now_ms));
        let call = calls::any(random);
        let [old, new] = both(&mut clients, &call.line);
        refunded.extend(call.keys.iter().filter(|_| is_ending(&call) && old.is("[0, ok]")));
        let ended = call.keys.iter().filter(|key| refunded.contains(*key));
        let look: Vec<_> =
            ended.map(|key| both(&mut clients, &format!("CL.INFO {}", calls::key(*key)))).collect();
        if let Some(difference) =
            DIFFERENCES.iter().find(|known| (known.applies)(&call, [&old, &new], &look))
        {
            seen.insert(difference.reason.to_owned());
            for key in &call.keys {
                both(&mut clients, &format!("DEL {}", calls::key(*key)));
                refunded.remove(key);
            }
            both(&mut clients, "CL.STATS RESET");
            continue;
        }
        if comparable(&call, &old) != comparable(&call, &new) {
            let related = history
                .iter()
                .filter(|(_, past, _)| past.keys.iter().any(|key| call.keys.contains(key)));
            for (at_ms, past, reply) in related.rev().take(30).collect::<Vec<_>>().into_iter().rev()
            {
                println!("{at_ms} {} => {reply}", past.line);
            }
            panic!("{now_ms} {}\nreleased {old}\n     now {new}", call.line);
        }
        if !old.is_error() {
            seen.extend(old.to_string().split([' ', ']']).map(str::to_owned));
        }
        history.push((*now_ms, call, old));
    }
    seen
}

#[test]
fn a_seeded_stream_of_calls_gets_the_released_replies() {
    let servers = [released(), Launch::weir()].map(|launch| launch.with_stopped_clock().start());
    let seen = compare(servers.each_ref(), &mut Rng::with_seed(1), &mut 0, 60_000);
    let reasons = "ok partial booked forced shadow replayed limited never locked missing mismatch \
                   exists conflict settled released expired unknown";
    for reason in reasons.split(' ').chain(DIFFERENCES.iter().map(|known| known.reason)) {
        assert!(seen.contains(reason), "the stream never met: {reason}");
    }
}
