//! `CL.INCR`, `CL.DECR` and `CL.MINCR`.

use crate::harness::{Launch, Reply, Server, assert_same_contents, contents, in_parallel};

#[test]
fn each_option_does_what_the_reference_says() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.INCR k => [0, 1, 1, -1, ok]
         INCRBY k 4 => 5
         cl.incr k +03 max 8 => [0, 8, 3, -1, ok]
         CL.INCR k MAX 8 => [1, 8, 0, -1, limited]
         CL.INCR k 5 SATURATE MAX 10 => [0, 10, 2, -1, partial]
         CL.INCR k MAX 3 SATURATE => [1, 10, 0, -1, limited]
         CL.DECR k 11 => [1, 10, 0, -1, limited]
         CL.DECR k 11 MIN -5 => [0, -1, 11, -1, ok]
         CL.INCR k IFEQ 0 => [1, -1, 0, -1, mismatch]
         CL.INCR k IFEQ -1 EX 100 => [0, 0, 1, 100000, ok]
         CL.INCR k PX 5 => [0, 1, 1, ~100000, ok]
         GET k => 1
         CL.INCR new XX => [1, 0, 0, -2, missing]
         CL.DECR new 6 INIT 5 EX 9 => [1, 5, 0, -2, limited]
         EXISTS new => 0
         CL.DECR new 2 INIT 5 => [0, 3, 2, -1, ok]
         CL.INCR added 0 INIT 7 => [0, 7, 0, -1, ok]
         GET added => 7
         SET top 9223372036854775807
         CL.INCR top => [1, 9223372036854775807, 0, -1, limited]
         CL.INCR top BIG => [0, 9223372036854775808, 1, -1, ok]
         CL.DECR top !! BIG
         CL.DECR top BIG => [0, 9223372036854775807, 1, -1, ok]
         DECR top => 9223372036854775806",
    );
    assert_eq!(
        client.ok("CL.INCR k BIG").items()[1..3],
        ["2", "1"].map(|text| Reply::Text(text.into()))
    );
}

/// Servers share one object among all keys with the same small integer.
#[test]
fn a_write_in_place_leaves_equal_values_alone() {
    let (_server, mut client) = Server::with_client();
    client.script("MSET a 5 b 5\nCOPY a c\nCL.INCR a\nSET d 5\nMGET a b c d => [6, 5, 5, 5]");
}

#[test]
fn a_batch_applies_every_delta_or_none() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "SET a 5
         CL.MINCR 2 a b -3 0 3 NONE EX 100 => [0, [[0, 2, 3, 100000, ok], [0, 3, 3, 100000, ok]]]
         CL.MINCR 3 c a b 1 none -3 0 3 5 => [1, [[0, 0, 0, -2, ok], [1, 2, 0, *, limited], [1, 3, 0, *, limited]]]
         CL.MINCR 2 a c 1 none 1 none XX => [1, [[0, 2, 0, *, ok], [1, 0, 0, -2, missing]]]
         CL.MINCR 1 a -9 none => [0, [[0, -7, 9, *, ok]]]
         MGET a b c => [-7, 3, nil]",
    );
    let batch = |count: usize| {
        let keys: Vec<_> = (0..count).map(|n| format!("k{n}")).collect();
        format!("CL.MINCR {count} {}{}", keys.join(" "), " 1 none".repeat(count))
    };
    client.expect_error(&batch(1_001), "from 1 to 1000");
    assert_eq!(client.ok(&batch(1_000))[1].items().len(), 1_000);
}

