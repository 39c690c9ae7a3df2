//! The four promises for a change of limit, over sequences of limits of every kind.

use super::World;
use super::auditor::{Kind, Promise, held, limit, take};
use crate::command::take::{Decision, Form, Mode};
use crate::limit::Limit;
use crate::reason::Reason;
use crate::simulation::Ending;
use crate::simulation::testing::{NOW, each_seed};
use crate::time::{NS_PER_MS, Time, Wait};
use fastrand::Rng;

/// A small rule whose period is long beside a step of the clock. Many share a kind and a period.
fn any_rule(random: &mut Rng) -> Promise {
    let kinds = [
        Kind::Gcra { rate: random.u64(1..30) },
        Kind::Fixed,
        Kind::Sliding { slots: 999 },
        Kind::Calendar,
        Kind::Total,
    ];
    let kind = random.choice(kinds).unwrap();
    let period_ms = if kind == Kind::Calendar {
        60_000
    } else {
        random.choice([20_000, 60_000, 90_000]).unwrap()
    };
    Promise { kind, capacity: random.u64(1..40), period_ms }
}

fn any_rules(random: &mut Rng, most: usize) -> Vec<Promise> {
    (0..random.usize(2..=most)).map(|_| any_rule(random)).collect()
}

/// Up to three of `rules` in one limit, now and then with a lockout or on trial.
fn any_limit(rules: &[Promise], random: &mut Rng) -> (Limit, Vec<Promise>) {
    loop {
        let count = random.choice([1, 1, 2, 3]).unwrap();
        let chosen: Vec<_> = (0..count).map(|_| *random.choice(rules).unwrap()).collect();
        let clauses = chosen.iter().map(|rule| {
            rule.text(random.choice(["", "", "", "", "shadow", "lockout=5s..1m"]).unwrap())
        });
        if let Ok(named) = crate::limit::parse(clauses.collect::<Vec<_>>().join(" and ").as_bytes())
        {
            return (named.limit.unwrap(), chosen);
        }
    }
}

fn remaining(decision: &Decision) -> u64 {
    decision.units.unwrap().1
}

/// Promise 3. A grant that only a trial let through is not the limits' doing, and doesn't count.
#[test]
fn no_sequence_of_limits_mints_or_freezes() {
    each_seed(3_000, |random| {
        let (rules, is_running) = (any_rules(random, 12), random.u8(..4) == 0);
        let mut world = World::new(1, NOW).with_most_inline(random.choice([0, 4, 16]).unwrap());
        let (mut largest, mut granted, mut holds) = (0, 0, Vec::<(u16, u64, bool)>::new());
        for step in 0..120u16 {
            world.pass_ns(if is_running { random.u64(..3_000 * NS_PER_MS) } else { 0 });
            if random.u8(..6) == 0 && !holds.is_empty() {
                let (id, cost, counts) = holds.swap_remove(random.usize(..holds.len()));
                let (actual, id) = ([random.u64(..=cost)], id.to_be_bytes());
                assert_eq!(world.end(&id, Ending::Settle([cost][..].into())), Ok(Reason::Ok));
                assert!(!world.end(&id, Ending::Refund(actual[..].into())).unwrap().refuses());
                granted -= if counts { cost - actual[0] } else { 0 };
                continue;
            }
            let ((limit, chosen), cost, id) =
                (any_limit(&rules, random), random.u64(1..4), step.to_be_bytes());
            let deciding = limit.clauses.iter().filter(|own| !own.shadow || !limit.is_enforced());
            largest = deciding.map(|own| own.rule.capacity()).fold(largest, u64::max);
            let is_held = random.u8(..3) == 0;
            let said = match is_held {
                true => world
                    .take(&[(&limit, cost)], &held(&id, 86_400_000, 86_400_000))
                    .unwrap()
                    .remove(0),
                false => take(&mut world, &limit, cost, Mode::Refuse),
            };
            let counts = limit.is_enforced() || said.reason == Reason::Ok;
            granted += if counts { said.granted } else { 0 };
            holds.extend((is_held && said.granted > 0).then_some((step, cost, counts)));
            assert!(is_running || granted <= largest, "{granted} of {largest} under {limit}");
            if said.reason == Reason::Limited && limit.pool_kind().is_none() {
                let longest_ms = chosen.iter().map(Promise::empty_to_full_ms).max().unwrap();
                assert!(said.wait <= Wait::Ms(longest_ms), "{limit}: {said:?}");
            }
        }
    });
}

