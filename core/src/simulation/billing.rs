//! The auditors of billing: every unit that was credited or allowed is spent, left, rolled over or
//! expired, exactly once, and a history adds up to a ledger of what the callers were told.
//!
//! Like the auditor of money, they know only the words of the commands.

use super::testing::{NOW, each_seed};
use crate::limit::Name;
use crate::policy::Policy;
use crate::{Memory, TestClock, Value};
use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use std::collections::BTreeMap;
use std::time::Duration;

const HOUR_MS: u64 = 3_600_000;
const FOR_GOOD: u64 = u64::MAX;

struct Store {
    memory: Memory,
    clock: TestClock,
    now_ms: u64,
}

impl Store {
    fn new() -> Self {
        let clock = TestClock::default();
        Self { memory: Memory::new(clock.reader()), clock, now_ms: NOW.ms() }
    }

    /// `|` separates the words.
    fn run(&mut self, line: &str) -> Value {
        let reply = self.memory.run(&Vec::from_iter(line.split('|')));
        reply.unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    fn element(&mut self, line: &str, place: usize) -> Value {
        let Value::List(reply) = self.run(line) else { panic!("{line}") };
        reply[place].clone()
    }

    fn is_granted(&mut self, line: &str) -> bool {
        self.element(line, 0) == Value::Integer(0)
    }

    /// As the manual prints it, and `[]` if the key lacks the field.
    fn info(&mut self, name: &str) -> String {
        let Value::Map(fields) = self.run("CL.INFO|k") else { return "[]".into() };
        let pair = fields.chunks(2).find(|pair| pair[0] == name.into());
        pair.map_or("[]".into(), |pair| pair[1].to_string())
    }

    fn let_pass(&mut self, ms: u64) {
        self.clock.advance(Duration::from_millis(ms));
        self.now_ms += ms;
    }
}

/// Units by the time at which they expire.
type Purse = BTreeMap<u64, u64>;

fn sum(purse: &Purse) -> u64 {
    purse.values().sum()
}

/// As `CL.INFO` lists them.
fn credits_in(wallet: &Purse, now_ms: u64) -> String {
    let credits = wallet.range(..FOR_GOOD);
    let credits = credits.map(|(ends_ms, units)| format!("[{units}, {}]", ends_ms - now_ms));
    format!("[{}]", Vec::from_iter(credits).join(", "))
}

/// Moves `units` from one purse to another, those that expire first or those that expire last.
fn transfer(mut units: u64, from: &mut Purse, to: &mut Purse, soonest_first: bool) {
    while units > 0 {
        let entry = if soonest_first { from.first_entry() } else { from.last_entry() };
        let mut entry = entry.unwrap();
        let moved = units.min(*entry.get());
        *to.entry(*entry.key()).or_default() += moved;
        *entry.get_mut() -= moved;
        units -= moved;
        if *entry.get() == 0 {
            entry.remove();
        }
    }
}

struct Purchase {
    id: u32,
    paid: Purse,
    /// `None` once it has settled.
    held_until_ms: Option<u64>,
}

impl Purchase {
    fn set_cost(&mut self, cost: u64, wallet: &mut Purse) {
        let before = sum(&self.paid);
        transfer(cost.saturating_sub(before), wallet, &mut self.paid, true);
        transfer(before.saturating_sub(cost), &mut self.paid, wallet, false);
    }
}

#[test]
fn each_unit_of_a_wallet_is_spent_left_or_expired_and_a_refund_goes_back_to_its_credit() {
    let mut expired = 0;
    each_seed(400, |random| {
        let mut store = Store::new();
        let mut wallet = Purse::new();
        let mut purchases = Vec::<Purchase>::new();
        // A record tells four credits apart.
        let promotions = [7, 30, 90, 400].map(|hours| NOW.ms() + hours * HOUR_MS);
        for id in 0..200 {
            let action = if id == 0 { 0 } else { random.u8(..12) };
            match action {
                0 | 1 => {
                    let units = random.u64(1..500);
                    let promotion = random.choice(promotions).filter(|ms| *ms > store.now_ms);
                    let ends_ms = promotion.filter(|_| random.u8(..3) > 0);
                    let option = ends_ms.map(|ms| format!("|EXPIRES|{}", ms - store.now_ms));
                    let option = option.unwrap_or_default();
                    assert!(store.is_granted(&format!("CL.CREDIT|k|wallet|{units}{option}")));
                    *wallet.entry(ends_ms.unwrap_or(FOR_GOOD)).or_default() += units;
                }
                2..6 => {
                    let most = if random.bool() { 30 } else { sum(&wallet) + 9 };
                    let cost = random.u64(..most);
                    // Holds that overlap trade their credits, and have tests of their own below.
                    let is_held = purchases.iter().all(|other| other.held_until_ms.is_none());
                    let hold = if is_held { "|HOLD|3h" } else { "" };
                    let take = format!("CL.TAKE|k|wallet|COST|{cost}|ID|{id}{hold}|KEEP|3000d");
                    assert_eq!(store.is_granted(&take), cost <= sum(&wallet));
                    if cost <= sum(&wallet) {
                        let held_until_ms = is_held.then_some(store.now_ms + 3 * HOUR_MS);
                        let mut purchase = Purchase { id, paid: Purse::new(), held_until_ms };
                        purchase.set_cost(cost, &mut wallet);
                        purchases.push(purchase);
                    }
                }
                6..10 if !purchases.is_empty() => {
                    let place = purchases.len() - 1 - random.usize(..purchases.len().min(6));
                    correct(&mut purchases[place], &mut wallet, &mut store, random);
                }
                _ => {
                    let most_ms = random.choice([1, 1, 1, 12]).unwrap() * HOUR_MS;
                    store.let_pass(random.u64(..most_ms));
                }
            }
            let has_run_out =
                |one: &mut Purchase| one.held_until_ms.is_some_and(|ms| ms <= store.now_ms);
            for mut abandoned in purchases.extract_if(.., has_run_out) {
                abandoned.set_cost(0, &mut wallet);
            }
            let lasting = wallet.split_off(&(store.now_ms + 1));
            expired += sum(&std::mem::replace(&mut wallet, lasting));

            let credits = credits_in(&wallet, store.now_ms);
            assert_eq!(store.info("credits"), credits, "step {id}, action {action}");
            let balance = store.element("CL.PEEK|k|wallet|COST|1000000", 2);
            assert_eq!(balance, sum(&wallet).into(), "step {id}, action {action}");
        }
    });
    assert!(expired > 10_000, "{expired}");
}

/// Amends or settles a hold, or refunds part of a purchase.
fn correct(purchase: &mut Purchase, wallet: &mut Purse, store: &mut Store, random: &mut Rng) {
    let id = purchase.id;
    let is_held = purchase.held_until_ms.take().is_some();
    let cost = random.u64(..=sum(&purchase.paid) + if is_held { sum(wallet).min(50) } else { 0 });
    let line = if !is_held {
        format!("CL.REFUND|1|k|{id}|{cost}")
    } else if random.bool() {
        format!("CL.SETTLE|1|k|{id}|{cost}")
    } else {
        purchase.held_until_ms = Some(store.now_ms + HOUR_MS);
        format!("CL.TAKE|k|wallet|COST|{cost}|ID|{id}|HOLD|1h|AMEND")
    };
    assert!(store.is_granted(&line), "{line}");
    purchase.set_cost(cost, wallet);
    if line.starts_with("CL.SETTLE") {
        // It is paid afresh, but for the credit that has expired under the hold.
        let mut unexpired = purchase.paid.split_off(&(store.now_ms + 1));
        let units = sum(&unexpired);
        transfer(units, &mut unexpired, wallet, true);
        transfer(units, wallet, &mut purchase.paid, true);
    }
}

/// Opens holds on the wallet, alone or before overage, amends some, and ends each in some way and
/// order. Returns their real cost in all.
fn overlap_holds(store: &mut Store, random: &mut Rng, most_ms_between: u64, refunds: bool) -> u64 {
    let has_overage = random.bool();
    let keys = if has_overage { "2|k|over" } else { "1|k" };
    let overage = if has_overage { "|calendar unlimited/year|rest" } else { "" };
    let hold = |id: u8, estimate: u64| {
        format!("CL.MTAKE|{keys}|wallet|{estimate}{overage}|ID|{id}|HOLD|100d|KEEP|100d")
    };
    let mut open = Vec::new();
    let mut settled = Vec::new();
    for id in 0..24 {
        let estimate = random.u64(1..400);
        if store.is_granted(&hold(id, estimate)) {
            open.push((id, estimate));
        }
        if let Some((id, estimate)) = random.choice(&mut open).filter(|_| !has_overage) {
            let amended = random.u64(1..400);
            if store.is_granted(&format!("{}|AMEND", hold(*id, amended))) {
                *estimate = amended;
            }
        }
        if let Some((id, cost)) = random.choice(&mut settled).filter(|_| refunds) {
            *cost = random.u64(..=*cost);
            assert!(store.is_granted(&format!("CL.REFUND|{keys}|{id}|{cost}")));
        }
        while !open.is_empty() && (id == 23 || random.u8(..4) == 0) {
            store.let_pass(random.u64(..=most_ms_between));
            let (id, estimate) = open.swap_remove(random.usize(..open.len()));
            let cost = random.u64(..=estimate.min(40));
            let line = match random.u8(..6) {
                0 => format!("CL.RELEASE|{keys}|{id}"),
                1 => format!("CL.RENEW|{keys}|{id}|1"),
                _ => {
                    settled.push((id, cost));
                    format!("CL.SETTLE|{keys}|{id}|{cost}")
                }
            };
            assert!(store.is_granted(&line), "{line}");
        }
    }
    store.let_pass(1);
    settled.iter().map(|(_, cost)| cost).sum()
}

/// Three promotions, and perhaps credit that lasts.
fn fill_wallet(store: &mut Store, random: &mut Rng) -> Purse {
    let lasting = random.choice([0, 100, 1_000]).unwrap();
    let mut wallet = Purse::from([(FOR_GOOD, lasting)]);
    assert!(store.is_granted(&format!("CL.CREDIT|k|wallet|{lasting}")));
    for hours in [10, 20, 30] {
        let units = random.u64(1..300);
        assert!(store.is_granted(&format!("CL.CREDIT|k|wallet|{units}|EXPIRES|{hours}h")));
        wallet.insert(store.now_ms + hours * HOUR_MS, units);
    }
    wallet
}

#[test]
fn real_costs_are_paid_from_the_soonest_credit_however_the_holds_overlap() {
    each_seed(400, |random| {
        let mut store = Store::new();
        let mut wallet = fill_wallet(&mut store, random);
        // A refund goes back to the credit that paid, though a later call may have used a later one.
        let real = overlap_holds(&mut store, random, 1, false);
        transfer(real.min(sum(&wallet)), &mut wallet, &mut Purse::new(), true);
        assert_eq!(store.info("credits"), credits_in(&wallet, store.now_ms));
        assert_eq!(store.element("CL.PEEK|k|wallet", 2), sum(&wallet).into());
    });
}

#[test]
fn holds_that_outlast_a_promotion_turn_none_of_it_into_credit_that_lasts() {
    each_seed(400, |random| {
        let mut store = Store::new();
        let lasting = fill_wallet(&mut store, random)[&FOR_GOOD].cast_signed();
        let real = overlap_holds(&mut store, random, 4 * HOUR_MS, true).cast_signed();
        store.let_pass(30 * HOUR_MS);
        let Value::Integer(balance) = store.element("CL.PEEK|k|wallet", 2) else { panic!() };
        let [used, limit] = ["used", "limit"].map(|name| store.info(name).parse::<u64>().unwrap());
        assert!(used <= limit, "it is in debt");
        assert!((lasting - real..=lasting).contains(&balance), "{balance} after {real}");
    });
}

#[test]
fn what_a_late_settle_adds_to_a_meter_is_in_its_history_and_not_in_the_next_window() {
    let mut store = Store::new();
    let meter = "calendar unlimited/day history=2";
    store.run(&format!("CL.TAKE|k|{meter}|COST|100|ID|late|HOLD|2d"));
    store.let_pass(24 * HOUR_MS);
    store.run(&format!("CL.TAKE|k|{meter}|COST|70"));
    for (line, cost) in [("CL.SETTLE|1|k|late|500", 500), ("CL.REFUND|1|k|late|450", 450)] {
        assert!(store.is_granted(line));
        assert!(store.info("history").ends_with(&format!(", {cost}]]")));
        assert_eq!(store.info("used"), "70");
    }
}

/// Each plan's name, its units a day, and the most that roll over.
const PLANS: [(&str, u64, u64); 3] = [("free", 100, 0), ("team", 300, 200), ("pro", 500, 5_000)];
const KEPT_DAYS: usize = 9;

/// A customer's days in New York, across both changes of its clocks.
struct Days {
    plan: (&'static str, u64, u64),
    /// The start of each day so far, with what its takes have come to. The last is today.
    ledger: Vec<(u64, u64)>,
    /// What counts against today's quota. A late settle counts on the day that it is made.
    charged: u64,
    rolled_over: u64,
}

fn next_day_ms(after_ms: u64) -> u64 {
    let zone = TimeZone::get("America/New_York").unwrap();
    let today = zone.to_datetime(Timestamp::from_millisecond(after_ms as i64).unwrap()).date();
    zone.to_timestamp(today.tomorrow().unwrap().at(0, 0, 0, 0)).unwrap().as_millisecond() as u64
}

impl Days {
    fn left(&self) -> u64 {
        (self.plan.1 + self.rolled_over).saturating_sub(self.charged)
    }

