//! A caller of several keys neither starves nor shuts a key that it shares with others.

use super::{await_waiting, waiter};
use crate::harness::{Client, Server, eventually};

/// Lets the stopped clock run to `at_ms`, and returns when the waiters have had their tries there.
/// A waiter of the test's own is due then too, and is served after them.
fn run_to(server: &Server, client: &mut Client, at_ms: i64, from_ms: i64) {
    let take = format!("CL.TAKE marker:{at_ms} 'fixed 1/{}ms'", at_ms - from_ms);
    client.ok(&take);
    let mut marker = waiter(server, &format!("{take} BLOCK 1d"));
    server.set_clock(at_ms);
    assert!(marker.receive().unwrap().is_allowed());
}

#[test]
fn waiters_whose_own_keys_are_an_hour_away_leave_a_shared_key_to_others_and_are_served() {
    let (server, mut client) = Server::with_stopped_clock();
    let waiters = ["ann", "bob"].map(|user| {
        client.ok(&format!("CL.TAKE {user} 'fixed 1/1h'"));
        waiter(&server, &format!("CL.MTAKE 2 {user} site 'fixed 1/1h' 1 2/1s 1 BLOCK 2h"))
    });
    for at_ms in (1_000..10_000).step_by(1_000) {
        client.expect("CL.TAKE site 2/1s COST 2", "[0, 2, 0, 0, 1000, 2, ok]");
        // A change of policy has every waiter try, here while the shared key is empty.
        client.ok(&format!("CL.POLICY SET other {at_ms}/1s"));
        run_to(&server, &mut client, at_ms - 999, at_ms - 1_000);
        run_to(&server, &mut client, at_ms, at_ms - 999);
    }
    server.set_clock(3_600_000);
    waiters.into_iter().for_each(|mut one| assert!(one.receive().unwrap().is_allowed()));
}

#[test]
fn nothing_is_kept_for_a_suspended_waiter() {
    let (server, mut client) = Server::with_stopped_clock();
    let slots = |id: &str| format!("CL.TAKE pool 'concurrent 2' COST 2 ID {id} HOLD 1h KEEP 0");
    client.ok(&slots("a"));
    let waiters = ["ann", "bob"].map(|user| {
        client.ok(&format!("CL.SUSPEND {user} FOREVER"));
        let claims = format!("9/1s 1 'concurrent 2' 1 ID {user} HOLD 1h BLOCK 1d");
        waiter(&server, &format!("CL.MTAKE 2 {user} pool {claims}"))
    });
    for at_ms in 0..4 {
        client.ok("CL.RELEASE 1 pool a");
        run_to(&server, &mut client, 2 * at_ms + 1, 2 * at_ms);
        assert!(client.ok(&slots("a")).is_allowed());
        client.ok(&format!("CL.POLICY SET other {at_ms}/1s"));
        run_to(&server, &mut client, 2 * at_ms + 2, 2 * at_ms + 1);
    }
    client.script("CL.RELEASE 1 pool a\nCL.RESUME ann\nCL.RESUME bob");
    waiters.into_iter().for_each(|mut one| assert!(one.receive().unwrap().is_allowed()));
}

#[test]
fn a_waiter_for_sold_out_stock_holds_a_shared_key_up_for_a_second_or_until_it_is_suspended() {
    for (line, at_ms) in [("PING", 1_000), ("CL.SUSPEND gone 1h", 1)] {
        let (server, mut client) = Server::with_stopped_clock();
        client.script("CL.STOCK gone SET 0\nCL.STOCK shared SET 4");
        let mut both = waiter(&server, "CL.MTAKE 2 shared gone stock 5 stock 1 BLOCK 1d");
        assert!(!client.ok("CL.TAKE shared stock").is_allowed());
        client.ok(line);
        server.set_clock(at_ms);
        eventually("the key is open", || client.ok("CL.TAKE shared stock").is_allowed());
        client.script("CL.RESUME gone\nCL.STOCK gone ADD 1\nCL.STOCK shared ADD 2");
        assert!(both.receive().unwrap().is_allowed());
        await_waiting(&server, 0);
    }
}
