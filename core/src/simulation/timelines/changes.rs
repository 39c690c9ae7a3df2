//! Changing the limit on a live key.

use super::{World, call, check, play};
use crate::simulation::testing::NOW;

#[test]
fn a_new_rule_starts_from_the_units_taken_or_keeps_the_units_available() {
    check(&[
        (0, "fixed 10/1m | COST 4", "6 0 60000 ok"),
        (5_000, "fixed 10/1m | COST 2", "4 0 55000 ok"),
        (6_000, "fixed 6/1m", "0 54000 54000 limited"),
        (7_000, "sliding 6/10s", "0 8000 8000 limited"),
        (8_000, "total 20", "13 0 -1 ok"),
        (8_000, "ttl", "None"),
        (8_000, "100/100s", "92 0 8000 ok"),
        (8_000, "100/100s burst=5", "4 0 1000 ok"),
        (8_500, "1/10s burst=5", "3 0 15000 ok"),
        (8_500, "fixed 80/1h", "69 0 3600000 ok"),
    ]);
}

#[test]
fn a_trial_or_a_brief_limit_leaves_a_quota_its_real_count() {
    let quota = "calendar 10000/month";
    for (between, reply, left) in
        [("100/1m shadow", "99 0 600 ok", 9_988), ("0/1h", "0 -1 0 never", 9_989)]
    {
        check(&[
            (0, &format!("{quota} | COST 10"), "9990 0 1440000000 ok"),
            (0, between, reply),
            (0, quota, &format!("{left} 0 1440000000 ok")),
        ]);
    }
    for (quota, spent, refused) in [
        ("calendar 3/month", "0 0 1440000000 ok", "0 1439999000 1439999000 limited"),
        ("total 3", "0 0 -1 ok", "0 -1 -1 limited"),
    ] {
        check(&[
            (0, &format!("{quota} | COST 3"), spent),
            (0, "1000/1s shadow", "996 0 4 ok"),
            (1_000, quota, refused),
        ]);
    }
}

#[test]
fn limits_in_turn_neither_mint_nor_freeze_and_a_raise_gives_the_difference() {
    let mut world = World::new(1, NOW);
    let turns = ["5/1h", "fixed 5/1h", "fixed 10/1h"].into_iter().cycle().take(3_000);
    assert_eq!(turns.filter(|text| call(&mut world, text).unwrap().ends_with("ok")).count(), 10);
    check(&[
        (0, "100/1h", "99 0 36000 ok"),
        (0, "fixed 10000/1h", "9998 0 3600000 ok"),
        (0, "fixed 100/1h", "97 0 3600000 ok"),
        (0, "100/1h", "96 0 144000 ok"),
    ]);
    check(&[(0, "5/1d | COST 5", "0 0 86400000 ok"), (0, "1000/1d", "994 0 518400 ok")]);
}

#[test]
fn a_hold_on_a_remembered_total_still_comes_back() {
    check(&[
        (0, "total 5 | COST 2 ID a HOLD 1s", "3 0 1000 ok"),
        (0, "total 5", "2 0 -1 ok"),
        (0, "fixed 9/1h | ID b HOLD 1s", "5 0 3600000 ok"),
        (1_000, "total 5", "3 0 -1 ok"),
    ]);
}

#[test]
fn a_change_to_any_figure_of_a_rule_counts() {
    check(&[
        (0, "sliding 2/10s", "1 0 10000 ok"),
        (4_000, "sliding 2/10s", "0 0 10000 ok"),
        (5_000, "sliding 3/10s | COST 2", "1 5000 9000 limited"),
        (5_000, "sliding 3/1m | COST 2", "1 59000 59000 limited"),
    ]);
    check(&[(0, "calendar 2/minute", "1 0 60000 ok"), (0, "calendar 2/hour", "0 0 3600000 ok")]);
}

#[test]
fn a_short_limit_in_between_does_not_reset_a_long_one() {
    check(&[
        (0, "fixed 10/1h | COST 10", "0 0 3600000 ok"),
        (5_000, "fixed 10/1s", "9 0 1000 ok"),
        (5_000, "ttl", "Some(3595000)"),
        (9_000, "fixed 10/1h", "0 3591000 3591000 limited"),
    ]);
    check(&[
        (0, "calendar 10/hour", "9 0 3600000 ok"),
        (0, "fixed 1/1s", "0 1000 1000 limited"),
        (0, "calendar 10/hour | COST 9", "0 0 3600000 ok"),
        (5_000, "fixed 1/1s", "0 0 1000 ok"),
        (5_000, "calendar 10/hour", "0 3595000 3595000 limited"),
    ]);
}

#[test]
fn a_long_limit_that_comes_back_has_its_own_window_and_the_grants_in_between() {
    check(&[
        (0, "fixed 10/1h | COST 3", "7 0 3600000 ok"),
        (70_000, "fixed 10/1m | COST 3", "7 0 60000 ok"),
        (71_000, "fixed 10/1h | COST 0", "4 0 3529000 ok"),
    ]);
}

#[test]
fn a_settle_that_charges_nothing_more_is_no_grant() {
    check(&[
        (0, "fixed 10/1m | COST 4 ID a HOLD 1h", "6 0 60000 ok"),
        (30_000, "settle a 4", "ok"),
        (30_000, "sliding 10/1m | COST 0", "6 0 30000 ok"),
    ]);
}

#[test]
fn two_windows_that_alternate_do_not_keep_each_other_shut() {
    check(&[
        (0, "fixed 3/90s | COST 3", "0 0 90000 ok"),
        (60_000, "fixed 3/1m", "2 0 60000 ok"),
        (61_000, "fixed 3/90s", "0 29000 29000 limited"),
        (62_000, "fixed 3/1m", "1 0 58000 ok"),
        (90_000, "fixed 3/90s", "2 0 90000 ok"),
    ]);
}