    fn go_on_to(&mut self, now_ms: u64) {
        while let next_ms = next_day_ms(self.ledger.last().unwrap().0)
            && next_ms <= now_ms
        {
            self.rolled_over = self.left().min(self.plan.2);
            self.charged = 0;
            self.ledger.push((next_ms, 0));
        }
    }

    fn history(&self) -> String {
        let ended = self.ledger.iter().rev().skip(1).take(KEPT_DAYS);
        let ended = ended.map(|(starts_ms, used)| format!("[{starts_ms}, {used}]"));
        format!("[{}]", Vec::from_iter(ended).join(", "))
    }
}

#[test]
fn each_unit_of_a_plan_is_spent_left_rolled_over_or_lost_and_its_history_is_the_ledger() {
    let own = format!("calendar 1/day tz=America/New_York history={KEPT_DAYS}");
    let mut rolled_over = 0;
    each_seed(300, |random| {
        let mut store = Store::new();
        for (name, units, most) in PLANS {
            let option = if most > 0 { format!(" rollover={most}") } else { String::new() };
            let name = Name::parse(name.as_bytes()).unwrap();
            let policy = Policy::parse(&name, format!("calendar {units}/day{option}").as_bytes());
            store.memory.limits.own_mut().table.insert(name, policy.unwrap());
        }
        store.let_pass(random.choice([50, 285]).unwrap() * 24 * HOUR_MS);
        let plan = random.choice(PLANS).unwrap();
        let today_ms = next_day_ms(store.now_ms - 24 * HOUR_MS);
        let mut days = Days { plan, ledger: vec![(today_ms, 0)], charged: 0, rolled_over: 0 };
        store.run(&format!("CL.OVERRIDE|k|SET|@{}", plan.0));
        // The plan runs from now, but the history only from the first call.
        for _ in 0..random.u8(1..6) {
            store.let_pass(random.choice([0, 3, 30, 100]).unwrap() * HOUR_MS);
            days.go_on_to(store.now_ms);
            match random.u8(..3) {
                0 => _ = store.run("CL.SUSPEND|k|1"),
                1 => {
                    days.plan = random.choice(PLANS).unwrap();
                    store.run(&format!("CL.OVERRIDE|k|SET|@{}", days.plan.0));
                }
                _ => {}
            }
        }
        store.let_pass(1);
        days.go_on_to(store.now_ms);
        assert!(store.is_granted(&format!("CL.TAKE|k|{own}")));
        days.ledger = vec![(days.ledger.last().unwrap().0, 1)];
        days.charged = 1;
        // Each take's id, day and cost, and whether it is yet to settle.
        let mut takes = Vec::<(u32, usize, u64, bool)>::new();
        for id in 0..150 {
            let today = days.ledger.len() - 1;
            let action = random.u8(..12);
            match action {
                0..5 => {
                    let cost = random.u64(1..150);
                    let take = format!("CL.TAKE|k|{own}|COST|{cost}|ID|{id}|HOLD|2h|KEEP|300d");
                    assert_eq!(store.is_granted(&take), cost <= days.left(), "step {id}");
                    if cost <= days.left() {
                        days.charged += cost;
                        days.ledger[today].1 += cost;
                        takes.push((id, today, cost, true));
                    }
                }
                5..8 if !takes.is_empty() => {
                    let place = takes.len() - 1 - random.usize(..takes.len().min(6));
                    let (id, day, before, is_open) = takes[place];
                    let (command, most) =
                        if is_open { ("SETTLE", before + 20) } else { ("REFUND", before) };
                    let cost = random.u64(..=most);
                    assert!(store.is_granted(&format!("CL.{command}|1|k|{id}|{cost}")));
                    days.ledger[day].1 = days.ledger[day].1 - before + cost;
                    if day == today || cost > before {
                        days.charged = days.charged + cost - before;
                    }
                    takes[place] = (id, day, cost, false);
                    // What it added on a later day would go back to that day's quota.
                    if cost > before && day != today {
                        takes.remove(place);
                    }
                }
                8 => {
                    days.plan = random.choice(PLANS).unwrap();
                    store.run(&format!("CL.OVERRIDE|k|SET|@{}", days.plan.0));
                }
                _ => {
                    let most_hours = random.choice([6, 6, 6, 30, 300]).unwrap();
                    store.let_pass(random.u64(..most_hours * HOUR_MS));
                    days.go_on_to(store.now_ms);
                    rolled_over += days.rolled_over;
                }
            }
            let left = store.element(&format!("CL.PEEK|k|{own}"), 2);
            assert_eq!(left, days.left().into(), "step {id}, action {action}");
            assert_eq!(store.info("history"), days.history(), "step {id}, action {action}");
        }
    });
    assert!(rolled_over > 100_000, "{rolled_over}");
}

#[test]
fn what_rolled_over_before_a_first_call_outlasts_the_plan_until_its_window_ends() {
    let plan = "CL.OVERRIDE|k|SET|calendar 100/day rollover=70";
    for (hours_to_first_call, left) in [(1, 80), (24, 10)] {
        for is_deleted in [true, false] {
            let mut store = Store::new();
            store.run(&if is_deleted { plan.into() } else { format!("{plan}|FOR|24h") });
            store.let_pass(24 * HOUR_MS);
            store.run(if is_deleted { "CL.OVERRIDE|k|DEL" } else { "CL.SUSPEND|k|1" });
            store.let_pass(hours_to_first_call * HOUR_MS);
            assert_eq!(
                store.element("CL.PEEK|k|calendar 10/day at=12:00", 2),
                Value::Integer(left)
            );
        }
    }
}
