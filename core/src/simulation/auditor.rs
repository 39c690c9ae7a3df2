//! What each rule promises, worked out from the whole history every time.

use super::World;
use crate::command::take::{Decision, IdOptions, Mode, TakeOptions};
use crate::limit::Limit;
use crate::time::{NS_PER_MS, Time};
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Gcra {
        rate: u64,
    },
    Fixed,
    Sliding {
        slots: u64,
    },
    /// By the minute.
    Calendar,
    Total,
}

#[derive(Clone, Copy, Debug)]
pub struct Promise {
    pub kind: Kind,
    pub capacity: u64,
    pub period_ms: u64,
}

pub type History = [(Time, u64)];

pub fn limit(text: &str) -> Limit {
    crate::limit::parse(text.as_bytes()).unwrap().limit.unwrap()
}

pub fn take(world: &mut World, limit: &Limit, cost: u64, mode: Mode) -> Decision {
    world.take(&[(limit, cost)], &TakeOptions::of(mode)).unwrap().remove(0)
}

pub fn held(id: &[u8], hold_ms: u64, keep_ms: u64) -> TakeOptions<'_> {
    TakeOptions {
        id: Some(IdOptions {
            id,
            hold_ms: Some(hold_ms),
            keep: Some(crate::Keep::exactly(keep_ms)),
            amends: false,
        }),
        ..TakeOptions::of(Mode::Refuse)
    }
}

impl Kind {
    pub fn name(&self) -> std::mem::Discriminant<Self> {
        std::mem::discriminant(self)
    }
}

impl Promise {
    /// Any timed rule, or `total`.
    pub fn any(random: &mut Rng) -> Self {
        let scale = random.choice([1, 1, 1, 40_000_000_000]).unwrap();
        let (capacity, rate) = (random.u64(1..30) * scale, random.u64(1..30) * scale);
        let slots = random.choice([2, 3, 7, 128]).unwrap();
        let kinds = [
            Kind::Gcra { rate },
            Kind::Fixed,
            Kind::Sliding { slots },
            Kind::Calendar,
            Kind::Total,
        ];
        let kind = random.choice(kinds).unwrap();
        let period_ms = random.choice([1, 7, 1_000, 60_000, 86_400_000]).unwrap();
        Self { kind, capacity, period_ms: if kind == Kind::Calendar { 60_000 } else { period_ms } }
    }

    pub fn limit(&self, options: &str) -> Limit {
        limit(&self.text(options))
    }

    pub fn is_gcra(&self) -> bool {
        matches!(self.kind, Kind::Gcra { .. })
    }

    pub fn period(&self) -> Option<u64> {
        (self.kind != Kind::Total).then_some(self.period_ms)
    }

    pub fn empty_to_full_ms(&self) -> u64 {
        (self.capacity * self.period_ms).div_ceil(self.rate().max(1))
    }

    pub fn text(&self, options: &str) -> String {
        let (count, ms) = (self.capacity, self.period_ms);
        let rule = match self.kind {
            Kind::Gcra { rate } => format!("{rate}/{ms}ms burst={count}"),
            Kind::Fixed => format!("fixed {count}/{ms}ms"),
            Kind::Sliding { slots } => format!("sliding {count}/{ms}ms slots={slots}"),
            Kind::Calendar => format!("calendar {count}/minute tz=Asia/Kolkata"),
            Kind::Total => format!("total {count}"),
        };
        format!("{rule} {options}")
    }

    /// Units that come back in a period.
    pub fn rate(&self) -> u64 {
        match self.kind {
            Kind::Gcra { rate } => rate,
            Kind::Total => 0,
            _ => self.capacity,
        }
    }

    /// The most that comes back in any span of `ns`.
    pub fn refill_in(&self, ns: u64) -> u64 {
        self.rate() * (ns / NS_PER_MS + 1).div_ceil(self.period_ms)
    }

    /// Mostly a step that gives back about a unit, sometimes none, sometimes whole periods.
    pub fn any_pause_ns(&self, random: &mut Rng) -> u64 {
        let period_ns = self.period_ms * NS_PER_MS;
        match random.u8(0..20) {
            0 => random.u64(0..3 * period_ns),
            1 => period_ns,
            2..8 => 0,
            _ => random.u64(0..period_ns / 8),
        }
    }

    pub fn any_cost(&self, random: &mut Rng) -> u64 {
        match random.u8(0..10) {
            0 => random.u64(0..self.capacity * 2),
            _ => random.u64(1..=self.capacity.div_ceil(5)),
        }
    }

    /// Units of `history` that are still in use, with `sliding` ones coming back `late_ms` late.
    pub fn used(&self, history: &History, now: Time, late_ms: u64) -> u64 {
        let sum = |is_live: &dyn Fn(u64) -> bool| {
            history.iter().filter(|(at, _)| is_live(at.ms())).map(|(_, units)| units).sum()
        };
        match self.kind {
            Kind::Gcra { rate } => {
                // The worst span that ends now: what it took, less what it earned.
                let (period_ns, mut taken) = (u128::from(self.period_ms * NS_PER_MS), 0);
                let debts = history.iter().rev().map(|(at, units)| {
                    taken += u128::from(*units) * period_ns;
                    taken.saturating_sub(u128::from(now.0 - at.0) * u128::from(rate))
                });
                debts.max().unwrap_or(0).div_ceil(period_ns) as u64
            }
            Kind::Fixed => {
                let opened_ms = history.iter().fold(0, |opened_ms, (at, _)| {
                    if at.ms() >= opened_ms + self.period_ms { at.ms() } else { opened_ms }
                });
                sum(&|at_ms| at_ms >= opened_ms && now.ms() < opened_ms + self.period_ms)
            }
            Kind::Sliding { .. } => sum(&|at_ms| now.ms() < at_ms + self.period_ms + late_ms),
            Kind::Calendar => sum(&|at_ms| at_ms / 60_000 == now.ms() / 60_000),
            Kind::Total => sum(&|_| true),
        }
    }

    /// How late a unit may come back: not at all until a window has had more instants than slots.
    pub fn lateness_ms(&self, history: &History) -> u64 {
        let Kind::Sliding { slots } = self.kind else { return 0 };
        let mut instants: Vec<_> = history.iter().map(|(at, _)| at.ms()).collect();
        instants.dedup();
        let is_crowded = |run: &[u64]| run[slots as usize] - run[0] < self.period_ms;
        if instants.windows(slots as usize + 1).any(is_crowded) {
            2 * self.period_ms / slots
        } else {
            0
        }
    }
}
