//! The rules and their options.

use super::{World, call, check, limit, play};
use crate::command::take::{Mode, TakeOptions};
use crate::simulation::testing::NOW;
use crate::time::NS_PER_MS;

#[test]
fn only_sliding_holds_at_the_window_edge() {
    let admitted = |text: &str, calls_at_first: u64| {
        let (mut world, limit) = (World::new(1, NOW), limit(text));
        let granted =
            [(0, calls_at_first), (59_000, 100), (2_000, 100)].map(|(pause_ms, calls)| {
                world.pass_ns(pause_ms * NS_PER_MS);
                let mut take = || world.take(&[(&limit, 1)], &TakeOptions::of(Mode::Refuse));
                (0..calls).map(|_| take().unwrap()[0].granted).sum::<u64>()
            });
        granted[1] + granted[2]
    };
    assert_eq!(admitted("sliding 100/1m", 0), 100);
    let rules = ["fixed 100/1m", "calendar 100/minute", "100/1m", "sliding 100/1m"];
    assert_eq!(rules.map(|rule| admitted(rule, 1)), [199, 199, 103, 100]);
}

#[test]
fn forty_billion_a_minute_is_exact() {
    check(&[
        (0, "40000000000/1m | COST 40000000000", "0 0 60000 ok"),
        (1, "40000000000/1m | COST 666667", "666666 1 59999 limited"),
        (3, "40000000000/1m | COST 2000000", "0 0 60000 ok"),
        (60_003, "40000000000/1m | COST 0", "40000000000 0 0 ok"),
    ]);
    let slowest = "1/3653d burst=1000000000000000";
    check(&[
        (0, &format!("{slowest} | COST 1000000000000000"), "0 0 9223372036854775807 ok"),
        (0, slowest, "0 315619200000 9223372036854775807 limited"),
    ]);
}

#[test]
fn a_count_of_zero_never_refills() {
    check(&[
        (0, "0/1s", "0 -1 0 never"),
        (0, "0/1s burst=1 lockout=5s", "0 0 -1 ok"),
        (0, "ttl", "None"),
        (1_000, "1/1s lockout=5s", "0 4000 4000 locked"),
    ]);
}

#[test]
fn locks_double_and_are_forgotten() {
    let login = "fixed 1/1s lockout=10s..30s";
    check(&[
        (0, login, "0 0 10000 ok"),
        (9_999, login, "0 1 1 locked"),
        (10_000, login, "0 0 20000 ok"),
        (30_000, login, "0 0 30000 ok"),
        (89_999, login, "0 0 30000 ok"),
        (89_999, "ttl", "Some(60000)"),
        (149_999, login, "0 0 10000 ok"),
    ]);
    check(&[(0, "fixed 1/1m lockout=1s", "0 0 60000 ok"), (0, "ttl", "Some(60000)")]);
}

#[test]
fn a_lock_that_has_had_its_time_ends_as_soon_as_there_is_a_unit() {
    check(&[
        (0, "fixed 1/1d lockout=1s", "0 0 86400000 ok"),
        (400, "fixed 2/1d lockout=1s", "0 600 86399600 locked"),
        (1_000, "fixed 2/1d lockout=1s", "0 0 86399000 ok"),
        (1_500, "fixed 3/1d lockout=1s", "0 500 86398500 locked"),
    ]);
    check(&[
        (0, "fixed 1/1d lockout=1s..3s | ID a HOLD 1m KEEP 0", "0 0 86400000 ok"),
        (2_000, "release a", "ok"),
        (2_000, "ttl", "None"),
        (2_000, "fixed 1/1d lockout=1s..3s | COST 0", "1 0 0 ok"),
    ]);
}

#[test]
fn bookings_during_a_warm_up_neither_crowd_nor_overtake() {
    let limit = "10/1s warmup=100s";
    check(&[
        (0, &format!("{limit} | COST 5 MAXWAIT 1h"), "1 50000 0 limited"),
        (50_000, &format!("{limit} | COST 5 MAXWAIT 1h"), "0 0 500 ok"),
        (50_000, &format!("{limit} | COST 5 MAXWAIT 1h"), "0 500 1000 booked"),
        (50_000, &format!("{limit} | MAXWAIT 1h"), "0 600 1100 booked"),
    ]);
}

