//! Waiters are served in order, as soon as their units come.

use super::{assert_gets, await_waiting, waiter};
use crate::harness::{Launch, Server, eventually};

#[test]
fn a_large_cost_is_not_overtaken() {
    let (server, mut client) = Server::with_client();
    client.script("CL.STOCK k SET 10\nCL.TAKE k stock COST 9");
    let mut large = waiter(&server, "CL.TAKE k stock COST 3 BLOCK 1m");
    let mut small =
        waiter(&server, "CL.MTAKE 2 k free stock 1 5/1h 1 BLOCK 1m ID a HOLD 1m DETAIL");
    client.script(
        "CL.TAKE k stock => [1, 10, 1, *, -1, 0, limited]
         CL.PEEK k stock => [1, 10, 1, *, -1, 0, limited]
         CL.TAKE k stock COST 5 PARTIAL => [1, 10, 1, *, -1, 0, limited]
         CL.TAKE k stock COST 0 => [0, 10, 1, 0, -1, 0, ok]
         CL.TAKE free 5/1h => [0, 5, 4, 0, *, 1, ok]
         CL.STOCK k ADD 2",
    );
    assert_gets(&mut large, "[0, 12, 0, 0, -1, 3, ok]");
    await_waiting(&server, 1);
    client.ok("CL.STOCK k ADD 1");
    assert!(small.receive().unwrap().is_allowed());
    client.expect("CL.HOLDS k ID a", "[a, held, 1, ~60000]");
    let counted = client.ok("CL.STATS");
    assert!(
        counted.field("(other)").is("[allowed, 6, refused, 2, shadowed, 0, units, 15]"),
        "{counted}"
    );
}

#[test]
fn time_wakes_a_waiter_under_every_rule() {
    for (rule, ms) in [
        ("1/1s", 1_000),
        ("fixed 1/2s", 2_000),
        ("sliding 1/3s", 3_000),
        ("calendar 1/minute", 60_000),
        ("total 1", 500),
        ("concurrent 1", 500),
    ] {
        let (server, mut client) = Server::with_stopped_clock();
        client.ok(&format!("CL.TAKE k '{rule}' ID a HOLD 500 KEEP 0"));
        let mut next = waiter(&server, &format!("CL.TAKE k '{rule}' ID b HOLD 9s BLOCK 1m"));
        server.set_clock(ms - 1);
        client.expect("CL.HOLDS k ID b", "nil");
        server.set_clock(ms);
        assert_gets(&mut next, "[0, 1, 0, 0, *, 1, ok]");
        client.expect("CL.HOLDS k ID b", "[b, held, 1, 9000]");
    }
}

/// The clock stands still, so no look by the timer could have served them.
#[test]
fn each_command_that_frees_units_wakes_a_waiter_at_once() {
    for (before, limit, freeing) in [
        ("CL.TAKE k 'concurrent 1' ID a HOLD 1h", "'concurrent 1'", "CL.RELEASE 1 k a"),
        ("CL.TAKE k 1/1d ID a HOLD 1h", "1/1d", "CL.SETTLE 1 k a 0"),
        ("CL.TAKE k 'total 1' ID a", "'total 1'", "CL.REFUND 1 k a"),
        ("CL.TAKE k 'total 1'", "'total 1'", "CL.CREDIT k 'total 1' 1"),
        ("CL.TAKE k 'total 1'", "'total 1'", "CL.RESET k"),
        ("CL.TAKE k 'total 1'", "'total 1'", "CL.OVERRIDE k SET off"),
        ("CL.TAKE k 'total 1'", "'@api total 1'", "CL.POLICY SET api 'total 2'"),
        ("CL.TAKE k 'total 1'", "'@api total 1'", "CL.SHARE weir:policies SET api off"),
        ("CL.SUSPEND k FOREVER", "5/1s", "CL.RESUME k"),
        (
            "CL.TAKE k 'total 1' ID a HOLD 1h",
            "'total 1'",
            "CL.TAKE k 'total 1' COST 0 ID a HOLD 1h AMEND",
        ),
        ("PING", "stock", "CL.STOCK k SET 1"),
        ("CL.STOCK k SET 0", "stock", "CL.STOCK k ADD 1"),
    ] {
        let (server, mut client) = Server::with_stopped_clock();
        client.ok(before);
        let mut next = waiter(&server, &format!("CL.TAKE k {limit} ID b HOLD 1h BLOCK 1m"));
        client.ok(freeing);
        assert!(next.receive().unwrap().is_allowed(), "{freeing}");
    }
}

#[test]
fn a_wait_ends_in_the_usual_refusal_and_a_hopeless_one_never_starts() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.TAKE timed 1/1h
         CL.TAKE timed 1/1h BLOCK 59m => [1, 1, 0, 3600000, 3600000, 0, limited]
         CL.TAKE timed 1/1h COST 2 BLOCK 1d => [1, 1, 0, -1, 3600000, 0, never]
         CL.SUSPEND banned 1m
         CL.TAKE banned 'total 1' COST 2 BLOCK 1d => [1, 1, 0, -1, 60000, 0, suspended]
         CL.TAKE k 'total 1' ID gone HOLD 1h
         CL.RELEASE 1 k gone
         CL.TAKE k 'total 1' ID a HOLD 1h
         CL.TAKE k 'total 1' ID gone HOLD 1h BLOCK 1d => [1, 1, 0, -1, 3600000, 0, released]
         CL.TAKE k 'total 1' BLOCK 1s FORCE !! give only one of
         CL.TAKE k 'total 1' BLOCK 0 !! from 1 ms
         CL.PEEK k 'total 1' BLOCK 1s !! unknown option
         CL.STATS RESET",
    );
    let mut late = waiter(&server, "CL.TAKE k '@late total 1' BLOCK 5s");
    server.set_clock(5_001);
    assert_gets(&mut late, "[1, 1, 0, 3594999, 3594999, 0, limited]");
    assert!(
        client.ok("CL.STATS").field("late").is("[allowed, 0, refused, 1, shadowed, 0, units, 0]")
    );
    client.script("CL.RELEASE 1 k a\nCL.PEEK k 'total 1' => [0, 1, 1, 0, 0, 0, ok]");
}