/// Promises 1 and 2 with the clock stopped, where every figure is exact.
#[test]
fn a_rule_starts_from_what_was_really_taken_and_comes_back_to_its_own_count() {
    each_seed(3_000, |random| {
        let (rules, mut world) = (any_rules(random, 8), World::new(1, NOW));
        // For each rule that the key has seen: what it had left, and all grants by then.
        let mut left = std::collections::BTreeMap::<String, (u64, u64)>::new();
        let (mut granted, mut previous) = (0, None::<(Promise, u64)>);
        for _ in 0..40 {
            let rule = *random.choice(&rules).unwrap();
            let (text, cost) = (rule.text(""), random.u64(1..6));
            let before = remaining(&take(&mut world, &limit(&text), 0, Mode::Peek));
            let is_resized = |other: &Promise| {
                !rule.is_gcra() && (other.kind, other.period()) == (rule.kind, rule.period())
            };
            let has_kin = rules.iter().any(|other| {
                other.text("") != text && is_resized(other) && left.contains_key(&other.text(""))
            });
            assert!(
                before >= rule.capacity.saturating_sub(granted),
                "{text} has {before} after {granted}"
            );
            match (left.get(&text), previous) {
                (Some((then, granted_then)), _) if !has_kin => {
                    assert_eq!(
                        before,
                        then.saturating_sub(granted - granted_then),
                        "{text} came back"
                    );
                }
                (None, Some((old, available))) if (old.is_gcra() || rule.is_gcra()) && !has_kin => {
                    assert!(
                        before >= available.min(rule.capacity),
                        "{text} after {}",
                        old.text("")
                    );
                }
                _ => {}
            }
            let said = take(&mut world, &limit(&text), cost, Mode::Refuse);
            granted += said.granted;
            if granted > 0 {
                left.insert(text, (remaining(&said), granted));
                previous = Some((rule, remaining(&said)));
            }
        }
    });
}

/// What a bucket lacks when grants under other rules, which are marked, can only empty it.
fn bucket_used(rule: &Promise, history: &[(Time, u64)], now: Time) -> u64 {
    let (unit, mut debt, mut then) = (u128::from(rule.period_ms * NS_PER_MS), 0u128, NOW);
    for (at, units) in history.iter().copied().chain([(now, 0)]) {
        debt = debt.saturating_sub(u128::from(at.0 - then.0) * u128::from(rule.rate()));
        debt = (debt + u128::from(units) * unit).min(u128::from(rule.capacity) * unit);
        then = at;
    }
    debt.div_ceil(unit) as u64
}

/// Promise 1 with the clock running. The key's first rule keeps its own promise over every grant,
/// under whichever limit, with none of their refill added.
#[test]
fn a_rule_that_comes_back_has_counted_every_grant_meanwhile() {
    let mut returns = 0;
    each_seed(1_500, |random| {
        let (home, mut others) = (any_rule(random), any_rules(random, 6));
        others.retain(|other| other.kind.name() != home.kind.name());
        let (mut world, mut history, mut home_ms) = (World::new(1, NOW), Vec::new(), NOW.ms());
        for step in 0..150 {
            world.pass_ns(random.u64(..1_500 * NS_PER_MS));
            let used = if home.is_gcra() {
                bucket_used(&home, &history, world.now)
            } else {
                home.used(&history, world.now, 0)
            };
            // A key that counts nothing is as good as gone, and no rule is remembered for ever.
            let may_leave = used > 0 && world.now.ms() + 1_500 < home_ms + home.period_ms;
            let other = random.choice(&others).filter(|_| may_leave && random.u8(..4) > 0);
            if used == 0 && step > 0 {
                break;
            }
            let options = random.choice(["", "shadow"]).unwrap();
            let limit = other.map_or(home.limit(""), |other| other.limit(options));
            if other.is_none() {
                let found = remaining(&take(&mut world, &limit, 0, Mode::Peek));
                assert_eq!(found, home.capacity.saturating_sub(used), "{limit} at step {step}");
                (home_ms, returns) = (world.now.ms(), returns + 1);
            }
            let granted = take(&mut world, &limit, 1, Mode::Refuse).granted;
            history.extend((granted > 0).then_some((world.now, granted)));
        }
    });
    assert!(returns > 10_000, "{returns}");
}

/// Promise 4.
#[test]
fn a_rule_that_joins_starts_with_nothing_used() {
    each_seed(1_000, |random| {
        let [first, second] = [(); 2].map(|()| any_rule(random));
        let shadow = random.choice(["", "shadow"]).unwrap();
        let text = format!("{} and {}", second.text(shadow), first.text(""));
        let Ok(joined) = crate::limit::parse(text.as_bytes()) else { return };
        let (mut world, cost) = (World::new(1, NOW), random.u64(1..=first.capacity));
        take(&mut world, &first.limit(""), cost, Mode::Refuse);
        let terms = crate::command::take::TakeOptions {
            form: Form::Detail,
            ..crate::command::take::TakeOptions::of(Mode::Peek)
        };
        let said = world.take(&[(&joined.limit.unwrap(), 0)], &terms).unwrap().remove(0);
        let left: Vec<_> = said.detail.unwrap().rules.iter().map(|rule| rule.remaining).collect();
        assert_eq!(left, [second.capacity, first.capacity - cost], "{text}");
    });
}

/// Limits that keep taking turns still let through a fair part of what the slowest would alone.
#[test]
fn limits_that_take_turns_go_on_granting() {
    each_seed(300, |random| {
        let mut rules = any_rules(random, 12);
        rules.retain(|rule| rule.kind != Kind::Total);
        let (mut world, mut granted) = (World::new(1, NOW), 0);
        for rule in std::iter::from_fn(|| random.choice(&rules)).take(1_200) {
            world.pass_ns(500 * NS_PER_MS);
            granted += take(&mut world, &rule.limit(""), 1, Mode::Refuse).granted;
        }
        let alone =
            rules.iter().map(|rule| rule.rate().min(rule.capacity) * (600_000 / rule.period_ms));
        assert!(granted >= alone.min().unwrap_or(0) / 2, "only {granted} under {rules:?}");
    });
}
