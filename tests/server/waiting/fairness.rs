//! Sharing one limit: priorities, tenants, a reserve, and the supplier's word.

use super::{assert_gets, await_waiting, waiter};
use crate::defaults::play;
use crate::harness::{Client, Server, eventually};

/// Puts callers in line for an empty stock, each with its name as its id.
fn line_up(server: &Server, callers: &[(&str, &str)]) -> Vec<Client> {
    server.client().ok("CL.STOCK k SET 0");
    let join = |(name, options): &(&str, &str)| {
        waiter(server, &format!("CL.TAKE k stock ID {name} BLOCK 1m {options}"))
    };
    callers.iter().map(join).collect()
}

/// Adds units one by one until so many callers are served, and gives their names in that order.
fn serve(server: &Server, callers: &[(&str, &str)], count: usize) -> String {
    let mut client = server.client();
    let mut served = Vec::new();
    while served.len() < count {
        client.ok("CL.STOCK k ADD 1");
        client.let_pass_ms(5);
        for (name, _) in callers {
            if !served.contains(name) && !client.ok(&format!("CL.HOLDS k ID {name}")).is("nil") {
                served.push(*name);
            }
        }
    }
    served.join(" ")
}

#[test]
fn a_lower_priority_is_served_first_and_a_plain_take_counts_as_a_3() {
    let (server, mut client) = Server::with_client();
    let callers = [("e", "PRIORITY 5"), ("c1", ""), ("a", "PRIORITY 1"), ("c2", "PRIORITY 3")];
    let _waiting = line_up(&server, &callers);
    assert_eq!(serve(&server, &callers, 4), "a c1 c2 e");

    let _batch = waiter(&server, "CL.TAKE k stock COST 9 BLOCK 1m PRIORITY 4");
    client.script("CL.STOCK k ADD 3\nCL.TAKE k stock => [0, *, 2, 0, -1, 1, ok]");
    let _usual = waiter(&server, "CL.TAKE k stock COST 9 BLOCK 1m");
    client.script(
        "CL.TAKE k stock => [1, *, 2, *, -1, 0, limited]
         CL.TAKE k stock BLOCK 1m PRIORITY 2 => [0, *, 1, 0, -1, 1, ok]",
    );
}

#[test]
fn tenants_get_units_by_their_weights_and_a_newcomer_passes_a_backlog() {
    let (server, _client) = Server::with_client();
    let backlog = ["n1", "n2", "n3", "n4", "n5"].map(|name| (name, ""));
    let heavy = ["h1", "h2", "h3", "h4"].map(|name| (name, "TENANT heavy WEIGHT 2"));
    let costly = ["c1", "c2"].map(|name| (name, "TENANT costly COST 3"));
    let callers = [&backlog[..], &heavy, &costly].concat();
    let _waiting = line_up(&server, &callers);
    assert_eq!(serve(&server, &callers, 11), "h1 n1 h2 h3 n2 h4 n3 c1 n4 n5 c2");
}

#[test]
fn a_tenant_that_its_own_cap_stops_holds_up_no_other() {
    let (server, mut client) = Server::with_client();
    client.script("CL.STOCK k SET 0\nCL.TAKE cap 1/1d");
    let _capped = waiter(&server, "CL.MTAKE 2 cap k 1/1d 1 stock 1 BLOCK 2d TENANT a");
    let mut free = waiter(&server, "CL.TAKE k stock BLOCK 1m TENANT b");
    client.ok("CL.STOCK k ADD 1");
    assert_gets(&mut free, "[0, 1, 0, 0, -1, 1, ok]");
}

#[test]
fn callers_who_give_up_cost_their_tenant_nothing() {
    let (server, _client) = Server::with_client();
    let names: Vec<_> = (0..20).map(|number| format!("q{number}")).collect();
    let stayers = [("a1", "TENANT a"), ("b1", "TENANT b"), ("b2", "TENANT b"), ("b3", "TENANT b")];
    let quitters =
        line_up(&server, &Vec::from_iter(names.iter().map(|name| (&name[..], "TENANT a"))));
    let _waiting = line_up(&server, &stayers);
    drop(quitters);
    await_waiting(&server, 4);
    assert!(serve(&server, &stayers, 2).contains("a1"));
}

