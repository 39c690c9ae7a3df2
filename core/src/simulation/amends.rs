//! Holds that grow and shrink, on a stock, a buyer's cap, slots and a timed rule together.

use super::auditor::{Kind, Promise, held, limit};
use super::testing::{NOW, each_seed};
use super::{Ending, World};
use crate::command::take::TakeOptions;
use crate::limit::Limit;
use crate::reason::Reason;
use crate::time::{NS_PER_MS, Time};
use std::collections::{BTreeMap, BTreeSet};

const SUPPLY: u64 = 40;

fn amending(id: &[u8], hold_ms: u64) -> TakeOptions<'_> {
    let mut options = held(id, hold_ms, 3_600_000_000);
    options.id.iter_mut().for_each(|id| id.amends = true);
    options
}

/// Each cart's units, and its deadline or else how it ended.
type Carts = BTreeMap<u8, (u64, Result<u64, Reason>)>;

fn units_in(carts: &Carts, counts: impl Fn(Result<u64, Reason>) -> bool) -> u64 {
    carts.values().filter(|(_, state)| counts(*state)).map(|(units, _)| units).sum()
}

#[test]
fn pools_conserve_their_units_through_any_amends_settles_refunds_and_expiries() {
    let mut seen = BTreeSet::new();
    each_seed(300, |random| {
        let pools = ["stock", "total 40", "concurrent 40"].map(limit);
        let mut world = World::new(3, NOW).with_most_inline(random.choice([0, 4, 16]).unwrap());
        world.change(|keys| keys[0].set_stock(SUPPLY, false)).unwrap();
        let mut carts = Carts::new();
        for step in 0..120 {
            world.pass_ns(random.u64(..60) * NS_PER_MS);
            let (id, cost, now_ms) = (step / 8 + random.u8(..3), random.u64(..12), world.now.ms());
            for (_, state) in
                carts.values_mut().filter(|(_, state)| state.is_ok_and(|ms| ms <= now_ms))
            {
                *state = Err(Reason::Expired);
            }
            let taken = units_in(&carts, |state| matches!(state, Ok(_) | Err(Reason::Settled)));
            let (units, state) = carts.get(&id).copied().unwrap_or((0, Ok(0)));
            let (is_held, lower) = (carts.contains_key(&id) && state.is_ok(), cost.min(units));
            let mut end = |ending, after| {
                assert!(!world.end(&[id], ending).unwrap().refuses());
                carts.insert(id, (lower, Err(after)));
            };
            match random.u8(..8) {
                0 if is_held => end(Ending::Settle([lower; 3].into()), Reason::Settled),
                1 if is_held => end(Ending::Release, Reason::Released),
                2 if state == Err(Reason::Settled) => {
                    end(Ending::Refund([lower; 3].into()), Reason::Settled)
                }
                _ => {
                    let asked = pools.each_ref().map(|pool| (pool, cost));
                    let said = world.take(&asked, &amending(&[id], 400)).unwrap();
                    let expected = match state {
                        Err(ended) => ended,
                        Ok(_) if taken - units + cost > SUPPLY => Reason::Limited,
                        Ok(_) if is_held && cost == units => Reason::Replayed,
                        Ok(_) => Reason::Ok,
                    };
                    let granted = if expected.refuses() { 0 } else { cost };
                    assert!(
                        said[..2]
                            .iter()
                            .all(|one| (one.reason, one.granted) == (expected, granted)),
                        "{said:?}"
                    );
                    carts.extend((!expected.refuses()).then_some((id, (cost, Ok(now_ms + 400)))));
                    seen.insert(expected);
                }
            }
            let held = units_in(&carts, |state| state.is_ok());
            let sold = units_in(&carts, |state| state == Err(Reason::Settled));
            let counts = world.look(|keys| {
                keys.iter_mut().map(|key| Ok([key.info("held")?, key.info("used")?])).collect()
            });
            assert_eq!(counts, Ok(vec![[held, held + sold], [held, held + sold], [held, held]]));
        }
    });
    let seen: Vec<_> = seen.iter().map(|reason| reason.name()).collect();
    assert_eq!(seen.len(), 6, "ok, replayed, limited and the three endings: {seen:?}");
}

