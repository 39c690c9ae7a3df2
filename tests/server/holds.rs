//! Ids, holds, `stock` and `concurrent`.

use crate::harness::{Launch, Server, eventually};

#[test]
fn an_id_makes_a_take_safe_to_retry() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.TAKE k 'total 5' COST 9 ID a => [1, 5, 5, -1, 0, 0, never]
         CL.TAKE k 'total 5' COST 7 PARTIAL ID a => [0, 5, 0, 0, -1, 5, partial]
         CL.TAKE k 'total 5' COST 7 PARTIAL ID a => [0, 5, 0, 0, -1, 5, replayed]
         CL.TAKE k 'total 5' COST 2 ID a !! was used with cost 7, not 2
         CL.MTAKE 2 k other 'total 5' 7 'total 9' 7 ID a => [1, -1, [[1, 5, 0, -1, -1, 0, conflict], [1, 9, 9, -1, 0, 0, conflict]]]
         CL.RELEASE 1 k a => [1, settled]
         CL.RENEW 1 k a 1s => [1, settled]
         CL.TAKE turn 1/1h
         CL.TAKE turn 1/1h MAXWAIT 2h ID a => [0, 1, 0, ~3600000, *, 1, booked]
         CL.TAKE turn 1/1h MAXWAIT 2h ID a => [0, 1, 0, ~3600000, ~7200000, 1, replayed]
         CL.TAKE brief 'total 5' ID a KEEP 20",
    );
    client.await_reply("CL.TAKE brief 'total 5' ID a KEEP 0", "[0, 5, 3, 0, -1, 1, ok]");
    client.expect("TYPE brief", "string");
    for id in [&b"\0"[..], b"\0\0", b"\xff\r\n", &[0xff; 256]] {
        for reason in ["ok", "replayed"] {
            assert_eq!(
                client.run_words(&[b"CL.TAKE", &b"odd"[..], b"9/1d", b"ID", id]).reason(),
                reason
            );
        }
    }
}

#[test]
fn a_hold_ends_once_and_every_later_call_says_how() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.STOCK k SET 10 => [0, 10, 0, 0, ok]
         CL.TAKE k stock COST 4 ID a HOLD 1h => [0, 10, 6, 0, 3600000, 4, ok]
         CL.SETTLE 1 k a 5 !! can't settle for 5
         CL.SETTLE 2 k other a 3 3 => [1, unknown]
         CL.SETTLE 1 k a 3 => [0, ok]
         CL.SETTLE 1 k a 3 => [0, replayed]
         CL.SETTLE 1 k a 2 !! settled already, for 3
         CL.TAKE k stock COST 7 ID b HOLD 1m => [0, 10, 0, 0, -1, 7, ok]
         CL.RENEW 1 k b 1h => [0, ok]
         CL.TAKE k stock => [1, 10, 0, ~3600000, -1, 0, limited]
         CL.RELEASE 2 other k b => [0, ok]
         CL.RELEASE 1 k b => [0, replayed]
         CL.SETTLE 1 k b 1 => [1, released]
         CL.RENEW 1 k b 1h => [1, released]
         CL.TAKE k stock COST 7 ID b HOLD 1m => [1, 10, 7, -1, -1, 0, released]
         CL.RELEASE 1 k never => [1, unknown]
         CL.SETTLE 2 k other b 1 1 1 !! one actual cost for each
         CL.RELEASE 1 k a b !! one id must follow
         CL.RENEW 1 k a 0 !! duration:
         CL.MTAKE 3 k rate quota stock 7 'fixed 9/1d' 7 'total 9' 7 ID c HOLD 30",
    );
    client.await_reply("CL.PEEK k stock", "[0, 10, 7, 0, -1, 0, ok]");
    client.script(
        "CL.PEEK rate 'fixed 9/1d' => [0, 9, 2, 0, *, 0, ok]
         CL.PEEK quota 'total 9' => [0, 9, 9, 0, 0, 0, ok]
         CL.TAKE k stock COST 7 ID c HOLD 30 => [1, 10, 7, -1, -1, 0, expired]
         CL.RELEASE 1 k c => [1, expired]
         CL.RENEW 1 rate c 1h => [1, expired]
         CL.SETTLE 3 k rate quota c 1 1 1 => [1, expired]
         CL.SETTLE 2 rate quota c 4 4 => [0, ok]
         CL.MPEEK 2 rate quota 'fixed 9/1d' 1 'total 9' 1 => [0, 0, [[0, 9, 5, 0, *, 0, ok], [0, 9, 5, 0, -1, 0, ok]]]",
    );
}

