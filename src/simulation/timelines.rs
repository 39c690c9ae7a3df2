//! Worked cases on one key. Each row is a time in milliseconds, a call and its reply.

use super::World;
use super::auditor::limit;
use crate::command::take::parse;
use crate::limiter::{Ending, Mode, Standing, Terms};
use crate::testing::{NOW, after_ms};
use crate::time::NS_PER_MS;

/// A call is `limit | options`, or `settle id n`, `release id`, `renew id ms` or `ttl`. A take's
/// reply is its remaining, wait_ms, reset_ms and reason.
fn play(world: &mut World, timeline: &[(u64, &str, &str)]) {
    for (at_ms, call, expected) in timeline {
        world.pass_ns(after_ms(*at_ms).0 - world.now.0);
        let mut end =
            |id: &str, ending| world.end(id.as_bytes(), ending).unwrap().name().to_owned();
        let reply = match call.split(' ').collect::<Vec<_>>()[..] {
            ["settle", id, actual] => end(id, Ending::Settle(&[actual.parse().unwrap()])),
            ["release", id] => end(id, Ending::Release),
            ["renew", id, ms] => end(id, Ending::RenewMs(ms.parse().unwrap())),
            ["ttl"] => {
                format!("{:?}", world.keys[0].expires_ms.map(|at_ms| at_ms - world.now.ms()))
            }
            _ => {
                let (text, options) = call.split_once(" | ").unwrap_or((call, ""));
                let options: Vec<_> = options.split_whitespace().map(str::as_bytes).collect();
                let (cost, terms) = parse(&options, false).unwrap();
                let Standing { reason, units, wait, reset, .. } =
                    world.take(&[(&limit(text), cost)], &terms).unwrap()[0];
                format!(
                    "{} {} {} {}",
                    units.unwrap_or_default().1,
                    wait.as_reply(),
                    reset.as_reply(),
                    reason.name()
                )
            }
        };
        assert_eq!(reply, *expected, "{call} at {at_ms} ms");
    }
}

fn check(timeline: &[(u64, &str, &str)]) {
    play(&mut World::new(1, NOW), timeline);
}

#[test]
fn only_sliding_holds_at_the_window_edge() {
    let admitted = |text: &str, calls_at_first: u64| {
        let (mut world, limit) = (World::new(1, NOW), limit(text));
        let granted =
            [(0, calls_at_first), (59_000, 100), (2_000, 100)].map(|(pause_ms, calls)| {
                world.pass_ns(pause_ms * NS_PER_MS);
                let mut take =
                    || world.take(&[(&limit, 1)], &Terms { mode: Mode::Refuse, ticket: None });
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
        (2_000, "ttl", "Some(3000)"),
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
fn a_change_carries_units_used_or_units_available() {
    check(&[
        (0, "fixed 10/1m | COST 4", "6 0 60000 ok"),
        (5_000, "fixed 10/1m | COST 2", "4 0 55000 ok"),
        (6_000, "fixed 6/1m", "0 54000 54000 limited"),
        (7_000, "sliding 6/10s", "0 8000 8000 limited"),
        (8_000, "total 20", "13 0 -1 ok"),
        (8_000, "ttl", "None"),
        (9_000, "100/100s", "12 0 88000 ok"),
        (9_000, "100/100s burst=5", "4 0 1000 ok"),
        (9_500, "1/10s burst=5", "3 0 15000 ok"),
        (9_500, "fixed 8/1m", "2 0 60000 ok"),
    ]);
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
fn two_windows_that_alternate_do_not_keep_each_other_shut() {
    check(&[
        (0, "fixed 3/90s | COST 3", "0 0 90000 ok"),
        (60_000, "fixed 3/1m", "2 0 60000 ok"),
        (61_000, "fixed 3/90s", "0 29000 29000 limited"),
        (62_000, "fixed 3/1m", "1 0 58000 ok"),
        (90_000, "fixed 3/90s", "0 0 62000 ok"),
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
fn live_holds_are_listed_soonest_first_and_up_to_a_count() {
    let mut world = World::new(1, NOW);
    play(
        &mut world,
        &[
            (0, "total 9 | ID a HOLD 4s", "8 0 4000 ok"),
            (0, "total 9 | ID b HOLD 3s", "7 0 4000 ok"),
            (0, "total 9 | ID c HOLD 2s", "6 0 4000 ok"),
            (0, "total 9 | ID d HOLD 1s", "5 0 4000 ok"),
        ],
    );
    let listed = world.change(|keys| keys[0].ledger.live_holds(after_ms(1_000).ms(), 2)).unwrap();
    assert_eq!(listed.into_iter().map(|hold| hold.id).collect::<Vec<_>>(), [b"c", b"b"]);
}

#[test]
fn a_full_ledger_refuses_new_ids_unless_the_limit_never_refuses() {
    let full = || World { max_ids: 2, ..World::new(1, NOW) };
    play(
        &mut full(),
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
        &mut full(),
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
fn a_call_that_writes_nothing_does_not_walk_every_expired_hold() {
    // A walk would come to the damaged member, and give another error.
    let crowd = |rule: &str| {
        let mut world = World { max_ids: 100, ..World::new(1, NOW) };
        for n in 0..100 {
            let hold_ms = if n == 0 { 9_000 } else { 1_000 + n };
            play(
                &mut world,
                &[(
                    0,
                    &format!("{rule} | ID {n} HOLD {hold_ms}"),
                    &format!("{} 0 9000 ok", 99 - n),
                )],
            );
        }
        let members = &mut world.keys[0].members;
        members.retain(|member| !member.starts_with(b"i\x0190"));
        members.insert(b"x".to_vec());
        world
    };
    play(&mut crowd("fixed 100/9s"), &[(9_000, "fixed 100/9s | ID new", "100 292001 0 busy")]);
    let mut world = crowd("concurrent 100");
    world.pass_ns(2_000 * NS_PER_MS);
    let refusal = world.take(&[(&limit("1/1s"), 1)], &Terms { mode: Mode::Refuse, ticket: None });
    assert!(refusal.unwrap_err().to_string().contains("in use as concurrent"));
}

#[test]
fn clean_up_is_bounded_but_never_refuses_a_take_that_fits() {
    let crowd = |rule: &str| {
        let mut world = World::new(1, NOW);
        for n in 0..100 {
            let reply = format!("{} 0 1000 ok", 99 - n);
            play(&mut world, &[(0, &format!("{rule} | ID {n} HOLD 1s KEEP 1s"), &reply)]);
        }
        world
    };
    play(
        &mut crowd("total 100"),
        &[
            (1_000, "total 100", "7 0 -1 ok"),
            (1_000, "total 100 | COST 100", "15 -1 -1 limited"),
            (1_000, "total 100 | COST 200 PARTIAL", "0 0 -1 partial"),
            (1_000, "total 101", "0 0 -1 ok"),
        ],
    );
    play(&mut crowd("total 100"), &[(1_000, "total 100 | COST 100", "0 0 -1 ok")]);
    play(&mut crowd("total 100"), &[(1_000, "fixed 100/1h", "99 0 3600000 ok")]);

    let mut world = crowd("fixed 100/1s");
    play(&mut world, &[(1_000, "fixed 100/1s | ID last KEEP 1h", "99 0 1000 ok")]);
    let sizes = [(); 3].map(|()| {
        world.pass_ns(1_000 * NS_PER_MS);
        world
            .take(&[(&limit("fixed 100/1s"), 1)], &Terms { mode: Mode::Refuse, ticket: None })
            .unwrap();
        world.keys[0].members.len() / 2
    });
    assert_eq!(sizes, [85, 77, 69]);
}
