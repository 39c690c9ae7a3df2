//! Both builds answer one stream of calls alike, but for the differences in `releases.rs`.

use super::calls::{self, Call};
use super::releases::{FIRST, LAST, Release};
use crate::harness::{Client, Launch, Reply, Server};
use fastrand::Rng;
use std::collections::BTreeSet;

fn comparable(release: &Release, call: &Call, reply: &Reply) -> Reply {
    match reply {
        Reply::List(items) if call.line.starts_with("CL.INFO") => {
            let is_kept =
                |pair: &&[Reply]| !release.changed_fields.iter().any(|(name, _)| pair[0].is(name));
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

/// A key's bytes and its TTL.
const STORED: &str = "EVAL \"return {redis.pcall('GET', KEYS[1]), redis.pcall('ZRANGE', KEYS[1], 0, -1), redis.call('PTTL', KEYS[1])}\" 1 {key}";

/// Sends `count` calls to both servers, and moves both clocks on from `now_ms`. Returns the
/// words of the replies, and the reasons of the differences that came up.
pub fn compare(
    release: &Release,
    servers: [&Server; 2],
    random: &mut Rng,
    now_ms: &mut i64,
    count: usize,
) -> BTreeSet<String> {
    let mut clients = servers.map(Server::client);
    let both =
        |clients: &mut [Client; 2], line: &str| clients.each_mut().map(|client| client.run(line));
    // The background would clean the two servers' keys at different moments.
    clients.iter_mut().for_each(|client| _ = client.ok("DEBUG PAUSE-CRON 1"));
    both(&mut clients, "CL.POLICY SET plan 'fixed 5/30s'");
    both(&mut clients, "CL.STATS RESET");
    let (mut seen, mut history) = (BTreeSet::new(), Vec::<(i64, Call, Reply)>::new());
    for _ in 0..count {
        *now_ms += random.choice([0, 0, 0, 1, 40, 300]).unwrap();
        servers.iter().for_each(|server| server.set_clock(*now_ms));
        let call = (release.any_call)(random);
        let [old, new] = both(&mut clients, &call.line);
        let on_each_key = |clients: &mut [Client; 2], line: &str| -> Vec<_> {
            call.keys
                .iter()
                .map(|key| both(clients, &line.replace("{key}", &calls::key(*key))))
                .collect()
        };
        let look = on_each_key(&mut clients, "CL.INFO {key}");
        if let Some(difference) =
            release.differences().find(|known| (known.applies)(&call, [&old, &new], &look))
        {
            seen.insert(difference.reason.to_owned());
            on_each_key(&mut clients, "DEL {key}");
            both(&mut clients, "CL.STATS RESET");
            continue;
        }
        let is_plain = |[_, new]: &[Reply; 2]| {
            *new == Reply::Nil || new.field("ids").is("0") && !new.to_string().contains("total")
        };
        let has_same_bytes = release.has_same_format && look.iter().all(is_plain);
        let mut stored = if has_same_bytes { on_each_key(&mut clients, STORED) } else { vec![] };
        // An id whose time is over stays until the next write, and with it a bucket's lows.
        stored.retain(|[old, _]| !["credit", "id"].iter().any(|id| old.to_string().contains(id)));
        if comparable(release, &call, &old) != comparable(release, &call, &new)
            || stored.iter().any(|[old, new]| old != new || old.is_error())
        {
            let related = history
                .iter()
                .filter(|(_, past, _)| past.keys.iter().any(|key| call.keys.contains(key)));
            for (at_ms, past, reply) in related.rev().take(30).collect::<Vec<_>>().into_iter().rev()
            {
                println!("{at_ms} {} => {reply}", past.line);
            }
            panic!("{now_ms} {}\nreleased {old}\n     now {new}\n{stored:?}", call.line);
        }
        if !old.is_error() {
            seen.extend(old.to_string().split([' ', ']']).map(str::to_owned));
        }
        history.push((*now_ms, call, old));
    }
    seen
}

fn assert_same_replies(release: &Release, more_reasons: &str) {
    let servers = [release.launch(), Launch::weir().with_debug_command()]
        .map(|launch| launch.with_stopped_clock().start());
    let seen = compare(release, servers.each_ref(), &mut Rng::with_seed(1), &mut 0, 60_000);
    let reasons = "ok partial booked forced shadow replayed limited never locked missing mismatch \
                   exists conflict settled released expired unknown";
    // A difference from both releases need only be met in the first one's stream.
    let is_met_elsewhere = |reason: &&str| {
        release.version != FIRST.version && FIRST.differences().any(|it| it.reason == *reason)
    };
    let differences =
        release.differences().map(|known| known.reason).filter(|it| !is_met_elsewhere(it));
    for reason in reasons.split(' ').chain(more_reasons.split_whitespace()).chain(differences) {
        assert!(seen.contains(reason), "the stream never met: {reason}");
    }
}

#[test]
fn a_seeded_stream_of_calls_gets_the_replies_of_the_first_release() {
    assert_same_replies(&FIRST, "");
}

#[test]
fn a_seeded_stream_of_calls_gets_the_replies_and_leaves_the_bytes_of_the_last_release() {
    assert_same_replies(&LAST, "suspended held");
}
