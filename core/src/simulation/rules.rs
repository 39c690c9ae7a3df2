//! Every rule and option, with takes that have no id.

use super::World;
use super::auditor::{Kind, Promise, take};
use crate::command::take::Mode;
use crate::limit::Limit;
use crate::reason::Reason;
use crate::simulation::testing::{NOW, each_seed};
use crate::time::{NS_PER_MS, Time, Wait};
use std::collections::BTreeSet;

fn later(world: &World, ms: u64) -> World {
    let mut world = world.clone();
    world.pass_ns(ms * NS_PER_MS);
    world
}

/// The same call is refused 1 ms before its wait is over, and allowed when it is.
fn assert_exact_wait(world: &World, limit: &Limit, cost: u64, mode: Mode, wait: Wait) {
    let is_refused_in = |ms| take(&mut later(world, ms), limit, cost, mode).reason.refuses();
    match wait {
        Wait::Ms(ms) => assert!(is_refused_in(ms - 1) && !is_refused_in(ms), "{limit}: {ms} ms"),
        Wait::Never => assert!(is_refused_in(20 * 365 * 86_400_000), "{limit}"),
    }
}

/// The lock that the auditor expects.
#[derive(Default)]
struct Lock {
    ends_ms: u64,
    length_ms: u64,
}

#[test]
fn every_rule_and_option_answers_as_the_auditor_does() {
    let mut seen = BTreeSet::new();
    each_seed(600, |random| {
        let promise = Promise::any(random);
        let (full, period_ms, is_timed) = (promise.capacity, promise.period_ms, promise.rate() > 0);
        let is_shadow = random.u8(0..6) == 0;
        let lockout =
            (is_timed && random.u8(0..4) == 0).then(|| (period_ms, period_ms * random.u64(1..6)));
        let warmup_ms = (is_timed && promise.kind != Kind::Calendar && random.u8(0..4) == 0)
            .then_some(period_ms * 5);
        let options = [
            lockout.map(|(min_ms, max_ms)| format!("lockout={min_ms}ms..{max_ms}ms")),
            warmup_ms.map(|ms| format!("warmup={ms}ms")),
        ];
        let options = options.map(Option::unwrap_or_default).join(" ");
        let (limit, shadow) =
            (promise.limit(&options), promise.limit(&format!("{options} shadow")));
        let (mut world, mut history, mut lock) = (World::new(1, NOW), Vec::new(), Lock::default());
        let mut on_trial = world.clone();

        for _ in 0..100 {
            world.pass_ns(promise.any_pause_ns(random));
            let (before, now, cost) = (world.clone(), world.now, promise.any_cost(random));
            let elapsed_ms = u128::from(now.ms() - NOW.ms());
            let ramped =
                warmup_ms.map(|ms| (u128::from(full) * elapsed_ms / u128::from(ms)) as u64);
            let (capacity, is_locked) =
                (ramped.map_or(full, |units| units.clamp(1, full)), now.ms() < lock.ends_ms);

            // What is left: exactly the auditor's figure, or for a crowded log within its lateness.
            let unlocked = take(&mut world, &promise.limit(""), 0, Mode::Peek);
            let left = unlocked.units.unwrap().1;
            let left_with = |late_ms| full.saturating_sub(promise.used(&history, now, late_ms));
            assert!(
                (left_with(promise.lateness_ms(&history))..=left_with(0)).contains(&left),
                "{limit}"
            );
            if let Wait::Ms(1..) = unlocked.reset {
                assert_exact_wait(&world, &promise.limit(""), full, Mode::Refuse, unlocked.reset);
            }
            let available = if is_locked { 0 } else { left.saturating_sub(full - capacity) };

            let most_ms = random.u64(0..=period_ms);
            let mode = match random.u8(0..12) {
                0 => Mode::Force,
                1 | 2 => Mode::Partial,
                3..6 if matches!(promise.kind, Kind::Gcra { .. }) => Mode::MaxWaitMs(most_ms),
                _ => Mode::Refuse,
            };
            let turn = take(&mut world, &limit, cost, Mode::Peek).wait;
            let expected = match mode {
                _ if cost <= available && !is_locked => (Reason::Ok, cost),
                Mode::Force => (Reason::Forced, cost),
                Mode::Partial if available > 0 => (Reason::Partial, available),
                _ if cost > full && mode != Mode::Partial => (Reason::Never, 0),
                _ if is_locked => (Reason::Locked, 0),
                Mode::MaxWaitMs(_) if turn <= Wait::Ms(most_ms) && cost <= capacity => {
                    (Reason::Booked, cost)
                }
                _ => (Reason::Limited, 0),
            };
            let answer = take(&mut world, &limit, cost, mode);
            let (reason, granted) = (answer.reason, answer.granted);
            assert_eq!((reason, granted), expected, "{limit} {mode:?} {cost}");
            seen.insert(reason);

            if reason.refuses() {
                assert_eq!(world, before, "a refusal costs nothing");
                assert_exact_wait(&world, &limit, cost, mode, answer.wait);
            } else {
                assert_eq!(answer.wait, if reason == Reason::Booked { turn } else { Wait::NONE });
            }
            if is_shadow {
                on_trial.pass_ns(now.0 - on_trial.now.0);
                let said = take(&mut on_trial, &shadow, cost, mode);
                let expected = (answer.units, answer.reset, cost, Wait::NONE);
                assert_eq!((said.units, said.reset, said.granted, said.wait), expected);
                assert_eq!(
                    said.reason == Reason::Shadow,
                    !matches!(reason, Reason::Ok | Reason::Forced)
                );
            }
            history.extend((granted > 0).then_some((now, granted)));
            if let Some((min_ms, max_ms)) =
                lockout.filter(|_| !is_locked && (1..=granted).contains(&left))
            {
                let doubled_ms =
                    if now.ms() < lock.ends_ms + max_ms { lock.length_ms * 2 } else { 0 };
                let refill = take(&mut world, &promise.limit(""), 1, Mode::Peek).wait;
                lock.length_ms = doubled_ms.clamp(min_ms, max_ms);
                lock.ends_ms = Wait::Ms(lock.length_ms).max(refill).ends_ms(now);
            }
            let remaining =
                if now.ms() < lock.ends_ms { 0 } else { available.saturating_sub(granted) };
            assert_eq!(answer.units, Some((capacity, remaining)), "{limit}");
        }
    });
    use Reason::*;
    assert_eq!(seen, [Ok, Partial, Booked, Forced, Limited, Never, Locked].into());
}

