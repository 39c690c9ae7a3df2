//! An allowance, then a second one, then a wallet: the cost `rest`.

use super::auditor::{held, limit};
use super::testing::{NOW, each_seed};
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

/// Pays `units` one at a time, each from the first key that has one, or else from the last.
fn pay(shares: &mut [u64; 3], used: &mut [u64; 3], units: u64) {
    for _ in 0..units {
        let key = (0..2).find(|key| used[*key] < CAPACITIES[*key]).unwrap_or(2);
        (shares[key], used[key]) = (shares[key] + 1, used[key] + 1);
    }
}

/// Changes a cost to `actual`. Units go back one at a time, each to the last key that paid any.
fn reprice(shares: &mut [u64; 3], used: &mut [u64; 3], actual: u64) {
    let cost: u64 = shares.iter().sum();
    pay(shares, used, actual.saturating_sub(cost));
    for _ in actual..cost {
        let key = shares.iter().rposition(|share| *share > 0).unwrap();
        (shares[key], used[key]) = (shares[key] - 1, used[key] - 1);
    }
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
                    reprice(&mut shares, &mut used, cost);
                    settled.insert(id, shares);
                }
                2 if settled
                    .first_key_value()
                    .is_some_and(|(_, shares)| shares.iter().sum::<u64>() > cost) =>
                {
                    let (id, mut shares) = settled.pop_first().unwrap();
                    assert_eq!(world.end(&[id], Ending::Refund(chain())), Ok(Reason::Ok));
                    reprice(&mut shares, &mut used, cost);
                }
                _ => {
                    let (mut shares, mut after, name) = ([0; 3], used, [id]);
                    pay(&mut shares, &mut after, cost);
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