#[test]
fn ids_work_in_either_encoding_of_a_sorted_set() {
    for (entries, bytes) in [(128, 64), (1, 0), (0, 64), (1_000, 1_000)] {
        let config = format!("zset-max-ziplist-entries {entries}\nzset-max-ziplist-value {bytes}");
        let server = Launch::weir().config(&config).start();
        let mut client = server.client();
        if entries == 0 && !Launch::is_at_least([7, 0]) {
            (0..16).for_each(|n| _ = client.ok(&format!("CL.TAKE k 99/1d ID {n}")));
            client.script("CL.TAKE k 99/1d ID a !! zset-max-ziplist-entries\nTYPE k => string");
            continue;
        }
        crate::samples::fill(&mut client);
        client.script(
            "CL.TAKE crowd 'calendar 50/year tz=America/Argentina/Buenos_Aires' ID 12345 HOLD 1h
             CL.RELEASE 1 crowd 12345 => [0, ok]
             ZCARD crowd => 39",
        );
    }
}

#[test]
fn stock_is_set_and_adjusted() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.TAKE k stock => [1, 0, 0, -1, -1, 0, missing]
         CL.STOCK k ADD 5 => [1, 0, 0, 0, missing]
         cl.stock k set 5 nx => [0, 5, 0, 0, ok]
         CL.STOCK k SET 9 NX => [1, 5, 0, 0, exists]
         EXPIRE k 5000
         CL.STOCK k ADD -6 => [1, 5, 0, 0, limited]
         CL.STOCK k ADD 2 ID truck => [0, 7, 0, 0, ok]
         CL.STOCK k ADD 2 ID truck => [0, 7, 0, 0, replayed]
         CL.STOCK k ADD -2 ID truck !! used for something else
         CL.TAKE k stock COST 2 ID truck !! used by CL.STOCK ADD
         CL.TAKE k stock => [0, 7, 6, 0, -1, 1, ok]
         CL.TAKE k stock COST 4 ID cart HOLD 1h
         CL.STOCK k SET 0 => [0, 0, 4, 1, ok]
         CL.RELEASE 1 k cart => [0, ok]
         CL.TAKE k stock => [1, 1, 0, -1, -1, 0, limited]
         TTL k => ~5000
         CL.TAKE k off !! in use as stock
         CL.STOCK k SET -1 !! n must be
         CL.STOCK k ADD 1000000000000001 !! n must be
         CL.STOCK k SET 1000000000000000 => [0, 1000000000000000, 0, 1, ok]
         CL.STOCK k ADD 1 !! at most 1000000000000000 unsold
         CL.STOCK k PUT 1 !! SET n or ADD n",
    );
}

#[test]
fn a_shortfall_that_was_sold_is_not_taken_from_later_stock() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.STOCK k SET 5
         CL.TAKE k stock COST 5 ID a HOLD 1h
         CL.STOCK k SET 0 => [0, 0, 5, 0, ok]
         CL.PEEK k stock => [1, 5, 0, -1, *, 0, limited]
         CL.SETTLE 1 k a 5 => [0, ok]
         CL.PEEK k stock => [1, 5, 0, -1, -1, 0, limited]
         CL.STOCK k ADD 3 => [0, 3, 0, 5, ok]",
    );
}

#[test]
fn a_key_that_exists_without_stock_is_not_mistaken_for_either() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.TAKE ids off ID a
         CL.TAKE ids stock ID a => [1, 0, 0, -1, -1, 0, missing]
         CL.STOCK ids SET 5 NX => [1, 0, 0, 0, exists]
         CL.STOCK ids SET 5 => [0, 5, 0, 0, ok]
         CL.TAKE locked 'fixed 1/1ms lockout=1h'",
    );
    client.let_pass_ms(2);
    client.expect_error("CL.STOCK locked SET 5", "in use as fixed");
}

#[test]
fn a_settle_survives_a_switch_of_policy() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.POLICY SET api off
         CL.TAKE k @api COST 5 ID a HOLD 1h => [0, -1, -1, 0, 0, 5, ok]
         CL.POLICY SET api 'concurrent 2'
         CL.TAKE k @api COST 2 ID b HOLD 1h => [0, 2, 0, 0, 3600000, 2, ok]
         CL.POLICY SET api 'concurrent 2 shadow'
         CL.TAKE k @api ID c HOLD 1h => [0, 2, 0, 0, *, 1, shadow]
         CL.SETTLE 1 k a 5 => [0, ok]
         CL.RELEASE 1 k c => [0, ok]
         CL.PEEK k 'concurrent 2' => [1, 2, 0, ~3600000, ~3600000, 0, limited]
         CL.SETTLE 1 k b 9 => [0, ok]
         CL.PEEK k 'concurrent 2' => [0, 2, 2, 0, 0, 0, ok]",
    );
}

#[test]
fn idle_keys_vanish_with_their_ids() {
    let (_server, mut client) = Server::with_client();
    for rule in ["5/100ms", "fixed 5/100ms", "sliding 5/100ms", "concurrent 5", "off"] {
        client.ok(&format!("CL.TAKE '{rule}' '{rule}' ID a HOLD 200 KEEP 100"));
        client.ok(&format!("CL.TAKE '{rule}' '{rule}' ID b HOLD 1h KEEP 100"));
        client.expect(&format!("CL.RELEASE 1 '{rule}' b"), "[0, ok]");
        assert!((0..1_300).contains(&client.ok(&format!("PTTL '{rule}'")).int()), "{rule}");
    }
    client.await_reply("KEYS *", "[]");
}

