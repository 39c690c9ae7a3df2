//! What a key remembers under an id. `usage.rs` explains eras and marks.

use super::{Keep, Paid, Usage};
use crate::{Exact, NS_PER_MS, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Held,
    Expired,
    Released,
    /// With the actual cost. A take without a hold starts here.
    Settled(u64),
    /// `CL.STOCK ADD` of `cost` units, upward or downward.
    StockAdded,
    StockRemoved,
    /// `CL.CREDIT` of `cost` units, upward or downward.
    CreditAdded,
    CreditRemoved,
}

/// The orders that ids are kept in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Holds, by deadline.
    Holds,
    /// The ids that outlast their [`Keep`] while there is room, by the time they are forgotten.
    Lasting,
    /// Every other id, by that time.
    Kept,
}

/// Where a key stood in a chain: the places, in the take, of itself and of the chain's two ends.
/// The default is a key that was in no chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub first: u16,
    pub place: u16,
    pub last: u16,
}

impl Link {
    pub fn is_in_chain(self) -> bool {
        self.first < self.last
    }

    pub fn is_in_chain_of(self, other: Self) -> bool {
        self.is_in_chain() && (self.first, self.last) == (other.first, other.last)
    }
}

/// What the `shadow` rules were charged for a take that they would not have granted in full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrialCharge {
    /// One bit for the mark of each.
    pub marks: u16,
    /// `None` if they would have refused it. It then stays free for them when it settles.
    pub units: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub status: Status,
    /// The key's era at the charge. `None` if the call was not metered, as under `off`.
    pub era: Option<u64>,
    /// What the call asked for, which in a chain is the whole chain's cost.
    pub cost: u64,
    /// This key's share, with any top-up.
    pub granted: u64,
    /// The first part: what the take itself counted, before any AMEND. It is 0 under `off`.
    pub charged: u64,
    pub charged_at: Time,
    /// A booking's wait, from the time of the charge.
    pub wait_ms: u64,
    pub keep: Keep,
    pub link: Link,
    /// A hold's deadline; for any other status, the time since which it has had it.
    pub ends_ms: u64,
    pub trial: Option<TrialCharge>,
    /// Where CL.REFUND has lowered the actual cost to.
    pub refunded_to: Option<u64>,
    /// A booking's place among the key's bookings, or 0.
    pub booked_place: u64,
    /// If the take started a lock, the units that were left before it. Otherwise 0.
    pub units_before_lock: u64,
    pub top_up: Option<TopUp>,
    /// For the whole take, with its top-up.
    pub paid: Paid,
}

/// Units that AMEND added to a hold. They are among its `granted` and not its `charged`, and keep
/// their own date and era, since those say which refunds they may get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopUp {
    pub units: u64,
    pub era: Option<u64>,
    pub at: Time,
    pub trial: Option<TrialCharge>,
    pub units_before_lock: u64,
}

impl Record {
    /// For a call that has charged nothing.
    pub fn new(status: Status, cost: u64, keep: Keep, now: Time) -> Self {
        Self { status, cost, charged_at: now, keep, ends_ms: now.ms(), ..Self::default() }
    }

    /// A cart that is abandoned is no order, and nobody will ask about it days later.
    fn is_lasting(&self) -> bool {
        self.keep.lasting_days > 0
            && !matches!(self.status, Status::Held | Status::Expired | Status::Released)
    }

    pub fn forgotten_ms(&self) -> u64 {
        match self.is_lasting() {
            true => self.ends_ms.saturating_add(self.keep.lasting_ms()),
            false => self.may_give_way_ms(),
        }
    }

    /// From when a key that is full may forget it.
    pub fn may_give_way_ms(&self) -> u64 {
        self.ends_ms.saturating_add(self.keep.ms)
    }

    /// What the take stands at: what was granted or, once it has settled, its real cost.
    pub fn present_cost(&self) -> u64 {
        match self.status {
            Status::Settled(actual) => self.refunded_to.unwrap_or(actual),
            _ => self.granted,
        }
    }

