//! Several rules in one limit, DETAIL, and limits as people write them.

use crate::harness::Server;

#[test]
fn rules_are_charged_together_and_the_tightest_speaks() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.TAKE k '2/s and fixed 3/h' => [0, 2, 1, 0, 500, 1, ok]
         CL.TAKE k 'fixed 3/h; 2/s' COST 2 => [1, 2, 1, 500, 500, 0, limited]
         CL.TAKE k 'fixed 3/h, 2/s' COST 5 PARTIAL => [0, 2, 0, 0, 1000, 1, partial]
         CL.TAKE k '2/s and fixed 3/h' COST 3 => [1, 2, 0, -1, 1000, 0, never]
         CL.TAKE k '2/s and fixed 3/h' MAXWAIT 1s !! MAXWAIT is for a single gcra",
    );
    server.set_clock(1_000);
    client.script(
        "CL.TAKE k '2/s and fixed 3/h' COST 2 => [1, 3, 1, 3599000, 3599000, 0, limited]
         CL.TAKE k '2/s and fixed 3/h' COST 2 FORCE ID a HOLD 1s => [0, 3, 0, 0, 3599000, 2, forced]
         CL.RELEASE 1 k a
         CL.PEEK k '2/s and fixed 3/h' DETAIL => [0, 3, 1, 0, 3599000, 0, ok, inline, [[gcra 2/1s, 2, 1000, 2, 0, 0], [fixed 3/1h, 3, 3600000, 1, 3599000, 3599000]]]
         DBSIZE => 1",
    );
}

#[test]
fn a_trial_beside_a_quota_refuses_nobody_and_costs_the_quota_nothing() {
    let (_server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.TAKE k '@api calendar 100/month' COST 10
         CL.POLICY SET api 'calendar 100/month; 1/1m shadow'
         CL.TAKE k @api => [0, 100, 89, 0, 1440000000, 1, ok]
         CL.TAKE k @api DETAIL => [0, 100, 88, 0, 1440000000, 1, shadow, node, [[calendar 100/month, 100, 2678400000, 88, 1440000000, 1440000000], [gcra 1/1m shadow, 1, 60000, 0, 60000, 60000]]]
         CL.TAKE k @api COST 89 => [1, 100, 88, 1440000000, 1440000000, 0, limited]
         CL.POLICY GET api => calendar 100/month and 1/1m shadow
         CL.TOP BY SHADOWED => [[k, 1]]
         CL.POLICY DEL api
         CL.TAKE k '@api calendar 100/month' => [0, 100, 87, 0, 1440000000, 1, ok]",
    );
}

#[test]
fn detail_comes_with_every_take_and_peek() {
    let (_server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.MTAKE 2 a b off 1 'concurrent 2' 1 ID x HOLD 5s DETAIL => [0, 0, [[0, -1, -1, 0, 0, 1, ok, inline, []], [0, 2, 1, 0, 5000, 1, ok, inline, [[concurrent 2, 2, -1, 1, 5000, 5000]]]]]
         CL.MPEEK 1 none stock 1 detail => [1, -1, [[1, 0, 0, -1, -1, 0, missing, inline, [[stock, 0, -1, 0, -1, -1]]]]]
         CL.TAKE c 'total 2' DETAIL => [0, 2, 1, 0, -1, 1, ok, inline, [[total 2, 2, -1, 1, -1, -1]]]
         CL.TAKE d '4/s lockout=1m' COST 4 DETAIL => [0, 4, 0, 0, 60000, 4, ok, inline, [[gcra 4/1s lockout=1m..1m, 4, 1000, 0, 60000, 60000]]]",
    );
}

#[test]
fn odd_text_works_as_released_and_is_logged_once() {
    let (server, mut client) = Server::with_stopped_clock();
    client.script(
        "CL.TAKE a 'calendar 100/1M' => [0, 100, 99, 0, 60000, 1, ok]
         CL.TAKE b 'calendar 200/1M'
         CL.TAKE c '5/s burst=0' => [1, 0, 0, -1, 0, 0, never]
         CL.TAKE d 5/s COST 0.01 !! count in a smaller unit",
    );
    server.await_log("burst=0 refuses");
    let log = server.log();
    assert_eq!(
        [log.matches("M means a minute").count(), log.matches("burst=0 refuses").count()],
        [1, 1]
    );
}
