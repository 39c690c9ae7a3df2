//! Ids and holds, with calls that are duplicated, dropped and reordered, and policies that switch.

use super::World;
use super::auditor::{Kind, Promise, held, limit};
use crate::reason::Reason;
use crate::simulation::Ending;
use crate::simulation::testing::{NOW, each_seed};
use crate::time::{NS_PER_MS, Time};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug)]
struct Order {
    id: u16,
    cost: u64,
    actual: u64,
    hold_ms: u64,
    keep_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Take,
    Settle,
    Release,
    Renew,
    Refund,
}

/// A granted take. An id that was forgotten and then used again has two.
struct Sale {
    order: Order,
    at: Time,
    /// `Ok` while it is held, and then how it ended.
    state: Reason,
    ends_ms: u64,
    /// Once it has settled: the actual cost, less any refund.
    real_cost: u64,
    /// Whether the `concurrent` key and the timed key really charged it.
    has_slot: bool,
    is_metered: bool,
    window_ends_ms: u64,
}

impl Sale {
    fn state(&self, now: Time) -> Reason {
        if self.state == Reason::Ok && self.ends_ms <= now.ms() {
            Reason::Expired
        } else {
            self.state
        }
    }
}

/// Three keys, taken from together: a stock or a total, a concurrency limit and a timed rule.
struct Shop {
    world: World,
    is_stock: bool,
    supply: u64,
    timed: Promise,
    sales: Vec<Sale>,
}

const SLOTS: u64 = 6;

impl Shop {
    fn sum(&self, state: Reason, units: fn(&Sale) -> u64) -> u64 {
        self.sales.iter().filter(|sale| sale.state(self.world.now) == state).map(units).sum()
    }

    fn held_and_sold(&self) -> (u64, u64) {
        (
            self.sum(Reason::Ok, |sale| sale.order.cost),
            self.sum(Reason::Settled, |sale| sale.real_cost),
        )
    }

    /// The sale that the keys must still remember under `id`.
    fn remembered(&self, id: u16) -> Option<usize> {
        let now_ms = self.world.now.ms();
        self.sales
            .iter()
            .position(|sale| sale.order.id == id && now_ms < sale.ends_ms + sale.order.keep_ms)
    }

    /// `policy` is "", "shadow" or "off", for the last two keys.
    fn take(&mut self, order: Order, policy: &str) -> Reason {
        let pool =
            limit(&if self.is_stock { "stock".into() } else { format!("total {}", self.supply) });
        let [slots, timed] = match policy {
            "off" => [limit("off"), limit("off")],
            _ => [limit(&format!("concurrent {SLOTS} {policy}")), self.timed.limit(policy)],
        };
        let (id, now) = (order.id.to_be_bytes(), self.world.now);
        let asked = [(&pool, order.cost), (&slots, 1), (&timed, order.cost)];
        let answers = self.world.take(&asked, &held(&id, order.hold_ms, order.keep_ms)).unwrap();
        if let Some(first) = self.remembered(order.id) {
            let state = self.sales[first].state(now);
            let reason = if matches!(state, Reason::Ok | Reason::Settled) {
                Reason::Replayed
            } else {
                state
            };
            let has_lost_slot = state == Reason::Settled && policy != "off";
            let expected = [reason, if has_lost_slot { state } else { reason }, reason];
            assert!(answers.iter().map(|answer| answer.reason).eq(expected), "{answers:?}");
            return reason;
        }
        let (held, sold) = self.held_and_sold();
        let has_room = self.sum(Reason::Ok, |sale| sale.has_slot.into()) < SLOTS;
        assert_eq!(answers[0].reason == Reason::Ok, held + sold + order.cost <= self.supply);
        assert_eq!(answers[1].reason == Reason::Ok, has_room || policy == "off");
        if answers.iter().any(|answer| answer.reason.refuses()) {
            return Reason::Limited;
        }
        self.sales.push(Sale {
            order,
            at: now,
            state: Reason::Ok,
            ends_ms: now.ms() + order.hold_ms,
            real_cost: order.actual,
            has_slot: has_room && policy != "off",
            is_metered: answers[2].reason == Reason::Ok && policy != "off",
            window_ends_ms: answers[2].reset.ends_ms(now),
        });
        Reason::Ok
    }

    /// Lowers a settled order's cost by half.
    fn refund(&mut self, order: Order) -> Reason {
        let (lower, now) = (order.actual / 2, self.world.now);
        let sale = self.remembered(order.id).map(|index| &mut self.sales[index]);
        let expected = match sale {
            None => Reason::Unknown,
            Some(sale) => match sale.state(now) {
                Reason::Ok => Reason::Held,
                Reason::Settled if std::mem::replace(&mut sale.real_cost, lower) > lower => {
                    Reason::Ok
                }
                Reason::Settled => Reason::Replayed,
                state => state,
            },
        };
        assert_eq!(
            self.world.end(&order.id.to_be_bytes(), Ending::Refund([lower; 3][..].into())),
            Ok(expected)
        );
        expected
    }

