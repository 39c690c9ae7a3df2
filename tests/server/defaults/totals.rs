//! A key stays for as long as it has something to lose, and no longer.

use super::play;
use crate::harness::{Launch, Server, eventually};

#[test]
fn a_spent_total_is_never_forgotten_under_an_override() {
    play(
        "CL.TAKE k 'total 5' COST 5
         CL.OVERRIDE k SET 100/m FOR 1d
         CL.TAKE k 'total 5' => [0, 100, 94, 0, *, 1, ok]
         PTTL k => -1
         +36d
         CL.TAKE k 'total 5' => [1, 5, 0, -1, -1, 0, limited]",
    );
}

#[test]
fn a_total_on_trial_lets_a_rate_key_expire() {
    play(
        "CL.POLICY SET api 'total 1 shadow'
         CL.TAKE k '@api 100/m'
         CL.TAKE k '@api 100/m' => [0, 1, 0, 0, -1, 1, shadow]
         +32d
         EXISTS k => 0",
    );
}

#[test]
fn a_total_of_nothing_that_shut_a_rate_key_lets_it_expire() {
    play(
        "CL.TAKE k '@api 100/m'
         CL.POLICY SET api 'total 0'
         CL.TAKE k '@api 100/m' => [1, 0, 0, -1, 0, 0, never]
         +32d
         EXISTS k => 0",
    );
}

#[test]
fn an_abandoned_cart_leaves_no_key_and_a_paid_one_stays() {
    play(
        "CL.TAKE gone 'total 4' COST 2 ID cart HOLD 10m
         CL.TAKE paid 'total 4' COST 2 ID cart HOLD 10m
         CL.TAKE late 'total 4' COST 2 ID cart HOLD 10m
         CL.SETTLE 1 paid cart 2
         +12m
         CL.SETTLE 1 late cart 2 => [0, ok]
         +4m
         EXISTS gone => 0
         +400d
         CL.PEEK paid 'total 4' => [0, 4, 2, 0, -1, 0, ok]
         CL.PEEK late 'total 4' => [0, 4, 2, 0, -1, 0, ok]",
    );
}

#[test]
fn a_ttl_that_the_user_gives_a_held_total_stands() {
    play(
        "CL.TAKE k 'total 4' ID cart HOLD 10m
         EXPIRE k 86400
         CL.SETTLE 1 k cart 1
         TTL k => 86400",
    );
}

#[test]
fn a_key_has_no_ttl_for_as_long_as_it_has_unspent_credit() {
    play(
        "CL.CREDIT k '60/m and calendar 10/month' 5
         CL.TAKE k '60/m and calendar 10/month' COST 14
         PTTL k => -1
         CL.TAKE k '60/m and calendar 10/month'
         +18d
         EXISTS k => 0",
    );
}

#[test]
fn a_flood_under_volatile_lru_evicts_no_credit_and_the_log_names_the_policy() {
    let server = Launch::weir().config("maxmemory 4mb\nmaxmemory-policy volatile-lru").start();
    let mut client = server.client();
    server.await_log("evicts keys when its memory is full");
    client.ok("CL.CREDIT paid 'calendar 100/year' 1000");
    for round in 0..60 {
        client.pipeline((0..1_000).map(|n| format!("CL.TAKE flood:{round}:{n} 1/1h")));
    }
    assert!(client.info("stats", "evicted_keys").parse::<u64>().unwrap() > 10_000);
    client.expect("CL.PEEK paid 'calendar 100/year'", "[0, 1100, 1100, 0, 0, 0, ok]");
}

/// Moves the clock on in steps, since a server's timers go by it, until no key is a sorted set.
fn await_no_sorted_sets(server: &Server, mut now_ms: i64) {
    const SORTED_SETS: &str =
        "EVAL \"return #redis.call('SCAN', 0, 'COUNT', 99999, 'TYPE', 'zset')[2]\" 0";
    let mut client = server.client();
    client.ok("SELECT 2");
    eventually("every key has shrunk", || {
        for _ in 0..20 {
            now_ms += 2;
            server.set_clock(now_ms);
            client.ok("PING");
        }
        client.ok(SORTED_SETS).is("1")
    });
    client.expect("CL.PEEK w7 'total 0'", "[0, 100, 80, 0, -1, 0, ok]");
    client.expect("ZRANGE theirs 0 -1", "[member]");
}

fn fill_wallets(server: &Server, count: usize) {
    let mut client = server.client();
    client.script("SELECT 2\nZADD theirs 0 member");
    let fill = "redis.call('CL.CREDIT', KEYS[1], 'total 0', 100)
                for id = 1, 20 do redis.call('CL.TAKE', KEYS[1], 'total 0', 'ID', id) end";
    client.pipeline((0..count).map(|n| format!("EVAL \"{fill}\" 1 w{n}")));
    client.expect("TYPE w0", "zset");
}

#[test]
fn more_idle_wallets_than_the_clean_up_watches_all_shrink() {
    let server = Launch::weir().config("hz 100").with_stopped_clock().start();
    fill_wallets(&server, 4_000);
    await_no_sorted_sets(&server, 360_000);
}

#[test]
fn idle_wallets_shrink_after_a_restart() {
    let mut server = Launch::weir().config("hz 100").with_stopped_clock().start();
    fill_wallets(&server, 50);
    server.client().ok("SAVE");
    server.restart();
    await_no_sorted_sets(&server, 360_000);
}
