//! Callers who wait in line, on every rule and on several keys, among callers who don't wait.

use super::{Cause, Line, NEWCOMER, Shortage, Terms, Ticket, worth_waiting_for};
use crate::store::KeyName;
use fastrand::Rng;
use std::collections::BTreeMap;
use weir_core::command::take::{Decision, Mode, TakeOptions};
use weir_core::limit::Limit;
use weir_core::simulation::auditor::{Kind, Promise, held, limit};
use weir_core::simulation::testing::{NOW, each_seed};
use weir_core::simulation::{Ending, World};
use weir_core::{Time, Wait};

const CAPACITY: u64 = 6;
/// Long enough for any line here to clear, so that a caller who runs out of it has starved.
const PATIENCE_MS: u64 = 300_000;

#[derive(Clone, Debug)]
struct Caller {
    id: [u8; 4],
    /// The cost on each of its keys, by the key's number.
    costs: BTreeMap<usize, u64>,
    block_ms: Option<u64>,
}

/// `None` stands for `concurrent`.
type Rule = Option<Promise>;

struct Node {
    world: World,
    rules: Vec<(Rule, Limit)>,
    line: Line,
    /// The callers in line, in order of arrival, each with the keys that were short for it.
    waiting: BTreeMap<Ticket, (Caller, Vec<usize>)>,
    /// Until when each is sure to hold its keys up: for good with one key, and with several, for
    /// its first second while none is over a second away.
    claims_until_ms: BTreeMap<Ticket, u64>,
    histories: Vec<Vec<(Time, u64)>>,
    /// Holds on `concurrent` keys, with the time at which each is released.
    jobs: Vec<(u64, Caller)>,
    grants_after_a_wait: u64,
}

fn name(key: usize) -> KeyName {
    KeyName { database: 0, name: [key as u8].into() }
}

impl Node {
    /// Runs `work` on a world of just the caller's keys.
    fn on_keys<T>(&mut self, caller: &Caller, work: impl FnOnce(&mut World) -> T) -> T {
        let keys = caller.costs.keys().map(|key| self.world.keys[*key].clone()).collect();
        let mut part = World { keys, ..World::new(0, self.world.now) };
        let answer = work(&mut part);
        caller.costs.keys().zip(part.keys).for_each(|(key, after)| self.world.keys[*key] = after);
        answer
    }

    fn ask(&mut self, caller: &Caller, ticket: Ticket, mode: Mode) -> Vec<Decision> {
        let (rules, now_ms) = (self.rules.clone(), self.world.now.ms());
        let asked = caller.costs.iter();
        let asked: Vec<_> = asked
            .map(|(key, cost)| {
                (
                    &rules[*key].1,
                    *cost,
                    self.line.ahead(&name(*key), ticket, Terms::default(), now_ms),
                )
            })
            .collect();
        let terms = TakeOptions { mode, ..held(&caller.id, 5_000, 0) };
        self.on_keys(caller, |world| world.take_behind(&asked, &terms).unwrap())
    }

