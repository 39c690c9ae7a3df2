//! An operator's everyday jobs, and that what they set stays with the key.

use crate::harness::{Client, Cluster, Launch, Server, assert_same_contents, contents};

#[test]
fn an_address_is_banned_for_a_day_under_any_limit() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.SUSPEND ip 1d => 86400000
         CL.TAKE ip 5/1s => [1, 5, 0, 86400000, 86400000, 0, suspended]
         CL.PEEK ip off => [1, -1, -1, 86400000, 86400000, 0, suspended]
         CL.TAKE ip '5/1s shadow' COST 0 => [1, 5, 0, 86400000, 86400000, 0, suspended]
         CL.SUSPEND other Forever => -1
         CL.TAKE other 5/1s => [1, 5, 0, -1, -1, 0, suspended]
         CL.RESUME other => 1
         CL.RESUME other => 0
         EXISTS other => 0
         CL.SUSPEND ip 0 !! from 1 ms
         CL.INCR counter
         CL.SUSPEND counter 1d !! something other than a limit's state",
    );
    assert!(client.ok("CL.INFO ip").field("suspended_ms").is("86400000"));
    server.set_clock(86_400_000);
    client.expect("CL.TAKE ip 5/1s", "[0, 5, 4, 0, 200, 1, ok]");
}

#[test]
fn twelve_workers_pause_an_upstream_once_and_their_holds_still_end() {
    let (server, mut client) = Server::with_stopped_clock();
    client.ok("CL.TAKE upstream 100/1m ID a HOLD 1m");
    (0..12).for_each(|_| client.expect("CL.SUSPEND upstream 30s", "30000"));
    client.script(
        "CL.SUSPEND upstream 1s => 30000
         CL.TAKE upstream 100/1m ID a HOLD 1m => [0, 100, 0, 0, 30000, 1, replayed]
         CL.SETTLE 1 upstream a 1 => [0, ok]
         CL.TAKE upstream 100/1m FORCE => [0, 100, 0, 0, 30000, 1, forced]",
    );
    server.set_clock(30_000);
    client.expect("CL.TAKE upstream 100/1m", "[0, 100, 99, 0, 600, 1, ok]");
}

#[test]
fn a_negotiated_limit_comes_before_the_plans_policy() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.OVERRIDE acme SET 'fixed 500/1h' FOR 1m => OK
         CL.OVERRIDE office SET off => OK
         CL.TAKE office @plan => [0, -1, -1, 0, 0, 1, ok]
         CL.SHARE weir:policies SET plan 'fixed 5/1h'
         CL.TAKE acme @plan COST 4 DETAIL => [0, 500, 496, 0, 3600000, 4, ok, override, [[fixed 500/1h, 500, 3600000, 496, 3600000, 3600000]]]
         CL.OVERRIDE acme SET stock !! neither supplies nor replaces stock
         CL.OVERRIDE acme SET '@plan 9/s' !! and not both
         CL.OVERRIDE acme SET 'concurrent 1' !! in use as fixed
         CL.OVERRIDE acme SET 5/1s burst=9 !! put it in quotes
         CL.TAKE office stock => [1, 0, 0, -1, -1, 0, missing]
         CL.OVERRIDE office DEL => 1
         CL.OVERRIDE office DEL => 0
         CL.OVERRIDE sale SET 1/s
         CL.STOCK sale SET 5 NX => [0, 5, 0, 0, ok]",
    );
    assert!(client.ok("CL.INFO acme").field("override").is("fixed 500/1h"));
    assert!(client.ok("CL.STATS").field("plan").field("units").is("5"));
    server.set_clock(60_000);
    client.expect("CL.TAKE acme @plan", "[0, 5, 0, 0, 3540000, 1, ok]");
}

#[test]
fn extra_calls_are_granted_once_and_for_this_month_only() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.POLICY SET plan '9999/1s and calendar 100/month'
         CL.TAKE user @plan COST 100
         CL.CREDIT user @plan 1000 ID ticket KEEP 3d => [0, 1100, 1000, ok]
         CL.CREDIT user @plan 1000 ID ticket => [0, 1100, 1000, replayed]
         CL.CREDIT user @plan 999 ID ticket !! used for something else
         CL.TAKE user @plan COST 400 => [0, 1100, 600, 0, *, 400, ok]
         CL.CREDIT user @plan -601 => [1, 1100, 600, limited]
         CL.POLICY SET plan 'calendar 200/month'
         CL.CREDIT user @plan -100 => [0, 1100, 600, ok]
         CL.RESET user => 1
         CL.PEEK user @plan => [0, 800, 800, 0, 0, 0, ok]
         CL.CREDIT user 5/1s 1 !! use CL.OVERRIDE",
    );
    server.set_clock(86_400_000);
    client.expect("CL.CREDIT user @plan 1000 ID ticket", "[0, 800, 800, replayed]");
    server.set_clock(1_440_000_000);
    client.expect("CL.PEEK user @plan", "[0, 200, 200, 0, 0, 0, ok]");
}

#[test]
fn a_reset_lifts_a_lock_and_keeps_the_ids() {
    let (_server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.TAKE login 'fixed 2/1h lockout=1d' COST 2 ID a
         CL.RESET login => 1
         CL.TAKE login 'fixed 2/1h lockout=1d' => [0, 2, 1, 0, 3600000, 1, ok]
         CL.REFUND 1 login a => [0, ok]
         CL.TAKE login 'fixed 2/1h lockout=1d' COST 2 ID a => [0, 2, 1, 0, 3600000, 2, replayed]
         CL.RESET none => 0
         CL.STOCK sale SET 1
         CL.RESET sale !! can't be reset",
    );
}

