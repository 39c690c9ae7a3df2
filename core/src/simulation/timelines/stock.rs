//! Putting stock in and selling it.

use super::{World, call, check, play};
use crate::simulation::testing::NOW;

#[test]
fn a_key_without_stock_refuses_even_an_id_that_it_knows() {
    check(&[
        (0, "stock", "0 -1 -1 missing"),
        (0, "add 5", "0 0 0 missing"),
        (0, "off | ID a", "0 0 0 ok"),
        (0, "stock | ID a", "0 -1 -1 missing"),
    ]);
}

#[test]
fn an_addition_under_an_id_is_made_once() {
    let reused = "error: used for something else";
    check(&[
        (0, "set 10", "10 0 0 ok"),
        (0, "add 3 a", "13 0 0 ok"),
        (0, "add 3 a", "13 0 0 replayed"),
        (0, "add 4 a", reused),
        (0, "add -3 a", reused),
        (0, "add -2 b", "11 0 0 ok"),
        (0, "add -2 b", "11 0 0 replayed"),
        (0, "stock | COST 3 ID a", "error: used by CL.STOCK ADD"),
    ]);
}

#[test]
fn a_hold_settles_for_no_more_than_it_has() {
    check(&[
        (0, "set 5", "5 0 0 ok"),
        (0, "stock | COST 2 ID a HOLD 1s", "3 0 1000 ok"),
        (0, "settle a 3", "error: holds 2 of the stock and can't settle for 3"),
        (0, "settle a 2", "ok"),
        (0, "add 0", "3 0 2 ok"),
    ]);
}

#[test]
fn a_shortfall_is_paid_by_returning_holds_and_written_off_with_sold_ones() {
    check(&[
        (0, "set 5", "5 0 0 ok"),
        (0, "stock | COST 2 ID a HOLD 1s", "3 0 1000 ok"),
        (0, "stock | COST 3 ID b HOLD 1s", "0 0 1000 ok"),
        (0, "set 0", "0 5 0 ok"),
        (0, "add 0", "0 5 0 ok"),
        (0, "release a", "ok"),
        (0, "add -1", "0 3 0 limited"),
        (0, "settle b 3", "ok"),
        (0, "add 4", "4 0 3 ok"),
    ]);
}

#[test]
fn stock_is_bounded_unsold_and_in_all() {
    let too_many = "error: at most 1000000000000000 unsold units";
    check(&[(0, "set 1000000000000000", "1000000000000000 0 0 ok"), (0, "add 1", too_many)]);
    let mut world = World::new(1, NOW);
    for _ in 0..1_000 {
        call(&mut world, "set 1000000000000000").unwrap();
        call(&mut world, "stock | COST 1000000000000000").unwrap();
    }
    play(&mut world, &[(0, "add 1", too_many), (0, "add 0", "0 0 1000000000000000000 ok")]);
}
