//! `CL.TAKE`, its peeks and its batches, and `CL.INFO`.

use crate::harness::{Launch, Server, assert_same_contents, contents, expires_at, in_parallel};
use crate::samples::RULES;

#[test]
fn each_rule_answers_in_one_shape() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.TAKE g '2 per Hour' => [0, 2, 1, 0, 1800000, 1, ok]
         CL.PEEK g 2/1h => [0, 2, 1, 0, ~1800000, 0, ok]
         CL.TAKE g 2/1h cost 2 => [1, 2, 1, ~1800000, ~1800000, 0, limited]
         CL.TAKE g 2/1h COST 3 => [1, 2, 1, -1, ~1800000, 0, never]
         CL.TAKE f 'fixed 2/1h' COST 2 => [0, 2, 0, 0, 3600000, 2, ok]
         CL.TAKE f 'fixed 2/1h' => [1, 2, 0, ~3600000, ~3600000, 0, limited]
         CL.TAKE s 'sliding 2/1h' COST 2 => [0, 2, 0, 0, 3600000, 2, ok]
         CL.TAKE s 'sliding 2/1h' => [1, 2, 0, ~3600000, ~3600000, 0, limited]
         CL.TAKE c 'calendar 2/year tz=America/New_York' COST 2 => [0, 2, 0, 0, *, 2, ok]
         CL.TAKE c 'calendar 2/year tz=America/New_York' => [1, 2, 0, *, *, 0, limited]
         CL.TAKE t 'total 2' COST 2 => [0, 2, 0, 0, -1, 2, ok]
         CL.TAKE t 'total 2' => [1, 2, 0, -1, -1, 0, limited]
         CL.TAKE o off COST 1000000000000000 => [0, -1, -1, 0, 0, 1000000000000000, ok]
         EXISTS o => 0",
    );
    // New York's year ends at 05:00 UTC.
    assert!(
        (18_000_000..18_001_000).contains(&(expires_at(&mut client, "c").unwrap() % 86_400_000))
    );
}

#[test]
fn options_change_what_a_shortage_leads_to() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.TAKE p 'total 5' COST 3 PARTIAL => [0, 5, 2, 0, -1, 3, ok]
         CL.TAKE p 'total 5' COST 9 PARTIAL => [0, 5, 0, 0, -1, 2, partial]
         CL.TAKE p 'total 5' COST 9 PARTIAL => [1, 5, 0, -1, -1, 0, limited]
         CL.TAKE f 1/1h COST 3 FORCE => [0, 1, 0, 0, 10800000, 3, forced]
         CL.TAKE f 1/1h => [1, 1, 0, ~10800000, ~10800000, 0, limited]
         CL.TAKE b 1/1h MAXWAIT 150m => [0, 1, 0, 0, 3600000, 1, ok]
         CL.TAKE b 1/1h MAXWAIT 150m => [0, 1, 0, ~3600000, ~7200000, 1, booked]
         CL.TAKE b 1/1h MAXWAIT 9000000 => [0, 1, 0, ~7200000, ~10800000, 1, booked]
         CL.TAKE b 1/1h MAXWAIT 150m => [1, 1, 0, ~1800000, ~10800000, 0, limited]
         CL.TAKE s 'total 1 shadow' => [0, 1, 0, 0, -1, 1, ok]
         CL.TAKE s 'total 1 shadow' COST 7 => [0, 1, 0, 0, -1, 7, shadow]
         CL.TAKE s 'total 2' => [0, 2, 0, 0, -1, 1, ok]
         CL.TAKE l 'fixed 1/1ms lockout=1h' => [0, 1, 0, 0, 3600000, 1, ok]
         CL.TAKE l 'fixed 1/1ms lockout=1h' => [1, 1, 0, ~3600000, ~3600000, 0, locked]
         CL.TAKE w 'fixed 10/1s warmup=10d' COST 2 => [1, 1, 1, ~172800000, 0, 0, limited]",
    );
}

