//! Ids, and what ends a hold.

use super::{World, call, check, play};
use crate::key::Place;
use crate::simulation::Ending;
use crate::simulation::testing::NOW;

#[test]
fn a_refund_goes_only_where_the_charge_still_is() {
    for rule in ["fixed 10/1m", "sliding 10/1m", "calendar 10/minute", "10/1m"] {
        check(&[
            (0, &format!("{rule} | COST 10 ID a HOLD 1h"), "0 0 60000 ok"),
            (60_000, &format!("{rule} | COST 10 ID b HOLD 1h"), "0 0 60000 ok"),
            (60_000, "release a", "ok"),
            (60_000, &format!("{rule} | COST 10"), "0 60000 60000 limited"),
            (60_000, "settle b 4", "ok"),
            (60_000, &format!("{rule} | COST 6"), "0 0 60000 ok"),
        ]);
    }
    check(&[
        (0, "10/10s | COST 6 ID a HOLD 1h", "4 0 6000 ok"),
        (2_000, "10/10s | COST 6", "0 0 10000 ok"),
        (2_000, "release a", "ok"),
        (2_000, "10/10s | COST 0", "4 0 6000 ok"),
    ]);
    check(&[
        (0, "sliding 9/10s | COST 2", "7 0 10000 ok"),
        (1_000, "sliding 9/10s | COST 3 ID a HOLD 1h", "4 0 10000 ok"),
        (2_000, "sliding 9/10s | COST 4", "0 0 10000 ok"),
        (3_000, "settle a 1", "ok"),
        (10_000, "sliding 9/10s | COST 5", "4 1000 2000 limited"),
    ]);
}

#[test]
fn a_replayed_booking_gives_the_wait_that_is_left() {
    check(&[
        (0, "1/1s", "0 0 1000 ok"),
        (0, "1/1s | MAXWAIT 1s ID a", "0 1000 2000 booked"),
        (400, "1/1s | MAXWAIT 1s ID a", "0 600 1600 replayed"),
    ]);
}

#[test]
fn a_key_lasts_as_long_as_its_last_id() {
    check(&[
        (0, "concurrent 2 | ID a HOLD 1s KEEP 5s", "1 0 1000 ok"),
        (0, "concurrent 2 | ID b HOLD 1h KEEP 5s", "0 0 3600000 ok"),
        (0, "ttl", "Some(3605000)"),
        (500, "concurrent 2 | ID c HOLD 1s", "0 500 3599500 limited"),
        (500, "release b", "ok"),
        (500, "ttl", "Some(5500)"),
        (600, "renew a 2000", "ok"),
        (600, "concurrent 2 | COST 2 ID c HOLD 1s", "1 2000 2000 limited"),
        (600, "ttl", "Some(7000)"),
    ]);
}

#[test]
fn a_key_goes_at_once_when_nothing_in_it_matters() {
    let world =
        check(&[(0, "fixed 1/1m | ID a HOLD 1h KEEP 0", "0 0 60000 ok"), (0, "release a", "ok")]);
    assert_eq!(world, World::new(1, NOW));
}

#[test]
fn an_id_stands_for_one_cost_and_one_actual() {
    check(&[
        (0, "total 9 | COST 2 ID a HOLD 1s", "7 0 1000 ok"),
        (0, "total 9 | COST 3 ID a HOLD 1s", "error: used with cost 2, not 3"),
        (0, "settle a 1", "ok"),
        (0, "settle a 2", "error: settled already, for 1 and not 2"),
        (0, "settle a 1", "replayed"),
    ]);
}

#[test]
fn a_pool_hints_at_the_next_expiry_only_if_its_holds_could_be_enough() {
    check(&[
        (0, "total 5 | COST 3", "2 0 -1 ok"),
        (0, "total 5 | ID a HOLD 1s", "1 0 -1 ok"),
        (0, "total 5 | COST 2", "1 1000 -1 limited"),
        (0, "total 5 | COST 3", "1 -1 -1 limited"),
    ]);
}

