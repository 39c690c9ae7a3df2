//! The auditor of money: a wallet has what was paid in, less what was spent.
//!
//! It holds Weir to what a user expects, and not to Weir's own rules. So it knows only the words of
//! the commands and whether each was granted, and doesn't care which of the hazards are errors.

use super::testing::each_seed;
use crate::limit::Name;
use crate::policy::Policy;
use crate::{Memory, TestClock, Value};
use fastrand::Rng;
use std::time::Duration;

const DAY_S: u64 = 86_400;
const OTHER_LIMITS: [&str; 7] =
    ["600/m", "off", "total 50", "total 0 shadow", "fixed 900/d", "calendar 99/month", "total 0"];

/// A take with an id, for as long as Weir is bound to remember it.
struct Order {
    id: String,
    cost: u64,
    /// When its hold ends, in seconds; `None` once it has settled.
    held_until_s: Option<u64>,
    forgotten_s: u64,
}

struct Customer {
    memory: Memory,
    clock: TestClock,
    now_s: u64,
    limit: &'static str,
    paid: u64,
    /// What every take stands at, with the live holds.
    spent: u64,
    orders: Vec<Order>,
    /// Each payment's id and units, and when its notice was first delivered.
    payments: Vec<(String, u64, u64)>,
}

impl Customer {
    /// Runs a command whose words `|` separates, and says whether it was granted.
    fn is_granted(&mut self, line: &str) -> bool {
        let reply = self.memory.run(&Vec::from_iter(line.split('|')));
        matches!(reply, Ok(Value::List(items)) if items[0] == Value::Integer(0))
    }

    fn balance(&self) -> u64 {
        self.paid.saturating_sub(self.spent)
    }

    fn pay(&mut self, id: String, units: u64) {
        assert!(self.is_granted(&format!("CL.CREDIT|w|{}|{units}|ID|{id}", self.limit)));
        self.paid += units;
        self.payments.push((id, units, self.now_s));
    }

    fn repeat_a_notice(&mut self, random: &mut Rng) {
        self.payments.retain(|(.., at_s)| self.now_s < at_s + 30 * DAY_S);
        if let Some((id, units, _)) = random.choice(&self.payments) {
            assert!(self.is_granted(&format!("CL.CREDIT|w|{}|{units}|ID|{id}", self.limit)));
        }
    }

    fn hold(&mut self, id: String, random: &mut Rng) {
        let cost = if random.bool() { self.balance() } else { random.u64(1..400) };
        let line = format!("CL.TAKE|w|{}|COST|{cost}|ID|{id}|HOLD|1h|KEEP|1d", self.limit);
        assert_eq!(self.is_granted(&line), cost <= self.balance(), "{line}");
        if cost <= self.balance() {
            self.spent += cost;
            let held_until_s = Some(self.now_s + 3_600);
            self.orders.push(Order { id, cost, held_until_s, forgotten_s: u64::MAX });
        }
    }

    /// Settles a hold at any cost, or refunds part of a settled one.
    fn correct_an_order(&mut self, random: &mut Rng) {
        if self.orders.is_empty() {
            return;
        }
        let mut order = self.orders.swap_remove(random.usize(..self.orders.len()));
        let (command, actual) = match order.held_until_s.take() {
            Some(_) => ("CL.SETTLE", random.u64(..=order.cost + 50)),
            None => ("CL.REFUND", random.u64(..=order.cost)),
        };
        assert!(self.is_granted(&format!("{command}|1|w|{}|{actual}", order.id)));
        self.spent = self.spent - order.cost + actual;
        let forgotten_s = order.forgotten_s.min(self.now_s + DAY_S);
        self.orders.push(Order { cost: actual, forgotten_s, ..order });
    }

    fn let_pass(&mut self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        self.now_s += seconds;
        let has_expired = |order: &Order| order.held_until_s.is_some_and(|at| at <= self.now_s);
        let expired = self.orders.iter().filter(|order| has_expired(order));
        self.spent -= expired.map(|order| order.cost).sum::<u64>();
        self.orders.retain(|order| !has_expired(order) && self.now_s < order.forgotten_s);
    }

    /// Something that an operator, or a program with the wrong key, does to the wallet.
    fn meet_a_hazard(&mut self, random: &mut Rng) {
        let other = random.choice(OTHER_LIMITS).unwrap();
        match random.u8(..4) {
            0 => _ = self.is_granted(&format!("CL.OVERRIDE|w|SET|{other}|FOR|1h")),
            1 => _ = self.is_granted("CL.RESET|w"),
            2 => self.spent += u64::from(self.is_granted(&format!("CL.TAKE|w|{other}"))),
            _ => {
                let name = Name::parse(b"money").unwrap();
                let policy = Policy::parse(&name, other.as_bytes()).unwrap();
                self.memory.limits.own_mut().table.insert(name, policy);
            }
        }
    }

    fn assert_balance(&mut self) {
        let reply = self.memory.run(&["CL.PEEK", "w", self.limit]);
        let Ok(Value::List(reply)) = reply else { panic!("{reply:?}") };
        assert_eq!(reply[2], self.balance().into(), "paid {}, spent {}", self.paid, self.spent);
    }
}

#[test]
fn a_wallet_has_what_was_paid_in_less_what_was_spent() {
    each_seed(600, |random| {
        let clock = TestClock::default();
        let mut customer = Customer {
            memory: Memory::new(clock.reader()),
            clock,
            now_s: 0,
            limit: random.choice(["total 0", "@money total 0", "wallet", "@money wallet"]).unwrap(),
            paid: 0,
            spent: 0,
            orders: Vec::new(),
            payments: Vec::new(),
        };
        if random.bool() {
            let other = random.choice(OTHER_LIMITS).unwrap();
            customer.is_granted(&format!("CL.OVERRIDE|w|SET|{other}"));
        }
        customer.pay("first".into(), 1_000);
        for step in 0..150 {
            match random.u8(..12) {
                0 => customer.pay(format!("payment-{step}"), random.u64(1..1_000)),
                1 => customer.repeat_a_notice(random),
                2..5 => customer.hold(format!("order-{step}"), random),
                5..8 => customer.correct_an_order(random),
                8 | 9 => customer.meet_a_hazard(random),
                10 => customer.let_pass(random.u64(1..900)),
                _ => customer.let_pass(random.choice([1, 1, 40, 1_000]).unwrap() * DAY_S),
            }
            customer.assert_balance();
        }
    });
}