#[test]
fn wait_covers_a_grant() {
    let primary = Launch::weir().on_loopback().start();
    let (replica, mut client) = (Launch::plain().replica_of(&primary), primary.client());
    client.script("CL.TAKE k 'total 1' ID a HOLD 1h\nWAIT 1 0 => 1");
    let mut next = waiter(&primary, "CL.TAKE k 'total 1' BLOCK 1m");
    // Whatever came before the grant is confirmed, so only the grant can keep WAIT from answering 1.
    eventually("the replica has confirmed everything", || {
        let offset = client.info("replication", "master_repl_offset");
        client.info("replication", "slave0").contains(&format!(",offset={offset},"))
    });
    replica.signal(libc::SIGSTOP);
    client.ok("CL.RELEASE 1 k a");
    assert_gets(&mut next, "[0, 1, 0, 0, -1, 1, ok]");
    if !Launch::is_at_least([7, 0]) {
        // As the manual says, Redis 6.2 notes how far a client has written only after a command.
        next.ok("PING");
    }
    next.expect("WAIT 1 100", "0");
    replica.signal(libc::SIGCONT);
    next.expect("WAIT 1 0", "1");
    assert_eq!(replica.client().ok("GET k"), client.ok("GET k"));
}

#[test]
fn a_waiter_who_is_not_first_hears_of_its_own_grant_and_of_its_own_policy() {
    let (server, mut client) = Server::with_stopped_clock();
    let take =
        |name: &str, id: &str| format!("CL.TAKE k '@{name} concurrent 1' ID {id} HOLD 1h BLOCK 1m");
    client.ok(&take("a", "first"));
    let [mut original, _next, mut retry, mut freed] =
        [("a", "b"), ("a", "c"), ("a", "b"), ("other", "d")]
            .map(|(name, id)| waiter(&server, &take(name, id)));
    client.ok("CL.RELEASE 1 k first");
    assert_gets(&mut original, "[0, 1, 0, 0, *, 1, ok]");
    assert_gets(&mut retry, "[0, 1, 0, 0, *, 1, replayed]");
    client.ok("CL.POLICY SET other off");
    assert_gets(&mut freed, "[0, -1, -1, 0, 0, 1, ok]");
    await_waiting(&server, 1);
}

#[test]
fn a_new_setting_wakes_a_waiter_without_a_tick() {
    if !Launch::is_at_least([7, 0]) {
        let (_server, mut client) = Server::with_client();
        return client.expect_error("CONFIG SET weir.policies api=off", "Unsupported");
    }
    let server = Launch::weir().with_debug_command().with_stopped_clock().start();
    let mut client = server.client();
    client.ok("CL.TAKE k 'total 1'");
    let mut next = waiter(&server, "CL.TAKE k '@api total 1' BLOCK 1m");
    client.script("DEBUG PAUSE-CRON 1\nCONFIG SET weir.policies api=off");
    assert_gets(&mut next, "[0, -1, -1, 0, 0, 1, ok]");
}

#[test]
fn a_wait_that_runs_out_is_told_how_the_key_stands_then() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script("CL.STOCK k SET 9\nCL.TAKE k stock COST 9\nCL.SUSPEND k FOREVER");
    let _first = waiter(&server, "CL.TAKE k stock COST 5 BLOCK 1m");
    let mut second = waiter(&server, "CL.TAKE k stock COST 4 BLOCK 5s");
    client.script("CL.RESUME k\nCL.STOCK k ADD 3");
    server.set_clock(5_000);
    assert_gets(&mut second, "[1, 12, 3, -1, -1, 0, limited]");
}

#[test]
fn a_key_that_becomes_short_for_a_caller_of_several_is_closed_from_then_on() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script("CL.STOCK a SET 1\nCL.TAKE a stock\nCL.STOCK b SET 6");
    let mut both = waiter(&server, "CL.MTAKE 2 a b stock 1 stock 5 BLOCK 1m");
    client.script(
        "CL.TAKE b stock COST 2 => [0, 6, 4, 0, -1, 2, ok]
         CL.TAKE b stock => [1, 6, 4, *, -1, 0, limited]
         CL.STOCK b ADD 1
         CL.STOCK a ADD 1",
    );
    assert!(both.receive().unwrap().is_allowed());
}

#[test]
fn a_late_timer_costs_a_bucket_without_a_burst_none_of_its_rate() {
    const TAKE: &str = "CL.TAKE k '700/s burst=1'";
    let (server, mut client) = Server::with_stopped_clock();
    client.ok(TAKE);
    let mut waiters = [(); 8].map(|()| waiter(&server, &format!("{TAKE} BLOCK 5s"))).into_iter();
    // A turn comes every 1.43 ms.
    for (at_ms, turns) in [(2, 1), (3, 1), (6, 2), (9, 2)] {
        server.set_clock(at_ms);
        for mut next in waiters.by_ref().take(turns) {
            assert_gets(&mut next, "[0, 1, 0, 0, 2, 1, ok]");
        }
        await_waiting(&server, waiters.len());
    }
    // After a pause they don't all go at once.
    server.set_clock(100);
    assert_gets(&mut waiters.next().unwrap(), "[0, 1, 0, 0, 2, 1, ok]");
    await_waiting(&server, 1);
}