#[test]
fn keys_that_disagree_about_an_id_give_one_answer() {
    let key = |status: &str| {
        let take = (0, "total 9 | ID a HOLD 1s", "8 0 1000 ok");
        let world = match status {
            "held" => check(&[take]),
            "settled" => check(&[take, (0, "settle a 1", "ok")]),
            "released" => check(&[take, (0, "release a", "ok")]),
            _ => check(&[]),
        };
        world.keys[0].clone()
    };
    for (statuses, answers) in [
        (["held", "settled"], ["ok", "ok", "settled"]),
        (["held", "released"], ["released", "ok", "released"]),
        (["held", "unknown"], ["unknown", "ok", "unknown"]),
        (["settled", "settled"], ["replayed", "settled", "settled"]),
        (["settled", "released"], ["released", "replayed", "settled"]),
        (["settled", "unknown"], ["unknown", "settled", "settled"]),
        (["released", "unknown"], ["released", "replayed", "released"]),
    ] {
        let said = [Ending::Settle([1, 1][..].into()), Ending::Release, Ending::RenewMs(1)].map(
            |ending| {
                let mut world = World { keys: statuses.map(key).into(), ..World::new(2, NOW) };
                world.end(b"a", ending).unwrap().name()
            },
        );
        assert_eq!(said, answers, "{statuses:?}");
    }
}

#[test]
fn live_holds_are_listed_soonest_first_and_up_to_a_count() {
    let mut world = check(&[
        (0, "total 9 | ID a HOLD 4s", "8 0 4000 ok"),
        (0, "total 9 | ID b HOLD 3s", "7 0 4000 ok"),
        (0, "total 9 | ID c HOLD 2s", "6 0 4000 ok"),
        (0, "total 9 | ID d HOLD 1s", "5 0 4000 ok"),
    ]);
    world.pass_ns(1_000_000_000);
    let listed =
        world.look(|keys| keys[0].ids.live_holds(&Place::default(), 2, keys[0].now())).unwrap();
    assert_eq!(listed.into_iter().map(|hold| hold.id).collect::<Vec<_>>(), [b"c", b"b"]);
}

#[test]
fn a_refund_lowers_a_settled_cost_once_and_no_redelivery_undoes_it() {
    for rule in ["total 10", "fixed 10/1m", "sliding 10/1m"] {
        let reply = |left| format!("{left} 0 {} ok", if rule == "total 10" { -1 } else { 60_000 });
        let (take, look) = (format!("{rule} | COST 3 ID a HOLD 1s"), format!("{rule} | COST 0"));
        check(&[
            (0, rule, &reply(9)),
            (0, &take, &reply(6)),
            (0, "refund a 0", "held"),
            (0, "settle a 5", "ok"),
            (0, "refund a 6", "error: stands at 5"),
            (0, "refund a 4", "ok"),
            (0, &look, &reply(5)),
            (0, "refund a 1", "ok"),
            (0, "refund a 1", "replayed"),
            (0, "settle a 5", "replayed"),
            (0, &take, &reply(8).replace("ok", "replayed")),
            (0, "refund b 0", "unknown"),
        ]);
    }
}

#[test]
fn a_settled_job_has_lost_its_slot() {
    check(&[
        (0, "concurrent 1 | ID job1 HOLD 1s", "0 0 1000 ok"),
        (0, "settle job1 1", "ok"),
        (0, "concurrent 1 | ID job2 HOLD 1s", "0 0 1000 ok"),
        (0, "concurrent 1 | ID job1 HOLD 1s", "0 -1 1000 settled"),
    ]);
}

#[test]
fn bookings_that_are_released_in_any_order_free_their_turns() {
    for order in [
        Vec::from_iter((3..100).rev()),
        (3..100).collect(),
        (3..100).map(|n| n * 5 % 97 + 3).collect(),
    ] {
        let mut world = World::new(1, NOW);
        (0..100).for_each(|n| {
            _ = call(&mut world, &format!("1/1s | MAXWAIT 1h ID {n} HOLD 1h")).unwrap()
        });
        world.pass_ns(2_000_000_000);
        order
            .iter()
            .for_each(|n| assert_eq!(call(&mut world, &format!("release {n}")).unwrap(), "ok"));
        play(&mut world, &[(2_000, "1/1s", "0 1000 1000 limited")]);
    }
}
