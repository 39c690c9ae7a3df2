//! AMEND and the cost `rest`. The core's simulations audit their arithmetic.

use crate::harness::{Launch, Server, assert_same_contents, contents};

#[test]
fn an_amend_changes_every_key_or_none_and_replicates() {
    let primary = Launch::weir().on_loopback().with_stopped_clock().start();
    let (replica, mut client) =
        (Launch::plain().with_stopped_clock().replica_of(&primary), primary.client());
    let cart = "ID cart HOLD 10m AMEND";
    client.script(&format!(
        "CL.STOCK a SET 5
         CL.STOCK b SET 5
         CL.MTAKE 2 a buyer stock 3 'total 4' 3 ID cart HOLD 1m KEEP 3d
         CL.MTAKE 2 a buyer stock 4 'total 4' 4 {cart} => [0, 0, [[0, 5, 1, 0, 600000, 4, ok], [0, 4, 0, 0, 600000, 4, ok]]]
         CL.MTAKE 2 a buyer stock 4 'total 4' 4 {cart} => [0, 0, [[0, 5, 1, 0, *, 4, replayed], [0, 4, 0, 0, *, 4, replayed]]]
         CL.MTAKE 2 a buyer stock 5 'total 4' 5 ID cart HOLD 1h AMEND => [1, *, [[0, 5, 1, 0, *, 0, ok], [1, 4, 0, *, *, 0, limited]]]
         CL.HOLDS a ID cart => [cart, held, 4, 600000]
         CL.SUSPEND buyer 1h
         CL.MTAKE 3 a b buyer stock 0 stock 2 'total 4' 2 {cart} => [0, 0, [[0, 5, 5, 0, 0, 0, ok], [0, 5, 3, 0, *, 2, ok], [0, 4, 0, 0, *, 2, ok]]]
         CL.TAKE buyer 'total 4' COST 3 {cart} => [1, 4, 0, 3600000, *, 0, suspended]
         CL.TAKE buyer 'total 4' COST 9 FORCE {cart} => [0, 4, 0, 0, *, 9, forced]
         CL.SETTLE 3 a b buyer cart 0 2 2 => [0, ok]
         CL.HOLDS buyer ID cart => [cart, settled, 2, 259200000]
         CL.MTAKE 2 b new stock 1 9/1m 1 {cart} => [1, -1, [[1, 5, 3, -1, -1, 0, settled], [0, 9, 9, 0, 0, 0, ok]]]
         CL.TAKE k 9/1m ID a AMEND !! give ID and HOLD
         CL.TAKE k 9/1m {cart} PARTIAL !! can't go with PARTIAL
         CL.TAKE k 9/1m {cart} MAXWAIT 1s !! can't go with
         CL.MTAKE 1 k 9/1m 1 {cart} BLOCK 1s !! can't go with"
    ));
    replica.catch_up_with(&primary);
    assert_same_contents(&mut replica.client(), &contents(&mut client));
}

#[test]
fn a_chain_pays_in_order_and_waits_for_whichever_key_time_refills() {
    let (server, mut client) = Server::with_stopped_clock();
    let chain = |cost: u32| format!("2 plan wallet 'fixed 10/1h' {cost} 'total 0' rest");
    let [four, nine, twenty] = [4, 9, 20].map(chain);
    client.script(&format!(
        "CL.CREDIT wallet 'total 0' 5
         CL.MTAKE {four} => [0, 0, [[0, 10, 6, 0, *, 4, ok], [0, 5, 5, 0, 0, 0, ok]]]
         CL.MTAKE {nine} ID a HOLD 1m => [0, 0, [[0, 10, 0, 0, *, 6, partial], [0, 5, 2, 0, *, 3, ok]]]
         CL.MTAKE {nine} ID a HOLD 1m => [0, 0, [[0, 10, 0, 0, *, 6, replayed], [0, 5, 2, 0, *, 3, replayed]]]
         CL.MPEEK {four} => [1, 3600000, [[0, 10, 0, 0, *, 0, partial], [1, 5, 2, 3600000, *, 0, limited]]]
         CL.MTAKE {twenty} => [1, -1, [[0, 10, 0, 0, *, 0, partial], [1, 5, 2, -1, *, 0, never]]]
         CL.MTAKE 2 plan wallet 'fixed 10/1h' rest 'total 0' 1 !! the first key needs a number
         CL.MTAKE {four} BLOCK 1s !! can't go with BLOCK or AMEND
         CL.MTAKE {four} ID b HOLD 1s AMEND !! can't go with BLOCK or AMEND
         CL.SETTLE 2 plan wallet a rest 1 !! the first key needs a number
         CL.SUSPEND wallet 1m
         CL.MTAKE 2 other wallet 5/1m 1 'total 0' REST => [1, 60000, [[0, 5, 5, 0, 0, 0, ok], [1, 5, 0, 60000, *, 0, suspended]]]"
    ));
    // The hold has expired, and the wallet has had its units back.
    server.set_clock(60_000);
    client.script(
        "CL.SETTLE 2 plan wallet a 13 rest => [0, ok]
         CL.HOLDS wallet ID a => [a, settled, 7, *]
         CL.SETTLE 2 plan wallet a 12 rest !! settled already
         CL.REFUND 2 plan wallet a 5 rest => [0, ok]
         CL.MPEEK 2 plan wallet 'fixed 10/1h' 0 'total 0' 0 => [0, 0, [[0, 10, 1, 0, *, 0, ok], [0, 5, 5, 0, 0, 0, ok]]]",
    );
}