#[test]
fn a_changed_limit_takes_effect_at_once() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.TAKE k 'fixed 10/1h' COST 6 => [0, 10, 4, 0, 3600000, 6, ok]
         CL.TAKE k 'sliding 6/1d' => [1, 6, 0, ~86400000, ~86400000, 0, limited]
         PTTL k => ~86400000
         CL.TAKE k off COST 5 => [0, -1, -1, 0, 0, 5, ok]
         CL.TAKE k 'total 20' => [0, 20, 13, 0, -1, 1, ok]
         PTTL k => -1
         EXPIRE k 5000
         CL.TAKE k 'total 20' ID a => [0, 20, 12, 0, -1, 1, ok]
         TTL k => ~5000
         CL.TAKE k 100/100d => [0, 100, 91, 0, *, 1, ok]
         CL.TAKE k 5/5d => [0, 5, 4, 0, *, 1, ok]
         CL.TAKE k stock !! in use as gcra and can't change to stock
         CL.TAKE k 'concurrent 1' ID b HOLD 1s !! can't change to concurrent",
    );
}

#[test]
fn a_timed_key_is_gone_within_a_second_of_its_state() {
    let (_server, mut client) = Server::with_client();
    for rule in &RULES[..4] {
        let before_ms = client.now_ms();
        let reset_ms = client.ok(&format!("CL.TAKE '{rule}' '{rule}'"))[4].int();
        let full_ms = before_ms + reset_ms..client.now_ms() + reset_ms + 1_000;
        assert!(full_ms.contains(&expires_at(&mut client, rule).unwrap()), "{rule}");
    }
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let (_server, mut client) = Server::with_client();
    client.script("CL.TAKE k 5/1h\nMSET text hello counter 5\nHSET hash a 1\nZADD zset 0 a");
    let before = contents(&mut client);
    client.script(
        "CL.TAKE k 100/60 !! '60' needs a unit
         CL.TAKE k 100/month !! calendar
         CL.TAKE k sliding 5/1h !! put it in quotes
         CL.TAKE k @api !! no policy api
         CL.TAKE k 5/1h COST -1 !! COST must be
         CL.TAKE k 5/1h COST 1000000000000001 !! COST must be
         CL.TAKE k 5/1h PARTIAL FORCE !! only one of
         CL.TAKE k 5/1h HOLD 1s !! need an ID
         CL.TAKE k 5/1h ID '' !! 1 to 256 bytes
         CL.TAKE k 5/1h ID a HOLD soon !! HOLD: 'soon'
         CL.TAKE k 'fixed 5/1h' MAXWAIT 1s !! MAXWAIT is for gcra
         CL.TAKE new stock FORCE !! FORCE is not for stock
         CL.TAKE new 'concurrent 1' ID a !! needs ID and HOLD
         CL.PEEK k 5/1h FORCE !! unknown option 'FORCE'
         CL.TAKE text 5/1h !! something other than a limit's state
         CL.TAKE counter off !! something other than a limit's state
         CL.TAKE hash 5/1h !! WRONGTYPE
         CL.TAKE zset 5/1h !! WRONGTYPE
         CL.INFO text !! something other than
         CL.INFO hash !! WRONGTYPE
         CL.MTAKE 2 k new 5/1h 1 5/60 1 !! (key 'new')
         CL.MTAKE 2 k hash 5/1h 1 5/1h 1 !! WRONGTYPE
         CL.MTAKE 2 k new 5/1h 1 5/1h x !! cost must be
         CL.MTAKE 2 k k 5/1h 1 5/1h 1 !! given twice
         CL.MTAKE 1 k 5/1h 1 PARTIAL !! unknown option
         CL.MPEEK 1 k 5/1h 1 FORCE !! the options here are LEAVE, DETAIL",
    );
    client.expect_error(&format!("CL.TAKE k '{:513}'", "5/1h"), "at most 512 bytes");
    client.expect_error(&format!("CL.TAKE k 5/1h ID {}", "i".repeat(257)), "1 to 256 bytes");
    assert_same_contents(&mut client, &before);
}

#[test]
fn damaged_state_is_an_error_and_stays_as_it_is() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.TAKE flipped 'total 1'
         SETBIT flipped 150 1
         CL.TAKE longer 'total 1'
         APPEND longer x
         CL.TAKE newer 'total 1'
         SETRANGE newer 4 9
         SET shorter WEIR",
    );
    client.pipeline((0..20).map(|n| format!("CL.TAKE thinned 'total 20' ID {n}")));
    client.ok("ZPOPMAX thinned");
    let before = contents(&mut client);
    for (key, words) in [
        ("flipped", "damaged"),
        ("longer", "damaged"),
        ("shorter", "damaged"),
        ("thinned", "damaged"),
        ("newer", "needs a newer Weir"),
    ] {
        for line in
            ["TAKE {} 'total 1'", "PEEK {} off", "INFO {}", "RELEASE 1 {} a", "STOCK {} SET 1"]
        {
            client.expect_error(&format!("CL.{}", line.replace("{}", key)), words);
        }
    }
    assert_same_contents(&mut client, &before);
}