/// The auditor keeps each unit with the time of its charge, and gives the latest back first.
#[test]
fn no_amend_mints_under_a_timed_rule() {
    let mut grants = 0;
    each_seed(1_000, |random| {
        let mut promises = std::iter::repeat_with(|| Promise::any(random));
        let is_suitable = |any: &Promise| any.rate() > 0 && any.capacity < 99 && any.period_ms > 1;
        let promise = promises.find(|any| is_suitable(any) && any.kind != Kind::Fixed).unwrap();
        let (rule, mut world) = (promise.limit(""), World::new(1, NOW));
        let mut holds: [Vec<Time>; 4] = Default::default();
        for _ in 0..60 {
            world.pass_ns(promise.any_pause_ns(random) / 3);
            let (id, cost) = (random.usize(..4), random.usize(..8));
            let said =
                world.take(&[(&rule, cost as u64)], &amending(&[id as u8], 3_600_000_000)).unwrap();
            if !said[0].reason.refuses() {
                grants += usize::from(cost > holds[id].len());
                holds[id].resize(cost, world.now);
            }
            let mut history: Vec<_> = holds.iter().flatten().map(|at| (*at, 1)).collect();
            history.sort();
            assert!(promise.used(&history, world.now, 0) <= promise.capacity, "{promise:?}");
        }
    });
    assert!(grants > 5_000, "{grants}");
}

/// Each step is a time, and the hold's new cost with what the rule then has left.
fn play(rule: &Limit, steps: &[(u64, u64, u64)]) -> World {
    let mut world = World::new(1, NOW);
    for &(at_ms, cost, remaining) in steps {
        world.pass_ns((NOW.ms() + at_ms - world.now.ms()) * NS_PER_MS);
        let said = world.take(&[(rule, cost)], &amending(b"a", 99_000)).unwrap();
        assert_eq!(said[0].units.unwrap().1, remaining, "{rule} at {at_ms} ms");
    }
    world
}

#[test]
fn what_an_amend_added_goes_back_to_the_window_that_paid_it() {
    play(
        &limit("fixed 10/1s"),
        &[(0, 3, 7), (1_000, 5, 8), (1_100, 6, 7), (1_200, 9, 4), (1_300, 1, 10)],
    );
    play(&limit("sliding 10/1s"), &[(0, 3, 7), (10, 5, 5), (20, 6, 4), (30, 9, 1), (40, 0, 10)]);
    play(&limit("10/10s"), &[(0, 3, 7), (5_000, 9, 4), (5_000, 4, 9), (5_000, 0, 10)]);
    play(
        &limit("fixed 10/1h and fixed 4/1m shadow"),
        &[(0, 3, 7), (1, 5, 5), (2, 6, 4), (3, 0, 10)],
    );

    let rule = limit("fixed 10/1h");
    let mut world = play(&rule, &[(0, 3, 7), (10, 5, 5)]);
    for (ending, used) in [
        (Ending::Settle([7][..].into()), 7),
        (Ending::Refund([4][..].into()), 4),
        (Ending::Refund([0][..].into()), 0),
    ] {
        assert_eq!(world.end(b"a", ending), Ok(Reason::Ok));
        assert_eq!(world.look(|keys| keys[0].info("used")), Ok(used));
    }
}

#[test]
fn slots_that_a_hold_gains_after_a_change_of_limit_come_back() {
    let mut world = World::new(1, NOW);
    for (rule, cost) in [("off", 2), ("concurrent 5", 3), ("concurrent 5", 4)] {
        assert_eq!(
            world.take(&[(&limit(rule), cost)], &amending(b"a", 1_000)).unwrap()[0].granted,
            cost
        );
    }
    assert_eq!(world.look(|keys| keys[0].info("used")), Ok(2));
    world.pass_ns(1_000 * NS_PER_MS);
    assert_eq!(world.look(|keys| keys[0].info("used")), Ok(0));
}
