//! An allowance, then a second one, then a wallet: the cost `rest`.

use super::auditor::{held, limit};
use super::testing::{NOW, each_seed};
use super::world::inline;
use super::{Ending, World};
use crate::command::shares::REST;
use crate::command::take::{Decision, Mode, TakeOptions};
use crate::reason::Reason;
use crate::time::{NS_PER_MS, Wait};
use std::collections::BTreeMap;

const CAPACITIES: [u64; 3] = [30, 15, 60];

fn is_granted(said: &[Decision]) -> bool {
    said.iter().all(|one| !one.reason.refuses())
}

/// Pays `units` one at a time, each from the first key from `start` on that has one, or else from the last.
fn pay(shares: &mut [u64; 3], used: &mut [u64; 3], units: u64, start: usize) {
    for _ in 0..units {
        let key = (start..2).find(|key| used[*key] < CAPACITIES[*key]).unwrap_or(2);
        (shares[key], used[key]) = (shares[key] + 1, used[key] + 1);
    }
}

/// Lowers a cost to `actual`. Units go back one at a time, each to the last key that paid any.
fn lower(shares: &mut [u64; 3], used: &mut [u64; 3], actual: u64) {
    for _ in actual..shares.iter().sum() {
        let key = shares.iter().rposition(|share| *share > 0).unwrap();
        (shares[key], used[key]) = (shares[key] - 1, used[key] - 1);
    }
}

/// Pays `actual` afresh. But a log pays more than it held only for a cost above the whole hold.
fn reshare(shares: &mut [u64; 3], used: &mut [u64; 3], actual: u64, is_first_a_log: bool) {
    let whole_hold: u64 = shares.iter().sum();
    pay(shares, used, actual.saturating_sub(whole_hold), 0);
    let kept = if is_first_a_log { shares[0].min(actual) } else { 0 };
    lower(shares, used, kept);
    pay(shares, used, actual - kept, is_first_a_log.into());
}

#[test]
fn a_chain_conserves_its_units_through_any_spills_settles_refunds_and_expiries() {
    each_seed(400, |random| {
        let first = *random.choice(&["calendar 30/year", "sliding 30/1d", "total 30"]).unwrap();
        let limits = [first, "fixed 15/1d", "total 60"].map(limit);
        let mut world = World::new(3, NOW).with_most_inline(random.choice([0, 4, 16]).unwrap());
        let (mut used, mut holds, mut settled) = ([0; 3], BTreeMap::new(), BTreeMap::new());
        for id in 0..60u8 {
            world.pass_ns(NS_PER_MS);
            let (cost, mode) = (
                random.u64(..14),
                random.choice([Mode::Refuse, Mode::Refuse, Mode::Force]).unwrap(),
            );
            let chain = || [cost, REST, REST].into();
            match random.u8(..6) {
                0 | 1 if !holds.is_empty() => {
                    let (id, mut shares) = holds.pop_first().unwrap();
                    assert_eq!(world.end(&[id], Ending::Settle(chain())), Ok(Reason::Ok));
                    assert_eq!(world.end(&[id], Ending::Settle(chain())), Ok(Reason::Replayed));
                    reshare(&mut shares, &mut used, cost, first.starts_with("sliding"));
                    settled.insert(id, shares);
                }
                2 if settled
                    .first_key_value()
                    .is_some_and(|(_, shares)| shares.iter().sum::<u64>() > cost) =>
                {
                    let (id, mut shares) = settled.pop_first().unwrap();
                    assert_eq!(world.end(&[id], Ending::Refund(chain())), Ok(Reason::Ok));
                    lower(&mut shares, &mut used, cost);
                }
                _ => {
                    let (mut shares, mut after, name) = ([0; 3], used, [id]);
                    pay(&mut shares, &mut after, cost, 0);
                    let fits = shares[2] == 0 || after[2] <= CAPACITIES[2] || mode == Mode::Force;
                    let expires = random.u8(..4) == 0;
                    let options =
                        TakeOptions { mode, ..held(&name, if expires { 1 } else { 9_000 }, 9_000) };
                    for _repeat in 0..2 {
                        let asked = [(&limits[0], cost), (&limits[1], REST), (&limits[2], REST)];
                        let said = world.take(&asked, &options).unwrap();
                        assert_eq!(is_granted(&said), fits);
                        assert!(said.iter().map(|one| one.granted).eq(if fits {
                            shares
                        } else {
                            [0; 3]
                        }));
                    }
                    if fits && expires {
                        world.pass_ns(NS_PER_MS);
                        used = [
                            if first == "total 30" { used[0] } else { after[0] },
                            after[1],
                            used[2],
                        ];
                    } else if fits {
                        used = after;
                        holds.insert(id, shares);
                    }
                }
            }
            let found = world.look(|keys| keys.iter_mut().map(|key| key.info("used")).collect());
            assert_eq!(found, Ok(used.to_vec()), "{first}");
        }
    });
}