    /// When its charge counts as made: a booking's, at its turn. Its wait was rounded up.
    pub fn turn(&self) -> Time {
        let wait_ns = self.wait_ms.saturating_sub(1).saturating_mul(NS_PER_MS);
        Time(self.charged_at.ns().saturating_add(wait_ns))
    }

    /// Its queue, and when it is due there.
    pub fn place(&self) -> (Queue, u64) {
        match self.status {
            Status::Held => (Queue::Holds, self.ends_ms),
            _ if self.is_lasting() => (Queue::Lasting, self.forgotten_ms()),
            _ => (Queue::Kept, self.forgotten_ms()),
        }
    }

    /// What the first part cost under the rule of `usage`. `None` if it was free there.
    pub fn cost_under(&self, usage: &Usage) -> Option<u64> {
        let era = self.era?;
        let was_on_trial =
            |trial: &TrialCharge| self.is_in(usage) && trial.marks & usage.marks_in(era) != 0;
        self.trial.filter(was_on_trial).map_or(Some(self.charged), |trial| trial.units)
    }

    /// Whether `usage` was there to be charged. One that came later gets no refund.
    pub fn is_in(&self, usage: &Usage) -> bool {
        self.era.is_some_and(|era| era >= usage.since_era)
    }

    /// The units that this record, as a hold, has in `usage`.
    pub fn held_in(&self, usage: &Usage) -> u64 {
        let own = self.cost_under(usage).filter(|_| self.is_in(usage)).unwrap_or(0);
        own.saturating_add(self.top_up_part().map_or(0, |part| part.held_in(usage)))
    }

    /// The record without its top-up.
    pub fn first_part(&self) -> Self {
        let granted = self.granted.minus(self.top_up.map_or(0, |top_up| top_up.units));
        Self { granted, top_up: None, ..*self }
    }

    /// The top-up, as if it were a take of its own.
    pub fn top_up_part(&self) -> Option<Self> {
        let TopUp { units, era, at, trial, units_before_lock } = self.top_up?;
        let charged = era.map_or(0, |_| units);
        let ends_ms = self.ends_ms;
        let blank = Self::new(self.status, units, self.keep, at);
        Some(Self { era, granted: units, charged, ends_ms, trial, units_before_lock, ..blank })
    }

    /// Puts a first part and a top-up together again.
    pub fn with_top_up(self, part: Option<Self>) -> Self {
        let top_up = part.filter(|part| part.granted > 0).map(|part| {
            let Self { granted: units, era, charged_at: at, trial, units_before_lock, .. } = part;
            TopUp { units, era, at, trial, units_before_lock }
        });
        let granted = self.granted.saturating_add(top_up.map_or(0, |top_up| top_up.units));
        Self { granted, cost: granted, top_up, ..self }
    }

    /// One part for two, with the earlier date, under which a refund gives back no more. `None` if
    /// they were charged to different rules.
    pub fn merged_with(&self, later: &Self) -> Option<Self> {
        let on_trial = |part: &Self| part.trial.map_or(Some(part.charged), |trial| trial.units);
        let marks = match (self.trial, later.trial) {
            (Some(one), Some(other)) if one.marks != other.marks => return None,
            (one, other) => one.or(other).map(|trial| trial.marks),
        };
        let units = on_trial(self).into_iter().chain(on_trial(later)).reduce(u64::saturating_add);
        let granted = self.granted.saturating_add(later.granted);
        let charged = self.charged.saturating_add(later.charged);
        let trial = marks.map(|marks| TrialCharge { marks, units });
        (self.era == later.era).then_some(Self { granted, charged, trial, ..*self })
    }

    /// A part with at most `units`.
    pub fn cut_to(&self, units: u64) -> Self {
        let cut = |own: u64| own.min(units);
        let trial = self.trial.map(|trial| TrialCharge { units: trial.units.map(cut), ..trial });
        Self { granted: cut(self.granted), charged: cut(self.charged), trial, ..*self }
    }
}
