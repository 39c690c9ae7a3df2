//! Every stored form that a release has written still opens. These checks never change.
//!
//! The fixtures were written in the year 2200. A key waits for a clock that is behind it, so they
//! read the same on any day until then.

use crate::harness::{Reply, Server};

const WRITTEN_MS: i64 = 7_259_328_000_000;

/// Each wait is in minutes from the time of writing.
const FORMAT_1: &str = "
    CL.INCR counter => [0, 43, 1, -1, ok]
    CL.INCR big BIG => [0, -123456789012345678901234567889, 1, -1, ok]
    GET throttle => 7259342400000000000
    CL.THROTTLE throttle 9 1 3600 => [1, 10, 0, *, *]
    CL.PEEK gcra '6/1h burst=9' COST 4 => [1, 9, 3, 10, 60, 0, limited]
    CL.PEEK fixed 'fixed 9/1h' COST 6 => [1, 9, 5, 40, 40, 0, limited]
    CL.PEEK sliding 'sliding 9/1h slots=16' COST 5 => [1, 9, 3, 30, 60, 0, limited]
    CL.PEEK sliding 'sliding 9/1h slots=16' COST 6 => [1, 9, 3, 40, 60, 0, limited]
    CL.INFO utc => [type, calendar, rule, calendar 9/hour, limit, 9, used, 2, remaining, 7, reset_ms, 60, locked_ms, 0, ttl_ms, -1, format, *, ids, 0, holds, 0, held, 0, next_holds, [], rules, [[calendar 9/hour, 9, 2, 7, *]]]
    CL.PEEK offset 'calendar 9/day tz=-03:30' => [0, 9, 6, 0, 210, 0, ok]
    CL.PEEK zone 'calendar 9/month day=20 tz=Asia/Tokyo' => [0, 9, 5, 0, 6660, 0, ok]
    CL.TAKE total 'total 9' => [0, 9, 3, 0, -1, 1, ok]
    CL.PEEK locked 'fixed 1/1m lockout=10m..1h' => [1, 1, 0, 10, 10, 0, locked]
    CL.PEEK changed 'fixed 9/5h' => [0, 9, 3, 0, 280, 0, ok]
    CL.STOCK shelf ADD 0 => [0, 7, 0, 2, ok]
    CL.STOCK sale ADD 5 ID added => [0, 17, 4, 1, replayed]
    CL.STOCK sale ADD -3 ID removed => [0, 17, 4, 1, replayed]
    CL.TAKE sale stock COST 18 => [1, 22, 17, 30, -1, 0, limited]
    CL.SETTLE 1 sale expired 2 => [1, expired]
    CL.SETTLE 1 sale released 2 => [1, released]
    CL.SETTLE 1 sale settled 1 => [0, replayed]
    CL.SETTLE 1 sale held 3 => [0, ok]
    CL.STOCK sale ADD 0 => [0, 18, 0, 4, ok]
    CL.PEEK slots 'concurrent 3' COST 2 => [1, 3, 1, 45, 45, 0, limited]
    CL.TAKE off off COST 7 ID held HOLD 15m => [0, -1, -1, 0, 0, 7, replayed]
    CL.RELEASE 2 slots off held => [0, ok]
    CL.PEEK slots 'concurrent 3' COST 2 => [0, 3, 3, 0, 0, 0, ok]
    CL.TAKE booked 1/1h MAXWAIT 1h ID turn => [0, 1, 0, 60, 120, 1, replayed]";

