//! Keys with many ids: the bound on them, and the bounded share of clean-up.

use super::{World, limit, play};
use crate::simulation::testing::NOW;

fn room_for_two() -> World {
    World::new(1, NOW).with_most_ids(2)
}

/// A key with the ids 0 to 99, each from a take with its own options that answers with `reset_ms`.
fn hundred(rule: &str, reset_ms: i64, options: impl Fn(u64) -> String) -> World {
    let (mut world, capacity) = (World::new(1, NOW), limit(rule).clauses[0].rule.capacity());
    for n in 0..100 {
        let reply = format!("{} 0 {reset_ms} ok", capacity - 1 - n);
        play(&mut world, &[(0, &format!("{rule} | ID {n} {}", options(n)), &reply)]);
    }
    world
}

#[test]
fn a_full_ledger_refuses_new_ids_unless_the_limit_never_refuses() {
    play(
        &mut room_for_two(),
        &[
            (0, "total 9 | ID a KEEP 5s", "8 0 -1 ok"),
            (0, "total 9 | ID b HOLD 1s KEEP 2s", "7 0 -1 ok"),
            (500, "total 9 | ID c", "7 2500 -1 busy"),
            (500, "total 9 | ID a", "7 0 -1 replayed"),
            (500, "total 9", "6 0 -1 ok"),
            (2_999, "total 9 | ID c", "7 1 -1 busy"),
            (3_000, "total 9 | ID c", "6 0 -1 ok"),
            (3_000, "total 9 shadow | ID d", "5 0 -1 ok"),
            (3_000, "release a", "unknown"),
            (3_000, "off | ID e KEEP 1h", "0 0 0 ok"),
            (3_000, "release c", "unknown"),
            (3_000, "release d", "settled"),
        ],
    );
    play(
        &mut room_for_two(),
        &[
            (0, "concurrent 9 shadow | ID a HOLD 1s", "8 0 1000 ok"),
            (0, "concurrent 9 shadow | ID b HOLD 2s", "7 0 2000 ok"),
            (0, "concurrent 9 shadow | ID c HOLD 3s", "7 0 3000 ok"),
            (0, "release a", "unknown"),
            (0, "release b", "ok"),
        ],
    );
}

#[test]
fn a_full_ledger_gives_up_only_the_ids_that_it_must() {
    play(
        &mut room_for_two(),
        &[
            (0, "fixed 9/1h | ID a HOLD 1s KEEP 1s", "8 0 3600000 ok"),
            (0, "fixed 9/1h | ID b KEEP 1h", "7 0 3600000 ok"),
            (0, "off | ID c KEEP 0", "0 0 0 ok"),
            (1_999, "fixed 9/1h | ID c", "7 1 3598001 busy"),
            (2_000, "fixed 9/1h | ID c", "6 0 3598000 ok"),
            (2_000, "fixed 9/1h | ID b", "6 0 3598000 replayed"),
        ],
    );
}

#[test]
fn a_full_ledger_refuses_stock_under_a_new_id() {
    play(
        &mut room_for_two(),
        &[
            (0, "set 0", "0 0 0 ok"),
            (0, "add 1 a", "1 0 0 ok"),
            (0, "add 1 b", "2 0 0 ok"),
            (299_999, "add 1 c", "2 0 0 busy"),
            (300_000, "add 1 c", "3 0 0 ok"),
        ],
    );
}

#[test]
fn expired_holds_come_back_at_once_and_their_ids_go_a_share_at_a_time() {
    let crowd = |rule| hundred(rule, 1_000, |_| "HOLD 1s KEEP 1s".into());
    play(
        &mut crowd("total 100"),
        &[
            (1_000, "total 100", "99 0 -1 ok"),
            (1_000, "total 100 | COST 100", "99 -1 -1 limited"),
            (1_000, "total 100 | COST 200 PARTIAL", "0 0 -1 partial"),
            (1_000, "settle 50 1", "ok"),
            (1_000, "total 102", "0 0 -1 ok"),
        ],
    );
    play(
        &mut crowd("total 101"),
        &[
            (0, "total 101 | ID live HOLD 5s", "0 0 5000 ok"),
            (1_000, "total 101 | COST 101", "100 4000 4000 limited"),
        ],
    );
    play(&mut crowd("total 100"), &[(1_000, "fixed 100/1h", "99 0 3600000 ok")]);
    play(
        &mut crowd("fixed 100/1s"),
        &[
            (1_000, "fixed 100/1s | ID last KEEP 1h", "99 0 1000 ok"),
            (2_000, "fixed 100/1s", "99 0 1000 ok"),
            (2_000, "ids", "85"),
            (2_000, "fixed 100/1s", "98 0 1000 ok"),
            (2_000, "ids", "77"),
            (3_000, "fixed 100/1s", "99 0 1000 ok"),
            (3_000, "ids", "69"),
        ],
    );
}

#[test]
fn ids_whose_time_is_over_go_together() {
    play(
        &mut hundred("fixed 200/1h", 3_600_000, |_| "HOLD 1s KEEP 1s".into()),
        &[(2_000, "fixed 200/1h", "99 0 3598000 ok"), (2_000, "ids", "0")],
    );
    play(
        &mut hundred("total 200", -1, |_| "KEEP 1s".into()),
        &[(1_000, "total 200", "99 0 -1 ok"), (1_000, "ids", "0")],
    );
    play(
        &mut hundred("total 200", 1_000, |_| "HOLD 1s KEEP 1s".into()),
        &[
            (2_000, "total 200", "199 0 -1 ok"),
            (2_000, "ids", "0"),
            (2_000, "total 200 | COST 199", "0 0 -1 ok"),
        ],
    );
}