    /// One try, as the command makes it.
    fn attempt(&mut self, caller: Caller, woken: Option<Ticket>, random: &mut Rng) {
        let now_ms = self.world.now.ms();
        let left_ms = woken
            .map(|ticket| self.line.deadline_ms(ticket).unwrap().saturating_sub(now_ms))
            .or(caller.block_ms);
        let said = self.ask(&caller, woken.unwrap_or(NEWCOMER), Mode::Refuse);
        if let Some(left_ms) = left_ms
            && let Some(shortages) = worth_waiting_for(&said, left_ms)
        {
            let costs = caller.costs.iter().map(|(key, cost)| (name(*key), *cost)).collect();
            let ticket = woken.unwrap_or_else(|| {
                self.line.join(costs, Terms::default(), Some(&caller.id), now_ms + left_ms)
            });
            self.line.note_refusal(ticket, &shortages, now_ms);
            let is_near = shortages.iter().flatten().all(|one| one.wait <= Wait::Ms(1_000));
            let until_ms = self.claims_until_ms.entry(ticket).or_insert(now_ms + 1_000);
            *until_ms =
                if caller.costs.len() == 1 { u64::MAX } else { *until_ms * u64::from(is_near) };
            let short =
                caller.costs.keys().zip(shortages).filter_map(|(key, found)| found.map(|_| *key));
            self.waiting.insert(ticket, (caller.clone(), short.collect()));
            return;
        }
        woken.into_iter().for_each(|ticket| self.leave(ticket));
        if said.iter().any(|one| one.reason.refuses()) {
            return assert_ne!(caller.block_ms, Some(PATIENCE_MS), "{caller:?} starved");
        }
        let ahead = self.waiting.range(..woken.unwrap_or(NEWCOMER));
        for (_, (earlier, short)) in ahead.filter(|(one, _)| now_ms < self.claims_until_ms[one]) {
            assert!(
                short.iter().all(|key| !caller.costs.contains_key(key)),
                "{caller:?} overtook {earlier:?}"
            );
            for ((key, cost), one) in caller.costs.iter().zip(&said) {
                let was_available = one.units.unwrap().1 + cost;
                let was_short = earlier.costs.get(key) > Some(&was_available);
                assert!(!was_short, "{caller:?} took from a key that {earlier:?} had come to lack");
            }
        }
        self.grants_after_a_wait += u64::from(woken.is_some());
        self.jobs.push((now_ms + random.u64(1..300), caller.clone()));
        for (key, cost) in &caller.costs {
            self.histories[*key].push((self.world.now, *cost));
            let in_use = match self.rules[*key].0 {
                Some(promise) => promise.used(&self.histories[*key], self.world.now, 0),
                None => self.jobs.iter().filter_map(|(_, job)| job.costs.get(key)).sum(),
            };
            assert!(in_use <= CAPACITY, "key {key} is over its limit");
        }
    }

    fn leave(&mut self, ticket: Ticket) {
        self.line.leave(ticket, true, self.world.now.ms());
        self.waiting.remove(&ticket);
    }

    /// What the timer and the server do at one instant.
    fn serve(&mut self, random: &mut Rng) {
        let now_ms = self.world.now.ms();
        for (_, job) in
            self.jobs.extract_if(.., |(ends_ms, _)| *ends_ms <= now_ms).collect::<Vec<_>>()
        {
            let actuals: Vec<_> = job.costs.values().copied().collect();
            self.on_keys(&job, |world| {
                world.end(&job.id, Ending::Settle(actuals[..].into())).unwrap()
            });
            job.costs.keys().for_each(|key| self.line.call_first(&name(*key), now_ms));
        }
        assert_eq!(self.line.overdue(now_ms), [], "a waiter had no last try");
        while let due @ [_, ..] = &self.line.call_due(now_ms)[..] {
            // Nothing writes to these keys behind the line's back.
            due.iter().for_each(|ticket| _ = self.line.has_reason_to_try(*ticket, 0, now_ms));
            for (ticket, (caller, _)) in self.waiting.clone() {
                if self.line.is_called(ticket) {
                    self.attempt(caller, Some(ticket), random);
                }
            }
        }
    }

    fn assert_nobody_sleeps_while_its_cost_fits(&mut self) {
        for (ticket, (caller, _)) in self.waiting.clone() {
            let said = self.ask(&caller, ticket, Mode::Peek);
            assert!(said.iter().any(|one| one.reason.refuses()), "{caller:?} sleeps");
        }
    }
}

fn any_rule(random: &mut Rng) -> (Rule, Limit) {
    let kinds = [Kind::Gcra { rate: 9 }, Kind::Fixed, Kind::Sliding { slots: 128 }, Kind::Calendar];
    let Some(kind) = kinds.get(random.usize(..6)).copied() else {
        return (None, limit("concurrent 6"));
    };
    let period_ms = if kind == Kind::Calendar { 60_000 } else { random.u64(200..900) };
    let promise = Promise { kind, capacity: CAPACITY, period_ms };
    (Some(promise), promise.limit(""))
}