#[test]
fn a_reserve_is_left_of_every_enforced_rule() {
    play(
        "CL.TAKE k '10/10s and 100/d and 1/d shadow' COST 7 LEAVE 3 => [0, 10, 3, 0, *, 7, shadow]
         CL.TAKE k '10/10s and 100/d' LEAVE 3 => [1, 10, 3, 1000, *, 0, limited]
         CL.PEEK k '10/10s and 100/d' LEAVE 25% => [1, 10, 3, 1000, *, 0, limited]
         CL.PEEK k '10/10s and 100/d' COST 8 LEAVE 3 => [1, 10, 3, -1, *, 0, never]
         CL.TAKE k '10/10s and 100/d' COST 9 LEAVE 1 PARTIAL => [0, 10, 1, 0, *, 2, partial]
         CL.MTAKE 2 k j '10/10s and 100/d' 1 'total 9' 1 LEAVE 1 => [1, 1000, [[1, 10, 1, 1000, *, 0, limited], [0, 9, 9, 0, 0, 0, ok]]]
         CL.TAKE k '10/10s and 100/d' => [0, 10, 0, 0, *, 1, ok]
         CL.TAKE paced '19/s burst=1' LEAVE 10% => [0, 1, 0, 0, *, 1, ok]",
    );
}

#[test]
fn a_waiter_that_only_its_reserve_stops_holds_up_only_its_like() {
    let (server, mut client) = Server::with_client();
    client.ok("CL.STOCK k SET 5");
    let mut first = waiter(&server, "CL.TAKE k stock COST 2 LEAVE 5 BLOCK 1m");
    client.ok("CL.STOCK k ADD 1");
    let mut second = waiter(&server, "CL.TAKE k stock LEAVE 5 BLOCK 1m");
    client.script(
        "CL.TAKE k stock => [0, 6, 5, 0, -1, 1, ok]
         CL.TAKE k stock LEAVE 4 BLOCK 1m => [0, 6, 4, 0, -1, 1, ok]
         CL.STOCK k ADD 3",
    );
    assert_gets(&mut first, "[0, 9, 5, 0, -1, 2, ok]");
    client.ok("CL.STOCK k ADD 1");
    assert_gets(&mut second, "[0, 10, 5, 0, -1, 1, ok]");
}

#[test]
fn a_drain_only_takes_and_is_no_decision() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.DRAIN k '100/h lockout=1d' LEAVE 40 => 60
         CL.DRAIN k '100/h lockout=1d' LEAVE 70 => 0",
    );
    let _ahead = waiter(&server, "CL.TAKE k '100/h lockout=1d' COST 50 BLOCK 1d");
    client.script(
        "CL.DRAIN k '100/h lockout=1d' LEAVE 0 => 40
         CL.DRAIN free off LEAVE 0 => 0",
    );
    assert!(client.ok("CL.INFO k").field("locked_ms").is("0"));
    eventually("nothing is counted", || client.info("weir", "weir_allowed") == "0");
    client.expect_error("CL.DRAIN seats stock LEAVE 0", "can't be drained");
}

#[test]
fn options_that_would_do_nothing_are_errors() {
    let (_server, mut client) = Server::with_client();
    for (options, words) in [
        ("PRIORITY 1", "needs BLOCK"),
        ("TENANT a", "needs BLOCK"),
        ("BLOCK 1s WEIGHT 2", "needs TENANT"),
        ("BLOCK 1s PRIORITY 6", "from 1 to 5"),
        ("BLOCK 1s TENANT a WEIGHT 1001", "from 1 to 1000"),
        ("LEAVE 101%", "up to 100%"),
        ("LEAVE 1 FORCE", "can't go with FORCE"),
    ] {
        client.expect_error(&format!("CL.TAKE k 5/s {options}"), words);
    }
}