#[test]
fn a_clock_that_steps_back_mints_nothing() {
    each_seed(300, |random| {
        let promise = Promise::any(random);
        let (limit, mut world) = (promise.limit(""), World::new(1, NOW));
        // The history is in true time, which goes on while the wall clock goes back.
        let (mut true_now, mut history) = (NOW, Vec::new());
        for _ in 0..200 {
            let pause_ns = promise.any_pause_ns(random);
            true_now.0 += pause_ns;
            world.now.0 += pause_ns;
            if random.u8(0..8) == 0 {
                world.now.0 -= random.u64(0..2 * promise.period_ms) * NS_PER_MS;
            }
            let cost = promise.any_cost(random);
            let answer = take(&mut world, &limit, cost, Mode::Refuse);
            // The step and the wait are each rounded up, so together they may be 1 ms too long.
            if let Wait::Ms(ms @ 2..) = answer.wait {
                let verdicts =
                    [ms - 2, ms].map(|ms| take(&mut later(&world, ms), &limit, cost, Mode::Peek));
                assert_eq!(
                    verdicts.map(|said| said.reason),
                    [Reason::Limited, Reason::Ok],
                    "{limit}"
                );
            }
            history.push((true_now, answer.granted));
            if !matches!(promise.kind, Kind::Fixed | Kind::Calendar) {
                assert!(promise.used(&history, true_now, 0) <= promise.capacity, "{limit}");
            }
        }
        assert_within(&history, |ns| promise.capacity + promise.refill_in(ns), &limit.to_string());
    });
}

fn assert_within(history: &[(Time, u64)], most_in: impl Fn(u64) -> u64, what: &str) {
    for (first, (from, _)) in history.iter().enumerate().step_by(7) {
        let mut sum = 0;
        for (until, units) in &history[first..] {
            sum += units;
            assert!(sum <= most_in(until.0 - from.0), "{what}: {sum} in {} ns", until.0 - from.0);
        }
    }
}