    fn end(&mut self, order: Order, call: Call) -> Reason {
        let (actuals, now) = ([order.actual; 3], self.world.now);
        let (ending, next) = match call {
            Call::Settle => (Ending::Settle(actuals[..].into()), Reason::Settled),
            Call::Release => (Ending::Release, Reason::Released),
            _ => (Ending::RenewMs(order.hold_ms), Reason::Ok),
        };
        let sale = self.remembered(order.id).map(|index| &mut self.sales[index]);
        let expected = match sale.as_ref().map_or(Reason::Unknown, |sale| sale.state(now)) {
            Reason::Expired if call == Call::Settle && !self.is_stock => Reason::Ok,
            state if state == next && call != Call::Renew => Reason::Replayed,
            state => state,
        };
        assert_eq!(
            self.world.end(&order.id.to_be_bytes(), ending),
            Ok(expected),
            "{call:?} {order:?}"
        );
        if let (Some(sale), Reason::Ok) = (sale, expected) {
            (sale.state, sale.ends_ms) =
                (next, now.ms() + if call == Call::Renew { order.hold_ms } else { 0 });
        }
        if self.is_stock {
            self.supply = self.supply.max(self.held_and_sold().1);
        }
        expected
    }

    fn restock(&mut self, random: &mut Rng) {
        let ((held, sold), units) = (self.held_and_sold(), random.i64(-10..30));
        if random.bool() {
            self.world.change(|keys| keys[0].set_stock(units.unsigned_abs(), false)).unwrap();
            self.supply = sold + units.unsigned_abs();
            return;
        }
        let fits = units >= 0 || held + sold + units.unsigned_abs() <= self.supply;
        let reason = self.world.change(|keys| keys[0].add_stock(units, None)).unwrap();
        assert_eq!(reason, if fits { Reason::Ok } else { Reason::Limited });
        self.supply = self.supply.saturating_add_signed(if fits { units } else { 0 });
    }

    fn assert_conserved(&self) {
        let ((held, sold), holders) =
            (self.held_and_sold(), self.sum(Reason::Ok, |sale| sale.has_slot.into()));
        let look = self.world.clone().change(|keys| {
            Ok((
                keys[0].info("held")?,
                keys[0].info("used")?,
                keys[1].info("used")?,
                keys[0].levels(),
            ))
        });
        let (found_held, used, slots_used, levels) = look.unwrap();
        assert_eq!((found_held, used, slots_used), (held, held + sold, holders));
        assert!(holders <= SLOTS);
        if self.is_stock {
            assert_eq!(
                (levels.available, levels.sold),
                (self.supply.saturating_sub(held + sold), sold)
            );
        }
    }

    /// What was really used, with every refund taken out, keeps the timed rule's promise.
    fn assert_nothing_minted(&self) {
        let (mut history, mut windows) = (Vec::new(), BTreeMap::<u64, u64>::new());
        for sale in self.sales.iter().filter(|sale| sale.is_metered) {
            let units = match sale.state {
                Reason::Released => continue,
                Reason::Settled => sale.real_cost.min(sale.order.cost),
                _ => sale.order.cost,
            };
            history.push((sale.at, units));
            // A window that a released hold opened doesn't show in what is left of the history.
            let window = windows.entry(sale.window_ends_ms).or_default();
            *window += units;
            let used = if self.timed.kind == Kind::Fixed {
                *window
            } else {
                self.timed.used(&history, sale.at, 0)
            };
            assert!(used <= self.timed.capacity, "{:?}", self.timed);
        }
    }
}

#[test]
fn nothing_is_lost_sold_twice_or_minted() {
    let mut seen = BTreeSet::new();
    each_seed(200, |random| {
        let mut promises = std::iter::repeat_with(|| Promise::any(random));
        let timed =
            promises.find(|any| any.rate() > 0 && any.capacity < 99 && any.period_ms > 1).unwrap();
        let mut shop = Shop {
            world: World::new(3, NOW).with_most_inline(random.choice([0, 4, 16]).unwrap()),
            is_stock: random.bool(),
            supply: 60,
            timed,
            sales: Vec::new(),
        };
        if shop.is_stock {
            shop.world.change(|keys| keys[0].set_stock(60, true)).unwrap();
        }
        let (mut in_flight, mut policy) = (Vec::new(), "");
        for id in 0..80 {
            let (cost, span_ms) = (random.u64(1..5), timed.period_ms * 2);
            let actual = random.u64(0..=if shop.is_stock { cost } else { cost + 2 });
            let keep_ms = random.choice([0, span_ms, 20 * span_ms]).unwrap();
            let order = Order { id, cost, actual, hold_ms: random.u64(1..span_ms), keep_ms };
            for (call, most) in [
                (Call::Take, 3),
                (Call::Renew, 1),
                (Call::Release, 1),
                (Call::Settle, 2),
                (Call::Refund, 2),
            ] {
                in_flight.extend(vec![(order, call); random.usize(0..=most)]);
            }
            while in_flight.len() > 8 {
                shop.world.pass_ns(timed.any_pause_ns(random) / 2);
                let (order, call) = in_flight.remove(random.usize(0..5));
                seen.insert(match call {
                    Call::Take => shop.take(order, policy),
                    Call::Refund => shop.refund(order),
                    _ => shop.end(order, call),
                });
                shop.assert_conserved();
            }
            match random.u8(0..12) {
                0 => policy = random.choice(["", "", "shadow", "off"]).unwrap(),
                2 => _ = shop.world.clean().unwrap(),
                1 if shop.is_stock => shop.restock(random),
                _ => {}
            }
        }
        shop.assert_nothing_minted();
        shop.world.pass_ns(200 * timed.period_ms * NS_PER_MS);
        assert!(shop.world.keys[1..].iter().all(|key| key.header.is_none()), "idle keys vanish");
    });
    use Reason::*;
    assert_eq!(seen, [Ok, Replayed, Limited, Held, Settled, Released, Expired, Unknown].into());
}