#[test]
fn waiters_are_served_in_order_and_promptly_and_nobody_starves() {
    let mut grants_after_a_wait = 0;
    each_seed(120, |random| {
        let rules: Vec<_> = (0..random.usize(1..4)).map(|_| any_rule(random)).collect();
        // A calendar's minute is long, so time is let pass faster there.
        let is_slow =
            rules.iter().any(|(rule, _)| rule.is_some_and(|rule| rule.kind == Kind::Calendar));
        let (count, most_patient) = (rules.len(), if is_slow { 1 } else { 6 });
        let (world, histories) = (World::new(count, NOW), vec![Vec::new(); count]);
        let (line, waiting, claims_until_ms, jobs) = Default::default();
        let mut node = Node {
            world,
            rules,
            line,
            waiting,
            claims_until_ms,
            histories,
            jobs,
            grants_after_a_wait: 0,
        };
        for step in 0u32.. {
            // Callers who don't wait keep coming for as long as anybody does.
            if step > 300 && node.line.is_empty() {
                break;
            }
            let costs = (0..random.usize(1..=count))
                .map(|_| (random.usize(..count), random.u64(1..=CAPACITY)));
            let mut caller =
                Caller { id: step.to_be_bytes(), costs: costs.collect(), block_ms: None };
            if step <= 300 && node.line.len() < most_patient {
                caller.block_ms =
                    random.choice([None, Some(PATIENCE_MS), Some(PATIENCE_MS), Some(150)]).unwrap();
            }
            if caller.block_ms.is_none() {
                caller.costs.values_mut().for_each(|cost| *cost = 1);
            }
            node.attempt(caller, None, random);
            let until_ms = node.world.now.ms() + random.u64(..if is_slow { 2_000 } else { 80 });
            while node.world.now.ms() < until_ms {
                let events =
                    node.jobs.iter().map(|(ends_ms, _)| *ends_ms).chain(node.line.next_event_ms());
                let next_ms = events.fold(until_ms, u64::min).max(node.world.now.ms());
                node.world.pass_ns(Time::from_ms(next_ms - node.world.now.ms()).ns());
                node.serve(random);
                node.assert_nobody_sleeps_while_its_cost_fits();
            }
        }
        grants_after_a_wait += node.grants_after_a_wait;
    });
    assert!(grants_after_a_wait > 2_000, "{grants_after_a_wait}");
}

const SOLD_OUT: Option<Shortage> = Some(Shortage { wait: Wait::Never, cause: Cause::OtherCallers });

#[test]
fn only_a_few_waiters_are_called_before_other_clients_get_a_turn() {
    let (mut line, now_ms) = (Line::default(), NOW.ms());
    for _ in 0..5_000 {
        let ticket = line.join(vec![(name(0), 1)], Terms::default(), None, now_ms + PATIENCE_MS);
        line.note_refusal(ticket, &[SOLD_OUT], now_ms);
    }
    line.call_first(&name(0), now_ms);
    let mut served = 0;
    while !line.call_due(now_ms).is_empty() {
        // The server's one pass over the key's clients, each of whom is granted.
        let before = served;
        while line.is_called(served + 1) {
            served += 1;
            line.leave(served, true, now_ms);
        }
        assert!((1..=200).contains(&(served - before)), "{}", served - before);
    }
    assert_eq!(served, 5_000);
}

#[test]
fn a_waiter_watches_and_signals_only_its_own_key_and_a_long_line_is_signalled_seldom() {
    let (mut line, now_ms, site) = (Line::default(), NOW.ms(), name(0));
    let own = |n: u64| KeyName { database: 1, name: n.to_be_bytes().into() };
    for n in 1..=10_000 {
        let ticket =
            line.join(vec![(site.clone(), 1), (own(n), 1)], Terms::default(), None, u64::MAX);
        line.note_refusal(ticket, &[None, SOLD_OUT], now_ms);
    }
    assert_eq!(line.keys_waited_for(7), [own(7)]);
    assert_eq!(line.keys_to_signal(7), [own(7), site.clone()]);
    let mut signals =
        |key: &KeyName| (0..1_000).filter(|ms| line.may_signal(key, 7, now_ms + ms)).count();
    assert_eq!([signals(&own(7)), signals(&site)], [1_000, 10]);
}

#[test]
fn a_run_of_suspensions_calls_each_waiter_once() {
    let (mut line, now_ms) = (Line::default(), NOW.ms());
    let short = Some(Shortage { wait: Wait::Ms(9_000), cause: Cause::Time });
    for own in 1..=200 {
        let ticket =
            line.join(vec![(name(own), 1), (name(0), 1)], Terms::default(), None, now_ms + 60_000);
        line.note_refusal(ticket, &[short, None], now_ms);
    }
    (0..1_000).for_each(|_| line.call_those_of_several_keys(&name(0), now_ms));
    assert_eq!(line.keys_called, 2 * 200);
}