#[test]
fn debt_ends_with_a_window_but_not_with_a_bucket() {
    check(&[
        (0, "fixed 5/1s | COST 50 FORCE", "0 0 1000 forced"),
        (1_000, "fixed 5/1s", "4 0 1000 ok"),
    ]);
    check(&[
        (0, "5/1s | COST 50 FORCE", "0 0 10000 forced"),
        (1_000, "5/1s", "0 8200 9000 limited"),
    ]);
}

#[test]
fn debt_stops_at_a_thousand_times_the_largest_cost_and_leaves_no_earlier_for_it() {
    let indebted = |rule: &str, takes| {
        let mut world = World::new(1, NOW);
        for _ in 0..takes {
            call(&mut world, &format!("{rule} | COST 1000000000000000 FORCE")).unwrap();
        }
        world
    };
    let wait = "1000000000000000000";
    play(&mut indebted("1/1ms", 1_001), &[(0, "1/1ms", &format!("0 {wait} {wait} limited"))]);
    let log = "sliding 1000000000000000/1s";
    play(
        &mut indebted(log, 999),
        &[
            (0, &format!("{log} | COST 999999999999999 FORCE"), "0 0 1000 forced"),
            (1, &format!("{log} | COST 9 FORCE"), "0 0 1000 forced"),
            (1_000, &format!("{log} | COST 20"), "999999999999979 0 1000 ok"),
            (1_001, &format!("{log} | COST 0"), "999999999999980 0 999 ok"),
        ],
    );
}

#[test]
fn a_log_is_exact_with_every_slot_in_use() {
    let log = "sliding 2/1s slots=2";
    check(&[(0, log, "1 0 1000 ok"), (1, log, "0 0 1000 ok"), (1, log, "0 999 1000 limited")]);
}

#[test]
fn a_cost_of_zero_waits_for_a_lock_but_not_for_debt() {
    check(&[
        (0, "0/1s burst=1 lockout=5s | COST 3 FORCE", "0 0 -1 forced"),
        (0, "0/1s burst=1 lockout=5s | COST 0", "0 5000 -1 locked"),
        (5_000, "0/1s burst=1 lockout=5s | COST 0", "0 0 -1 ok"),
    ]);
}

#[test]
fn an_option_that_the_rule_cannot_honour_is_an_error() {
    check(&[
        (0, "fixed 1/1s | MAXWAIT 1s", "error: MAXWAIT is for gcra, not for fixed"),
        (0, "stock | FORCE", "error: FORCE is not for stock"),
        (0, "concurrent 1 | FORCE ID a HOLD 1s", "error: FORCE is not for concurrent"),
        (0, "concurrent 1 | ID a", "error: needs ID and HOLD"),
    ]);
}

#[test]
fn a_refund_of_the_unit_that_started_a_lock_lifts_it_and_its_doubling() {
    let login = "sliding 3/15m lockout=30m";
    check(&[
        (0, &format!("{login} | ID a HOLD 1m"), "2 0 900000 ok"),
        (0, &format!("{login} | ID b HOLD 1m"), "1 0 900000 ok"),
        (0, &format!("{login} | ID c HOLD 1m"), "0 0 1800000 ok"),
        (0, "release a", "ok"),
        (0, login, "0 1800000 1800000 locked"),
        (0, "release c", "ok"),
        (0, &format!("{login} | COST 0"), "2 0 900000 ok"),
    ]);
    let login = "fixed 1/1s lockout=10s..1h";
    check(&[
        (0, login, "0 0 10000 ok"),
        (10_000, &format!("{login} | ID a"), "0 0 20000 ok"),
        (10_000, "refund a 0", "ok"),
        (10_000, login, "0 0 20000 ok"),
    ]);
}

#[test]
fn a_trial_locks_nobody_out() {
    check(&[
        (0, "fixed 9/1m lockout=1h", "8 0 60000 ok"),
        (0, "fixed 2/1m lockout=1h shadow", "0 0 3600000 ok"),
        (0, "fixed 9/1m lockout=1h", "6 0 60000 ok"),
    ]);
}