#[test]
fn top_shows_who_consumes_most_and_whom_a_trial_would_refuse() {
    let (_server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.TAKE small '9/1s and 1/1h shadow'
         CL.TAKE small '9/1s and 1/1h shadow'
         CL.TAKE large 900/1s COST 500
         CL.TAKE large 900/1s COST 500
         CL.THROTTLE cell 9 1 1 7
         CL.TOP BY UNITS => [[large, 500], [cell, 7], [small, 2]]
         cl.top 1 by units => [[large, 500]]
         CL.TOP BY SHADOWED => [[small, 1]]
         CL.TOP 5 BY REFUSALS => [[large, 1]]
         CL.TOP BY size !! REFUSALS, UNITS or SHADOWED",
    );
}

fn set_controls(client: &mut Client) {
    client.script(
        "CL.SUSPEND {k}banned 1d
         CL.OVERRIDE {k}own SET 'fixed 7/1d and 99/1s lockout=1m'
         CL.CREDIT {k}wallet 'total 0' 40",
    );
}

fn assert_controls(client: &mut Client) {
    client.script(
        "CL.PEEK {k}banned 5/1s => [1, 5, 0, ~86400000, ~86400000, 0, suspended]
         CL.PEEK {k}own 5/1s => [0, 7, 7, 0, 0, 0, ok]
         CL.PEEK {k}wallet 'total 0' => [0, 40, 40, 0, 0, 0, ok]",
    );
}

#[test]
fn controls_survive_dump_and_restore_a_restart_and_a_failover() {
    let mut primary = Launch::weir().on_loopback().start();
    let [replica, bare] =
        [Launch::weir(), Launch::plain()].map(|launch| launch.replica_of(&primary));
    let mut client = primary.client();
    set_controls(&mut client);
    for key in ["{k}banned", "{k}own", "{k}wallet"] {
        let dump = client.ok(&format!("DUMP {key}"));
        assert!(
            client
                .run_words(&[b"RESTORE", key.as_bytes(), b"0", dump.bytes(), b"REPLACE"])
                .is("OK")
        );
    }
    assert_controls(&mut client);
    [&replica, &bare].iter().for_each(|server| server.catch_up_with(&primary));
    assert_same_contents(&mut bare.client(), &contents(&mut client));
    client.await_reply("SAVE", "OK");
    replica.client().ok("REPLICAOF NO ONE");
    assert_controls(&mut replica.client());
    primary.restart();
    assert_controls(&mut primary.client());
}

#[test]
fn controls_move_with_their_slot() {
    let cluster = Cluster::start(2, 0);
    set_controls(&mut cluster.owner_of("{k}").client());
    cluster.move_slot_by_keys("{k}own");
    assert_controls(&mut cluster.owner_of("{k}").client());
}

#[test]
fn credit_for_a_total_reaches_it_under_any_override() {
    for own in ["calendar 1000/month", "fixed 9/1s and 5/1s", "10/1s", "off", "total 7"] {
        let (server, mut client) = Server::with_stopped_clock();
        client.script(&format!(
            "CL.CREDIT w 'total 3' 100
             CL.OVERRIDE w SET '{own}' FOR 1s
             CL.TAKE w 'total 3' COST 0
             CL.CREDIT w 'total 3' 5000 ID paid => [0, *, *, ok]
             CL.CREDIT w 'total 3' 5000 ID paid => [0, *, *, replayed]"
        ));
        assert!(client.ok("CL.PEEK w 'total 3' DETAIL")[7].is("override"));
        server.set_clock(90 * 86_400_000);
        client.expect("CL.PEEK w 'total 3'", "[0, 5103, 5103, 0, 0, 0, ok]");
    }
}

#[test]
fn no_wait_ends_where_the_credit_or_the_override_that_the_cost_needs_is_gone() {
    let (_server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.CREDIT k 'fixed 3/2s' 3
         CL.TAKE k 'fixed 3/2s' COST 2
         CL.TAKE k 'fixed 3/2s' COST 5 => [1, 6, 4, -1, 2000, 0, limited]
         CL.PEEK k 'fixed 3/2s' DETAIL => [0, 6, 4, 0, 2000, 0, ok, inline, [[fixed 3/2s, 6, 2000, 4, -1, 2000]]]
         CL.SUSPEND k 1999
         CL.TAKE k 'fixed 3/2s' COST 4 => [1, 6, 0, 1999, 2000, 0, suspended]
         CL.SUSPEND k 2000
         CL.TAKE k 'fixed 3/2s' COST 4 => [1, 6, 0, -1, 2000, 0, suspended]
         CL.TAKE k 'fixed 3/2s' COST 3 => [1, 6, 0, 2000, 2000, 0, suspended]
         CL.OVERRIDE o SET 'fixed 6/2s' FOR 1s
         CL.TAKE o 'fixed 3/2s' COST 2 ID a HOLD 1h
         CL.TAKE o 'fixed 3/2s' COST 5 => [1, 6, 4, -1, 2000, 0, limited]
         CL.OVERRIDE c SET 'fixed 3/2s' FOR 1h
         CL.CREDIT c 1/1s 3
         CL.TAKE c 1/1s COST 2
         CL.TAKE c 1/1s COST 5 => [1, 6, 4, -1, 2000, 0, limited]",
    );
}
