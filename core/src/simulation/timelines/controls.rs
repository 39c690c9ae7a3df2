//! Controls on one key.

use super::check;

#[test]
fn a_control_outlives_the_keys_usage_and_ends_on_time() {
    check(&[
        (0, "5/1s", "4 0 200 ok"),
        (0, "suspend 9000", ""),
        (0, "suspend 10", ""),
        (0, "ttl", "Some(9000)"),
        (8_000, "off", "0 1000 1000 suspended"),
        (8_000, "5/1s shadow", "0 1000 1000 suspended"),
        (8_000, "5/1s | COST 50 FORCE", "0 0 10000 forced"),
        (8_000, "5/1s", "0 9200 10000 suspended"),
        (8_000, "reset", ""),
        (8_999, "5/1s", "0 1 1 suspended"),
        (9_000, "override 5000 fixed 2/1s", ""),
        (13_999, "5/1s", "1 0 1000 ok"),
        (14_000, "5/1s", "3 0 400 ok"),
    ]);
}

#[test]
fn a_control_neither_ends_with_a_users_ttl_nor_prolongs_what_that_ends() {
    let start = [(0, "total 1", "0 0 -1 ok"), (0, "expire 20000", ""), (0, "suspend 60000", "")];
    let rest = [
        (0, "ttl", "Some(60000)"),
        (59_999, "total 1", "0 1 1 suspended"),
        (60_000, "total 1", "0 0 -1 ok"),
    ];
    check(&[&start[..], &rest].concat());
    check(&[&start[..], &[(1_000, "resume", ""), (1_000, "ttl", "Some(19000)")]].concat());
}

#[test]
fn a_users_ttl_comes_back_with_its_total() {
    check(&[
        (0, "total 2", "1 0 -1 ok"),
        (0, "expire 20000", ""),
        (0, "9/1s shadow", "7 0 223 ok"),
        (5_000, "total 2", "0 -1 -1 limited"),
        (5_000, "ttl", "Some(15000)"),
    ]);
}

#[test]
fn credit_ends_with_its_window_and_a_wallet_can_settle_above_its_estimate() {
    let plan = "9/1s and fixed 2/1h and fixed 3/1m";
    check(&[
        (0, &format!("credit 5 {plan}"), "7 7 ok"),
        (3_599_999, &format!("credit -6 {plan}"), "7 7 limited"),
        (3_600_000, &format!("credit 0 {plan}"), "2 2 ok"),
        (3_600_000, "credit 1 9/1s", "error: use CL.OVERRIDE"),
    ]);
    check(&[
        (0, "credit 10 total 0", "10 10 ok"),
        (0, "total 0 | COST 8 ID a HOLD 1s", "2 0 1000 ok"),
        (0, "settle a 12", "ok"),
        (0, "credit 5 total 0", "15 3 ok"),
        (0, "refund a 0", "ok"),
        (0, "credit 0 total 0", "15 15 ok"),
    ]);
}

#[test]
fn a_reset_keeps_the_credit_that_is_only_held() {
    check(&[
        (0, "credit 100 fixed 5/1d", "105 105 ok"),
        (0, "fixed 5/1d | COST 15", "90 0 86400000 ok"),
        (0, "fixed 5/1d | COST 80 ID a HOLD 1s", "10 0 86400000 ok"),
        (0, "reset", ""),
        (0, "release a", "ok"),
        (0, "credit 0 fixed 5/1d", "95 95 ok"),
    ]);
}

#[test]
fn credit_is_the_same_under_every_capacity_and_is_not_eaten_by_another_limits_grants() {
    check(&[
        (0, "credit 100 total 1", "101 101 ok"),
        (0, "total 5 shadow", "104 0 -1 ok"),
        (0, "credit -90 total 1", "11 10 ok"),
        (0, "total 5", "13 0 -1 ok"),
    ]);
    check(&[
        (0, "total 10 | COST 5", "5 0 -1 ok"),
        (0, "total 1000 | COST 500", "495 0 -1 ok"),
        (0, "credit 100 total 10", "110 100 ok"),
        (0, "total 20", "99 0 -1 ok"),
    ]);
}

#[test]
fn a_wait_past_the_end_of_an_override_is_that_of_the_calls_own_limit() {
    check(&[
        (0, "override 200 total 1", ""),
        (0, "100/1s", "0 0 -1 ok"),
        (50, "100/1s", "0 150 -1 limited"),
        (200, "100/1s", "98 0 20 ok"),
    ]);
    check(&[
        (0, "fixed 2/1m | COST 2", "0 0 60000 ok"),
        (0, "override 200 fixed 1/1m", ""),
        (50, "fixed 2/1m", "0 59950 59950 limited"),
        (60_000, "fixed 2/1m", "1 0 60000 ok"),
    ]);
    check(&[
        (0, "override 200 1/1s", ""),
        (50, "9/1s | COST 5", "1 150 0 limited"),
        (50, "9/1s | COST 10", "1 -1 0 never"),
    ]);
    check(&[
        (0, "total 1", "0 0 -1 ok"),
        (0, "override 200 off", ""),
        (0, "suspend 500", ""),
        (0, "total 1", "0 -1 500 suspended"),
    ]);
}

#[test]
fn a_concurrent_key_comes_back_from_an_override_of_another_kind() {
    let slot = |id: &str| format!("concurrent 1 | ID {id} HOLD 1h");
    check(&[
        (0, "override 1000 total 5", ""),
        (0, &slot("a"), "4 0 3600000 ok"),
        (0, "settle a 1", "ok"),
        (1_000, &slot("b"), "0 0 3600000 ok"),
        (1_000, &slot("c"), "0 3600000 3600000 limited"),
        (1_000, "release b", "ok"),
        (1_000, "total 9", "7 0 -1 ok"),
        (1_000, &slot("d"), "error: in use as total"),
    ]);
}

#[test]
fn an_override_that_no_take_has_used_leaves_no_trace() {
    check(&[(0, "override 1000 total 5", ""), (0, "ttl", "Some(1000)")]);
    check(&[
        (0, "1/5s", "0 0 5000 ok"),
        (0, "override 1000 total 5", ""),
        (0, "ttl", "Some(5000)"),
    ]);
}