#[test]
fn a_batch_says_which_limits_refused_and_how_long_to_wait() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.MTAKE 3 a b c 1/1h 1 'fixed 2/2h' 2 'total 9' 3 => [0, 0, [[0, 1, 0, 0, 3600000, 1, ok], [0, 2, 0, 0, 7200000, 2, ok], [0, 9, 6, 0, -1, 3, ok]]]
         CL.MTAKE 3 a b c 1/1h 1 'fixed 2/2h' 2 'total 9' 3 => [1, ~7200000, [[1, 1, 0, ~3600000, *, 0, limited], [1, 2, 0, ~7200000, *, 0, limited], [0, 9, 6, 0, -1, 0, ok]]]
         CL.MPEEK 2 a c 1/1h 1 'total 9' 7 => [1, -1, [[1, 1, 0, ~3600000, *, 0, limited], [1, 9, 6, -1, -1, 0, limited]]]
         CL.MTAKE 2 a c 1/1h 1 'total 9' 1 FORCE => [0, 0, [[0, 1, 0, 0, ~7200000, 1, forced], [0, 9, 5, 0, -1, 1, ok]]]",
    );
}

#[test]
fn concurrent_batches_never_charge_in_part() {
    let server = Launch::weir().start();
    let limits = "'sliding 20/1d' 1 '1/1w burst=900' 2 'total 150' 1";
    let allowed = in_parallel(20, |index| {
        let mut client = server.client();
        let line = format!("CL.MTAKE 3 user{} site global {limits}", index % 10);
        (0..50).filter(|_| client.ok(&line).is_allowed()).count() as i64
    });
    let mut client = server.client();
    let mut used = |key: &str| match client.ok(&format!("CL.INFO {key}")) {
        crate::harness::Reply::Nil => 0,
        state => state.field("used").int(),
    };
    assert_eq!((allowed.iter().sum(), used("global"), used("site")), (150, 150, 300));
    for user in 0..10 {
        assert_eq!(used(&format!("user{user}")), allowed[user] + allowed[user + 10]);
    }
}

#[test]
fn info_names_a_keys_fields() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.INFO none => nil
         CL.INCR n 5 EX 100
         CL.INFO n => [type, integer, value, 5, ttl_ms, ~100000]
         CL.TAKE k 'fixed 2 per hour lockout=1d' COST 2 ID cart HOLD 10m
         CL.INFO k => [type, fixed, rule, fixed 2/1h, limit, 2, used, 2, remaining, 0, reset_ms, ~86400000, locked_ms, ~86400000, ttl_ms, ~86400000, format, 2, ids, 1, holds, 1, held, 2, next_holds, [[cart, 2, ~600000]], rules, [[fixed 2/1h, 2, 2, 0, ~3600000]]]
         HELLO 3",
    );
    let shape = if Launch::is_at_least([7, 0]) {
        "{type, integer, value, 5, ttl_ms, *}"
    } else {
        "[type, integer, value, 5, ttl_ms, *]"
    };
    client.expect("CL.INFO n", shape);
}

#[test]
fn a_warm_up_does_not_follow_the_wall_clock() {
    let (server, mut client) = Server::with_stopped_clock();
    server.set_clock(-3_600_000);
    let take = "CL.TAKE new '1000/1s warmup=30s' COST 10";
    let wait_ms = client.ok(take)[3].int();
    assert!(wait_ms <= 300);
    std::thread::sleep(std::time::Duration::from_millis(wait_ms as u64 + 1));
    assert!(client.ok("CL.TAKE other '1000/1s warmup=30s' COST 10").is_allowed());
}

#[test]
fn a_rule_that_this_build_does_not_know_is_a_newer_weirs() {
    let (_server, mut client) = Server::with_client();
    let mut header = [&b"WEIR\x01\0"[..], &[1; 8], b"\0Z\x05"].concat();
    header.extend((xxhash_rust::xxh3::xxh3_64(&header) as u32).to_be_bytes());
    client.run_words(&[&b"SET"[..], b"k", &header]);
    client.expect_error("CL.TAKE k 1/s", "a newer Weir wrote");
}