#[test]
fn a_bucket_that_alternates_with_a_window_still_refills() {
    check(&[
        (0, "2/20s | COST 2", "0 0 20000 ok"),
        (1_000, "fixed 2/1h", "0 3599000 3599000 limited"),
        (9_000, "2/20s", "0 1000 11000 limited"),
        (9_500, "fixed 2/1h", "0 3590500 3590500 limited"),
        (10_000, "2/20s", "0 0 20000 ok"),
    ]);
}

#[test]
fn a_refund_does_not_cross_a_change_of_rule_but_a_higher_cost_does() {
    check(&[
        (0, "fixed 10/1m | COST 3 ID a HOLD 1h", "7 0 60000 ok"),
        (0, "fixed 10/1m | COST 3 ID b HOLD 1h", "4 0 60000 ok"),
        (0, "off | COST 3 ID c HOLD 1h", "0 0 0 ok"),
        (0, "total 10 | COST 0", "4 0 -1 ok"),
        (0, "release a", "ok"),
        (0, "settle b 5", "ok"),
        (0, "settle c 5", "ok"),
        (0, "total 10 | COST 0", "2 0 -1 ok"),
    ]);
}

#[test]
fn a_lock_keeps_an_idle_key_from_becoming_concurrent() {
    check(&[
        (0, "fixed 1/1s lockout=5s", "0 0 5000 ok"),
        (4_999, "concurrent 2 | ID a HOLD 1s", "error: in use as fixed"),
        (5_000, "concurrent 2 | ID a HOLD 1s", "1 0 1000 ok"),
    ]);
}

#[test]
fn only_a_live_hold_that_has_units_keeps_a_key_concurrent() {
    // More expired holds than a call clears unasked, and more empty ones than it looks at.
    let crowd = || {
        let mut world = World::new(1, NOW);
        for n in 0..40 {
            call(&mut world, &format!("concurrent 99 | ID short{n} HOLD 1s")).unwrap();
            call(&mut world, &format!("concurrent 99 | COST 0 ID empty{n} HOLD 1m")).unwrap();
        }
        world
    };
    play(&mut crowd(), &[(1_000, "fixed 5/1s", "4 0 1000 ok")]);
    play(
        &mut crowd(),
        &[
            (0, "concurrent 99 | ID long HOLD 1h", "58 0 3600000 ok"),
            (1_000, "fixed 5/1s", "error: in use as concurrent"),
        ],
    );
}

#[test]
fn a_trial_neither_gives_nor_takes_when_its_rule_is_enforced_later() {
    let month = |rest: &str| format!("{rest} 0 1440000000 ok");
    check(&[
        (0, "1000/s and calendar 1000/month | COST 900", &month("100")),
        (0, "1000/s and calendar 1000/month and calendar 950/month shadow", &month("99")),
        (0, "1000/s and calendar 950/month", &month("48")),
    ]);
    check(&[
        (0, "fixed 100/1h and 1000/1h shadow | COST 100", "0 0 3600000 ok"),
        (0, "100/1h", "0 36000 3600000 limited"),
    ]);
    check(&[
        (0, "total 10 | COST 4", "6 0 -1 ok"),
        (0, "total 10 shadow | COST 50", "6 0 -1 shadow"),
        (0, "total 10", "0 -1 -1 limited"),
    ]);
}

#[test]
fn a_rule_and_a_trial_that_were_copied_from_one_count_are_refunded_apart() {
    let both = "fixed 20/1h and fixed 2/1h shadow";
    check(&[
        (0, "fixed 10/1h", "9 0 3600000 ok"),
        (0, &format!("{both} | COST 5 ID a HOLD 1m"), "14 0 3600000 shadow"),
        (0, "release a", "ok"),
        (0, both, "18 0 3600000 ok"),
    ]);
    check(&[
        (0, "total 2 shadow", "1 0 -1 ok"),
        (0, "total 2 shadow | COST 5 ID a HOLD 1m", "1 0 -1 shadow"),
        (0, "total 3", "1 0 -1 ok"),
        (0, "release a", "ok"),
        (0, "total 3", "0 0 -1 ok"),
    ]);
}

#[test]
fn a_rule_that_replaces_one_of_several_starts_from_its_count() {
    check(&[
        (0, "1000/s and calendar 1000/month | COST 990", "10 0 1440000000 ok"),
        (5_000, "1000/s and fixed 1000/30d", "9 0 2591995000 ok"),
    ]);
}

#[test]
fn a_large_trial_gives_nothing_to_the_enforced_rules_that_follow() {
    for between in ["fixed 10/1h and 9999/1d shadow", "fixed 10/1h"] {
        let mut world = World::new(1, NOW);
        let limits =
            ["9999/1d shadow and 100/1h", "9999/1d shadow and 10/1h", between, "fixed 100/1h"];
        let granted = limits.iter().flat_map(|text| [text; 60]);
        let granted = granted.filter(|text| call(&mut world, text).unwrap().ends_with("ok"));
        assert_eq!(granted.count(), 100, "{between}");
    }
}

#[test]
fn a_booked_turn_is_kept_while_its_bucket_is_out_of_force() {
    check(&[
        (0, "1/10s", "0 0 10000 ok"),
        (0, "1/10s | MAXWAIT 1m ID a HOLD 1m", "0 10000 20000 booked"),
        (0, "1/10s | MAXWAIT 1m ID b HOLD 1m", "0 20000 30000 booked"),
        (0, "fixed 9/1h | COST 0", "6 0 3600000 ok"),
        (0, "release a", "ok"),
        (0, "1/10s | MAXWAIT 1m", "0 30000 40000 booked"),
    ]);
}
