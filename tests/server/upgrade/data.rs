//! This build goes on from the data of each release.

use super::releases::{FIRST, LAST};
use super::replies::compare;
use crate::failures::load::{Load, reconnecting};
use crate::harness::eventually;
use fastrand::Rng;
use std::sync::Mutex;

/// Two servers of the released build get the same calls. One is upgraded, and they go on alike.
#[test]
fn an_rdb_and_an_aof_open_with_their_holds_locks_and_ids() {
    let forms = [(2, "", "SAVE"), (3, "appendonly yes\nappendfsync always", "PING")];
    for (release, (seed, config, save)) in
        [&FIRST, &LAST].into_iter().flat_map(|release| forms.map(|form| (release, form)))
    {
        let [old, mut new] =
            ["", config].map(|config| release.launch().config(config).with_stopped_clock().start());
        let (mut random, mut now_ms) = (Rng::with_seed(seed), 0);
        compare(release, [&old, &new], &mut random, &mut now_ms, 2_000);
        for server in [&old, &new] {
            let mut client = server.client();
            client.script("CL.STOCK sale SET 500\nCL.TAKE login 'fixed 1/1s lockout=1h..1d'");
            client.pipeline((0..300).map(|n| format!("CL.TAKE sale stock ID cart{n} HOLD 1h")));
            client.ok("CL.SETTLE 1 sale cart0 1");
            client.pipeline((0..4).map(|n| format!("CL.TAKE line 1/1h MAXWAIT 1d ID {n} HOLD 1d")));
        }
        new.client().ok(save);
        release.upgrade(&mut new);
        new.client().script(
            "CL.TAKE login 'fixed 1/1s lockout=1h..1d' => [1, 1, 0, 3600000, 3600000, 0, locked]
             CL.RELEASE 1 line 3
             CL.RELEASE 1 line 1
             CL.PEEK line 1/1h => [1, 1, 0, 10800000, 10800000, 0, limited]
             CL.SETTLE 1 sale cart0 1 => [0, replayed]
             CL.SETTLE 1 sale cart1 1 => [0, ok]
             CL.RELEASE 1 sale cart2 => [0, ok]
             CL.TAKE sale stock ID cart3 HOLD 1h => [0, 500, 201, 0, -1, 1, replayed]
             CL.STOCK sale ADD 0 => [0, 201, 297, 2, ok]",
        );
        compare(release, [&old, &new], &mut random, &mut now_ms, 4_000);
        new.set_clock(now_ms + 3_600_000);
        new.client().expect("CL.TAKE sale stock COST 498", "[0, 500, 0, 0, -1, 498, ok]");
    }
}

#[test]
fn a_hold_that_the_first_release_settled_late_can_be_refunded() {
    let mut server = FIRST.launch().with_stopped_clock().start();
    server.client().ok("CL.TAKE k 'total 5' COST 2 ID a HOLD 1s");
    server.set_clock(1_000);
    server.client().script("CL.SETTLE 1 k a 3 => [0, ok]\nSAVE");
    FIRST.upgrade(&mut server);
    server.client().script("CL.REFUND 1 k a\nCL.PEEK k 'total 5' => [0, 5, 5, 0, 0, 0, ok]");
}

#[test]
fn a_wallet_that_the_last_release_left_with_a_ttl_loses_that_at_its_next_write() {
    let mut server = LAST.launch().with_stopped_clock().start();
    server.client().script(
        "CL.CREDIT held 'total 0' 1000
         CL.TAKE held 'total 0' COST 1000 ID a HOLD 1h
         CL.OVERRIDE held SET 5/m FOR 1m
         CL.TAKE held 'total 0' COST 0
         CL.RELEASE 1 held a
         TTL held => ~2678401
         CL.CREDIT empty 'total 0' 10
         CL.OVERRIDE empty SET 600/m
         CL.TAKE empty 'total 0' COST 500 ID free
         CL.CREDIT promotion 'total 0' 10
         EXPIRE promotion 3600
         SAVE",
    );
    LAST.upgrade(&mut server);
    let mut client = server.client();
    assert!(client.ok("CL.INFO held").field("type").is("wallet"));
    client.script(
        "CL.TAKE held 'total 0' => [0, 1000, 999, 0, -1, 1, ok]
         TTL held => -1
         CL.TAKE empty 'total 0' => [1, 10, 0, -1, -1, 0, limited]
         CL.REFUND 1 empty free
         CL.CREDIT empty wallet 5 => [0, 15, 5, ok]
         CL.TAKE promotion 'total 0'
         TTL promotion => 3600",
    );
}

#[test]
fn the_manuals_upgrade_under_load_loses_no_count_or_hold() {
    let mut primary = LAST.launch().on_loopback().start();
    let mut replica = LAST.launch().on_loopback().replica_of(&primary);
    let socket = Mutex::new(primary.path("socket"));
    let connect = || reconnecting(|| socket.lock().unwrap().clone(), false);
    let records = Load::during(1, connect, |load| {
        LAST.upgrade(&mut replica);
        replica.await_link();
        load.await_progress();
        primary.client().await_reply("FAILOVER", "OK");
        eventually("the replica has taken over", || {
            replica.client().info("replication", "role") == "master"
        });
        *socket.lock().unwrap() = replica.path("socket");
        load.await_progress();
        primary.edit_config(|text| format!("{text}replicaof 127.0.0.1 {}\n", replica.port()));
        LAST.upgrade(&mut primary);
        primary.await_link();
        load.await_progress();
    });
    primary.catch_up_with(&replica);
    primary.client().ok("REPLICAOF NO ONE");
    records[0].assert_whole(&mut reconnecting(|| primary.path("socket"), false));
}