#[test]
fn a_take_that_fits_passes_when_many_holds_expire_at_once() {
    let (_server, mut client) = Server::with_client();
    client.ok("CL.STOCK k SET 3000");
    client.pipeline((0..3_000).map(|n| format!("CL.TAKE k stock ID {n} HOLD 1h")));
    client.ok("EVAL \"for n = 0, 2999 do redis.call('CL.RENEW', 1, KEYS[1], n, 2000) end\" 1 k");
    client.let_pass_ms(2_000);
    client.script(
        "CL.PEEK k stock COST 3000 => [0, 3000, 3000, 0, 0, 0, ok]
         CL.TAKE k stock => [0, 3000, *, 0, -1, 1, ok]
         CL.TAKE k stock COST 2999 => [0, 3000, 0, 0, -1, 2999, ok]",
    );
}

#[test]
fn holds_expire_on_time_on_a_promoted_replica() {
    let mut primary = Launch::weir().on_loopback().start();
    let replica = Launch::weir().replica_of(&primary);
    let mut client = primary.client();
    client.script("CL.STOCK k SET 2\nCL.TAKE k stock ID paid HOLD 1h");
    let earliest_ms = client.now_ms() + 1_500;
    client.ok("CL.TAKE k stock ID abandoned HOLD 1500");
    let latest_ms = client.now_ms() + 1_500;
    replica.catch_up_with(&primary);
    primary.kill();

    let mut client = replica.client();
    client.script("REPLICAOF NO ONE\nCL.SETTLE 1 k paid 1 => [0, ok]");
    eventually("the abandoned unit is back", || {
        let (asked_ms, is_back) = (client.now_ms(), client.ok("CL.TAKE k stock").is_allowed());
        assert!(if is_back { client.now_ms() >= earliest_ms } else { asked_ms < latest_ms });
        is_back
    });
    client.expect("CL.STOCK k ADD 0", "[0, 0, 0, 2, ok]");
}

#[test]
fn a_cancelled_order_is_refunded_on_every_key_or_none() {
    let (_server, mut client) = Server::with_client();
    client.script(
        "CL.STOCK seats SET 5
         CL.MTAKE 2 seats buyer stock 3 'total 4' 3 ID order HOLD 1h
         CL.REFUND 2 seats buyer order => [1, held]
         CL.SETTLE 2 seats buyer order 3 3
         CL.REFUND 3 seats buyer other order => [1, unknown]
         CL.REFUND 2 seats buyer order 1 4 !! can't raise that to 4 (key 'buyer')
         CL.REFUND 2 seats buyer order 1 1 1 !! one actual cost for each
         CL.STOCK seats ADD 0 => [0, 2, 0, 3, ok]
         CL.REFUND 2 seats buyer order 1 1 => [0, ok]
         CL.REFUND 2 seats buyer order 1 1 => [0, replayed]
         CL.SETTLE 2 seats buyer order 3 3 => [0, replayed]
         CL.STOCK seats ADD 0 => [0, 4, 0, 1, ok]
         CL.HOLDS seats ID order => [order, settled, 1, ~604800000]
         CL.REFUND 2 seats buyer order => [0, ok]
         CL.PEEK buyer 'total 4' => [0, 4, 4, 0, 0, 0, ok]",
    );
}

#[test]
fn holds_are_listed_by_deadline_in_pages_and_found_by_id() {
    for count in [9, 250] {
        let (server, mut client) = Server::with_stopped_clock();
        client.script(
            "CL.HOLDS k => [0, []]\nCL.HOLDS k ID a => nil\nCL.TAKE k 'total 999' ID brief HOLD 1",
        );
        client
            .pipeline((0..count).map(|n| {
                format!("CL.TAKE k 'total 999' COST 2 ID '{n:03} x' HOLD {}s", 9 + n / 2)
            }));
        server.set_clock(1_000);
        let (mut cursor, mut listed) = ("0".to_owned(), Vec::new());
        while cursor != "0" || listed.is_empty() {
            let page = client.ok(&format!("CL.HOLDS k AFTER {cursor} COUNT 3"));
            listed.extend(page[1].items().iter().map(|hold| hold.to_string()));
            cursor = page[0].to_string();
        }
        let expected =
            (0..count).map(|n| format!("[{n:03} x, held, 2, {}]", 8_000 + n / 2 * 1_000));
        assert_eq!(listed, expected.collect::<Vec<_>>());
        assert_eq!(client.ok("CL.HOLDS k")[1].items().len(), count.min(100));
        client.script(
            "CL.HOLDS k ID brief => [brief, expired, 1, 299001]
             CL.RELEASE 1 k '000 x'
             CL.HOLDS k ID '000 x' => [000 x, released, 2, 300000]
             CL.HOLDS k COUNT 1001 !! from 1 to 1000
             CL.HOLDS k AFTER 5-xyz !! a cursor that CL.HOLDS gave
             CL.HOLDS k ID a COUNT 1 !! not both",
        );
    }
}