const FORMAT_2: &str = "
    CL.PEEK gcra '6/1h burst=9' COST 4 => [1, 9, 3, 10, 60, 0, limited]
    CL.PEEK wide '1/10m burst=1000000' COST 3 => [1, 1000000, 1, 20, *, 0, limited]
    CL.PEEK sliding 'sliding 9/1h slots=16' COST 5 => [1, 9, 3, 50, 60, 0, limited]
    CL.PEEK several 'fixed 5/1h and calendar 9/quarter tz=Asia/Tokyo at=13:40 and 1/1h lockout=2h shadow' => [0, 5, 2, 0, 60, 0, shadow]
    CL.RELEASE 1 several a => [0, ok]
    CL.PEEK several '1/1h lockout=2h shadow' => [0, 1, 0, 0, 120, 0, shadow]
    CL.PEEK several 'calendar 9/quarter tz=Asia/Tokyo at=13:40' => [0, 9, 8, 0, 109720, 0, ok]
    CL.PEEK changed 10/1h => [0, 10, 9, 0, 6, 0, ok]
    CL.PEEK changed 100/1h => [0, 100, 39, 0, 37, 0, ok]
    CL.PEEK changed 200/1h => [0, 200, 139, 0, 18, 0, ok]
    CL.PEEK locked 'fixed 1/1m lockout=5m..1h' => [1, 1, 0, 10, 10, 0, locked]
    CL.REFUND 1 locked a => [0, ok]
    CL.TAKE locked 'fixed 1/1m lockout=5m..1h' => [0, 1, 0, 0, 10, 1, ok]
    CL.PEEK late 'fixed 9/1h' => [1, 9, 0, 30, 50, 0, suspended]
    CL.PEEK own off DETAIL => [0, 7, 7, 0, 0, 0, ok, override, [[sliding 7/1h lockout=1m..2m warmup=1ms, 7, *, 7, 0, 0], [gcra 9/1m shadow, 9, *, 9, 0, 0]]]
    CL.CREDIT wallet 'total 0' 10 ID gift => [0, 10, 7, replayed]
    CL.REFUND 1 wallet a 3 => [0, replayed]
    CL.PEEK slots 'concurrent 3' COST 2 => [1, 3, 1, 45, 45, 0, limited]
    CL.RESUME trial => 1
    CL.INFO trial => [type, total, rule, total 1, limit, 1, used, 1, remaining, 0, reset_ms, -1, locked_ms, 0, ttl_ms, 10, format, *, ids, 0, holds, 0, held, 0, next_holds, [], rules, [[total 1, 1, 1, 0, -1]]]
    CL.RELEASE 1 booked b => [0, ok]
    CL.PEEK booked 1/1h => [1, 1, 0, 60, 60, 0, limited]
    CL.STOCK sale ADD 0 => [0, 21, 10, 0, ok]
    CL.SETTLE 1 sale 9 1 => [1, expired]
    CL.SETTLE 1 sale 10 1 => [0, ok]
    CL.STOCK sale ADD 0 => [0, 21, 9, 1, ok]";

fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

#[test]
fn every_form_of_format_1_opens() {
    assert_opens(include_str!("fixtures/format-1.txt"), FORMAT_1);
}

#[test]
fn every_form_of_format_2_opens() {
    assert_opens(include_str!("fixtures/format-2.txt"), FORMAT_2);
}

fn assert_opens(fixture: &str, checks: &str) {
    let (_server, mut client) = Server::with_client();
    let keys = fixture.lines().filter(|line| !line.starts_with('#'));
    for (key, values) in keys.filter_map(|line| line.split_once(' ')) {
        let command = if values.contains(' ') { &["ZADD", key, "0"][..] } else { &["SET", key] };
        for value in values.split(' ').map(from_hex) {
            let words: Vec<_> =
                command.iter().map(|word| word.as_bytes()).chain([&value[..]]).collect();
            assert!(!client.run_words(&words).is_error());
        }
    }
    for (line, expected) in checks.lines().filter_map(|line| line.split_once(" => ")) {
        let (mut reply, behind_ms) = (client.ok(line), WRITTEN_MS - client.now_ms());
        if let Reply::List(items) = &mut reply {
            for item in items {
                if let Reply::Integer(wait @ 100_000_000_000..) = item {
                    *wait = (*wait - behind_ms + 30_000) / 60_000;
                }
            }
        }
        assert!(reply.is(expected), "{line}\n     got {reply}\nexpected {expected}");
    }
}