#[test]
fn a_refused_chain_passes_after_its_wait_and_has_one_whenever_time_helps() {
    let (rules, mut waits) =
        (["5/1s", "fixed 4/700ms", "sliding 6/2s", "calendar 3/minute", "total 5", "total 0"], 0);
    each_seed(600, |random| {
        let limits: Vec<_> =
            (0..random.usize(2..4)).map(|_| limit(random.choice(rules).unwrap())).collect();
        let mut world = World::new(limits.len(), NOW);
        for _ in 0..30 {
            world.pass_ns(random.u64(..300) * NS_PER_MS);
            let costs = [random.u64(..12), REST, REST];
            let asked: Vec<_> = limits.iter().zip(costs).collect();
            let take =
                |world: &mut World| world.take(&asked, &TakeOptions::of(Mode::Refuse)).unwrap();
            let Some(refusal) = take(&mut world).into_iter().find(|one| one.reason.refuses())
            else {
                continue;
            };
            let mut later = world.clone();
            later.pass_ns(refusal.wait.ends_ms(crate::Time(0)).min(3_600_000) * NS_PER_MS);
            assert_eq!(
                is_granted(&take(&mut later)),
                refusal.wait != Wait::Never,
                "{asked:?} {refusal:?}"
            );
            waits += usize::from(refusal.wait != Wait::Never);
        }
    });
    assert!(waits > 2_000, "{waits}");
}

/// Holds each of `estimates` under its place as the id, on a chain of `limits`.
fn holding(limits: &[&str], estimates: &[u64]) -> World {
    let mut world = World::new(limits.len(), NOW);
    for (id, estimate) in (0..).zip(estimates) {
        hold(&mut world, limits, id, *estimate);
    }
    world
}

fn hold(world: &mut World, limits: &[&str], id: u8, estimate: u64) {
    let limits: Vec<_> = limits.iter().map(|text| limit(text)).collect();
    let asked: Vec<_> = limits.iter().zip([estimate, REST, REST]).collect();
    assert!(is_granted(&world.take(&asked, &held(&[id], 200_000, 9_000)).unwrap()));
}

/// Returns what each key has in use afterwards.
fn settle(world: &mut World, id: u8, actual: u64) -> Vec<u64> {
    assert_eq!(world.end(&[id], Ending::Settle([actual][..].into())), Ok(Reason::Ok));
    world.look(|keys| keys.iter_mut().map(|key| key.info("used")).collect()).unwrap()
}

#[test]
fn a_settle_takes_what_another_hold_has_given_back_to_the_plan() {
    for plan in ["calendar 1000/month", "fixed 1000/1h", "total 1000"] {
        let mut world = holding(&[plan, "total 5000"], &[1_000, 1_000]);
        assert_eq!(settle(&mut world, 0, 100), [100, 1_000]);
        assert_eq!(settle(&mut world, 1, 100), [200, 0]);

        // A window that is left empty closes, and the next take opens it again.
        let limits = [plan, "total 5000"];
        let mut world = holding(&limits, &[1_000, 1_000, 1_000]);
        world.pass_ns(NS_PER_MS);
        assert_eq!(settle(&mut world, 0, 0), [0, 2_000]);
        assert_eq!(settle(&mut world, 1, 80), [80, 1_000], "{plan}");
        assert_eq!(settle(&mut world, 2, 80), [160, 0], "{plan}");
    }
}

#[test]
fn a_settle_leaves_the_next_window_and_a_buckets_refill_to_later_calls() {
    for plan in ["calendar 1000/minute", "fixed 1000/1m", "sliding 1000/1m", "1000/1m"] {
        let limits = [plan, "calendar unlimited/year"];
        let mut world = holding(&limits, &[1_000, 1_000]);
        world.pass_ns(130_000 * NS_PER_MS);
        assert_eq!(settle(&mut world, 1, 100), [0, 100], "{plan}");
        // The first hold is still open, but has nothing in this window to give way with.
        hold(&mut world, &limits, 2, 1_500);
        assert_eq!(settle(&mut world, 2, 1_500), [1_000, 600], "{plan}");
    }
}

#[test]
fn a_hold_keeps_its_units_if_the_last_key_might_not_have_them_later() {
    let mut world = holding(&["calendar 1000/month", "total 1000"], &[1_000, 1_000]);
    assert_eq!(settle(&mut world, 1, 100), [1_000, 100]);
    assert_eq!(settle(&mut world, 0, 1_000), [1_000, 100]);
}

#[test]
fn overage_is_the_real_use_beyond_the_funds_however_the_holds_overlap() {
    each_seed(400, |random| {
        let quota = *random.choice(&["calendar 60/month", "fixed 60/1h", "total 60"]).unwrap();
        let limits = [quota, "wallet", "calendar unlimited/month history=2"];
        let mut world = World::new(3, NOW).with_most_inline(random.choice([0, 4, 16]).unwrap());
        let credit = random.u64(..80);
        let wallet = inline(&limit("wallet"));
        world.change(|keys| keys[1].credit(&wallet, credit.cast_signed(), None, 0)).unwrap();
        let (mut open, mut real, mut used) = (Vec::new(), 0, Vec::new());
        for id in 0..12 {
            hold(&mut world, &limits, id, random.u64(1..120));
            open.push(id);
            while !open.is_empty() && (id == 11 || random.u8(..3) == 0) {
                let actual = random.u64(..30).saturating_sub(8);
                real += actual;
                used = settle(&mut world, open.swap_remove(random.usize(..open.len())), actual);
            }
        }
        let beyond_quota = real.saturating_sub(60);
        let expected =
            [real.min(60), beyond_quota.min(credit), beyond_quota.saturating_sub(credit)];
        assert_eq!(used, expected, "{quota}");
    });
}