#[test]
fn bad_values_and_arguments_are_named_and_change_nothing() {
    let (_server, mut client) = Server::with_client();
    client.script("MSET good 1 text abc float 1.5 padded 007 empty '' huge 99999999999999999999\nHSET hash a 1");
    let before = contents(&mut client);
    let other = "something other than a counter";
    for (key, words) in [
        ("text", other),
        ("float", other),
        ("padded", other),
        ("empty", other),
        ("huge", "BIG"),
        ("hash", "WRONGTYPE"),
    ] {
        client.expect_error(&format!("CL.INCR {key} EX 5"), words);
        client.expect_error(&format!("CL.DECR {key}"), words);
        client.expect_error(&format!("CL.MINCR 3 good new {key} 1 none 1 none 1 none"), words);
        client.expect_error(
            &format!("CL.MINCR 2 {key} good 1 none 1 none"),
            &format!("(key '{key}')"),
        );
    }
    client.script(
        "CL.INCR good 1.5 !! n must be a whole number
         CL.INCR good -1 !! n must be 0 or more
         CL.INCR good 9223372036854775808 !! BIG
         CL.INCR good ten !! unknown option 'ten'
         CL.INCR good MIN 1 !! unknown option 'MIN'
         CL.INCR good MAX !! MAX needs a value
         CL.INCR good MAX 1e3 !! MAX must be
         CL.INCR good MAX 5 MAX 6 !! MAX is given twice
         CL.INCR good INIT 1 XX !! only one of INIT and XX
         CL.INCR good EX 0 !! EX must be
         CL.INCR good PX 9223372036854775807 !! PX must be
         CL.INCR good EX 1 PX 1 !! only one of EX and PX
         CL.MINCR 2 good new 1 none 1.5 none !! delta must be
         CL.MINCR 2 good new 1 none 1 max !! bound must be
         CL.MINCR 2 good new 1 none 1 !! needs a delta and a bound
         CL.MINCR 2 good good 1 none 1 none !! 'good' is given twice
         CL.MINCR 0 good 1 none !! numkeys
         CL.MINCR 9 good 1 none !! numkeys",
    );
    client.expect_error(&format!("CL.INCR good {} BIG", "9".repeat(4_001)), "4,000 digits");
    client.expect_error(&format!("CL.INCR good {} BIG", "9".repeat(4_000)), "4,000 digits");
    assert_same_contents(&mut client, &before);
}

#[test]
fn fifty_clients_with_ten_thousand_attempts_sell_exactly_a_hundred() {
    let (server, mut client) = Server::with_client();
    client.ok("SET units 100");
    let sold = in_parallel(50, |_| {
        let mut client = server.client();
        (0..200).filter(|_| client.ok("CL.DECR units XX").is_allowed()).count()
    });
    assert_eq!(sold.iter().sum::<usize>(), 100);
    client.expect("GET units", "0");
}

#[test]
fn concurrent_transfers_keep_the_sum() {
    let (server, mut client) = Server::with_client();
    client.ok("MSET a0 100 a1 100 a2 100 a3 100");
    let refused = in_parallel(16, |seed| {
        let (mut client, mut random) = (server.client(), fastrand::Rng::with_seed(seed as u64));
        let transfers = (0..300).map(|_| {
            let (from, amount) = (random.u8(0..4), random.u8(1..120));
            let to = (from + random.u8(1..4)) % 4;
            let reply = client.ok(&format!("CL.MINCR 2 a{to} a{from} {amount} 250 -{amount} 0 XX"));
            let balances = client.ok("MGET a0 a1 a2 a3");
            assert!(balances.items().iter().all(|balance| (0..=250).contains(&balance.int())));
            assert_eq!(balances.items().iter().map(Reply::int).sum::<i64>(), 400);
            reply.is_allowed()
        });
        transfers.filter(|is_allowed| !is_allowed).count()
    });
    assert!((1..4_800).contains(&refused.iter().sum::<usize>()));
}

#[test]
fn no_call_with_an_expiry_leaves_a_key_without_one() {
    let server = Launch::weir().start();
    in_parallel(8, |index| {
        let mut client = server.client();
        let line =
            ["CL.INCR k PX 2", "CL.DECR k INIT 9 MIN -99999 PX 1", "CL.MINCR 1 k 1 none PX 3"];
        for _ in 0..1_000 {
            client.ok(line[index % 3]);
            assert_ne!(client.ok("PTTL k").int(), -1);
        }
    });
}
