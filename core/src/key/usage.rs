//! One rule's standing in a key.
//!
//! An *era* is a number on the key that rises when a count starts afresh, as for a new rule or a
//! reset, so that no refund reaches a count that never had the charge. A *mark* is a number that
//! identifies a usage within its key, even when the rules change their order.

use super::Lows;
use crate::limit::{Charge, Clause, Count, PoolKind, Window, add_used};
use crate::{Exact, Time, Wait};

/// Rules that a key keeps a usage for, those in force among them.
pub const MAX_USAGES: usize = 8;
/// Stands in for the period of a rule that never refills.
const POOL_MEMORY_MS: u64 = 31 * 86_400_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Enforced,
    /// In force with `shadow`.
    Trial,
    /// Not in the present limit. It is still charged, in case it comes back by this time.
    RememberedUntil(u64),
}

impl Role {
    pub fn of(clause: &Clause) -> Self {
        if clause.shadow { Self::Trial } else { Self::Enforced }
    }

    /// The role of the rules that decide: those on trial do only if none is enforced.
    pub fn deciding(is_any_enforced: bool) -> Self {
        if is_any_enforced { Self::Enforced } else { Self::Trial }
    }
}

/// Units that were really taken, but that don't count against this rule. `100/1h` with 60 used,
/// lowered to `10/1h`, keeps 10 available and forgives 60; raised again, it counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forgiven {
    pub units: u64,
    pub until_ms: u64,
    /// Whether some were granted under another rule while this one was empty. A refund then
    /// lowers these first.
    pub is_overflow: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub count: Count,
    pub role: Role,
    /// For a remembered rule: it was on trial beside enforced ones, so it has decided nothing.
    pub was_trial: bool,
    /// Extra capacity from CL.CREDIT. On a window it ends with the window.
    pub credit: u64,
    /// Units of `count` that belong to live holds.
    pub held: u64,
    pub forgiven: Forgiven,
    /// Until this time, `count` lacks grants that the rules beside it have: it joined them with
    /// nothing used, or it was on trial and would have refused. 0 if it lacks none.
    pub incomplete_until_ms: u64,
    /// The first era whose charges are in `count`, and so may be refunded to it.
    pub since_era: u64,
    /// From 0 to 15. A record names the usages that were on trial by this.
    pub mark: u8,
    /// If it began as a copy of another usage: the first era after that, and a bit for each mark
    /// by which earlier records know it.
    pub copied: Option<(u64, u16)>,
    /// Of a bucket in force, while its key has ids.
    pub lows: Lows,
}

impl Usage {
    pub fn new(count: Count, role: Role, mark: u8) -> Self {
        Self { count, role, mark, ..Self::default() }
    }

    pub fn is_in_force(&self) -> bool {
        matches!(self.role, Role::Enforced | Role::Trial)
    }

    /// A copy for another rule or role, which refunds of earlier charges still reach.
    pub fn copy(&self, role: Role, mark: u8, era: u64) -> Self {
        let earlier_marks = self.copied.map_or(0, |(_, marks)| marks) | 1 << self.mark;
        Self { role, was_trial: false, mark, copied: Some((era, earlier_marks)), ..self.clone() }
    }

    /// A bit for each mark by which a record of `era` may know this usage.
    pub fn marks_in(&self, era: u64) -> u16 {
        let earlier = self.copied.filter(|(first_era, _)| era < *first_era);
        earlier.map_or(1 << self.mark, |(_, marks)| marks)
    }

    pub fn is_incomplete(&self) -> bool {
        self.incomplete_until_ms != 0
    }

    pub fn capacity(&self) -> u64 {
        self.count.capacity().saturating_add(self.credit)
    }

    pub fn available(&self) -> u64 {
        self.capacity().saturating_sub(self.count.used())
    }

    /// The capacity as replies give it. For `stock` that is available + held + sold, also while more
    /// is held than there is.
    pub fn shown_limit(&self) -> u64 {
        let is_stock = self.count.pool_kind() == Some(PoolKind::Stock);
        if is_stock { self.capacity().max(self.count.used()) } else { self.capacity() }
    }

    /// The units in use that no hold will give back.
    pub fn used_for_good(&self) -> u64 {
        self.count.used().saturating_sub(self.held)
    }

    /// A rule's own count is spent first.
    pub fn unspent_credit(&self) -> u64 {
        self.credit.min(self.available())
    }

    /// The credit that is unspent, or that live holds may yet give back.
    pub fn credit_not_spent_for_good(&self) -> u64 {
        self.credit.min(self.capacity().saturating_sub(self.used_for_good()))
    }

    /// Whether it has something that time never makes up for. Its key then has no TTL, which also
    /// keeps it from a server that evicts the keys that have one.
    pub fn must_last(&self) -> bool {
        match self.count.pool_kind() {
            // Idle windows roll over too, and a missing key would know of none.
            None if self.count.rolls_over() && self.role == Role::Enforced => true,
            None => self.credit > 0 && self.credit_not_spent_for_good() > 0,
            Some(PoolKind::Concurrent) => false,
            Some(PoolKind::Stock) => true,
            Some(PoolKind::Total | PoolKind::Wallet) => {
                let was_enforced =
                    matches!(self.role, Role::Enforced | Role::RememberedUntil(u64::MAX));
                self.credit > 0 || was_enforced && self.used_for_good() > 0
            }
        }
    }

    pub fn add_credit(&mut self, delta: i64, now: Time) {
        self.credit = self.credit.saturating_add_signed(delta);
        // It ends with its window, so there has to be one.
        self.count.charge(0, now);
        self.close_empty_window();
    }

    /// Whether its key's TTL is the user's business.
    pub fn has_users_ttl(&self) -> bool {
        matches!(self.count.pool_kind(), Some(PoolKind::Total | PoolKind::Wallet | PoolKind::Stock))
    }

    /// Whether this is a bucket with turns still to come: one that is overdrawn, in force or not.
    pub fn has_turns(&self) -> bool {
        matches!(self.count, Count::Gcra(..)) && self.count.used() > self.capacity()
    }

    /// The units that were really taken and have not come back.
    pub fn real_count(&self) -> u64 {
        add_used(self.count.used(), self.forgiven.units)
    }

    /// Whether a new usage would be just the same.
    pub fn is_idle(&self) -> bool {
        let is_rolling =
            self.count.has_rollover() && self.count.window().is_some_and(Window::is_open);
        self.real_count() == 0 && self.credit == 0 && !is_rolling
    }

    /// Whether it has more than its rule's own count, which the next window may lack.
    pub fn has_more_for_now(&self) -> bool {
        self.credit > 0 || self.count.carried() > 0
    }

    /// How long until the rule, at its full capacity, has a unit.
    pub fn unit_wait(&self, now: Time) -> Wait {
        let room = self.capacity().checked_sub(1);
        room.map_or(Wait::Never, |room| self.count.wait_until_used(room, now))
    }

    /// Whether `units` could still fit after `wait`. A window's credit ends with the window.
    pub fn has_capacity_after(&self, wait: Wait, units: u64, now: Time) -> bool {
        let is_over = self.count.window().is_some_and(|window| window.ends_ms <= wait.ends_ms(now));
        units <= if is_over { self.count.capacity_of_next_window() } else { self.capacity() }
    }

    /// One period from `from`, or longer if the count needs longer to drain.
    pub fn memory_ends_ms(&self, from: Time, now: Time) -> u64 {
        let period_ms = self.count.rule().period_ms().unwrap_or(POOL_MEMORY_MS);
        let drain = self.count.wait_until_used(0, now);
        let drain = if drain == Wait::Never { Wait::Ms(POOL_MEMORY_MS) } else { drain };
        Wait::Ms(period_ms).ends_ms(from).max(drain.ends_ms(now))
    }

    /// Lets time pass, for the count and for all that ends with time.
    pub fn advance(&mut self, from: Time, now: Time) {
        if self.credit > 0 && self.count.window().is_some_and(|window| window.ends_ms <= now.ms()) {
            self.credit = 0;
        }
        self.count.advance(from, now);
        if self.forgiven.units | self.incomplete_until_ms == 0 {
            return;
        }
        if self.forgiven.until_ms <= now.ms() {
            self.forgiven = Forgiven::default();
        }
        if self.incomplete_until_ms <= now.ms() {
            self.incomplete_until_ms = 0;
        }
    }

    /// Counts `units` that were taken at `at` as real, and not against the rule.
    pub fn forgive(&mut self, units: u64, at: Time, now: Time) {
        let until_ms = match (self.count.window(), self.count.rule().window_at(at)) {
            (Some(window), _) if window.is_open() => window.ends_ms,
            (_, Some((ends_ms, _))) => ends_ms,
            _ if self.count.pool_kind().is_some() => u64::MAX,
            _ => self.memory_ends_ms(at, now),
        };
        if units > 0 && until_ms > now.ms() {
            self.forgiven.units = add_used(self.forgiven.units, units);
            self.forgiven.until_ms = until_ms;
        }
    }

    /// Charges a grant. What another rule granted can empty this one, but not put it into debt.
    pub fn charge(&mut self, units: u64, now: Time) {
        if self.is_in_force() || self.count.log().is_some() {
            self.count.charge(units, now);
        } else {
            self.charge_up_to_empty(units, now);
        }
    }

    #[cold]
    fn charge_up_to_empty(&mut self, units: u64, now: Time) {
        let fitting = units.min(self.available());
        self.count.charge(fitting, now);
        if fitting < units {
            if let Count::Gcra(rule, debt) = &mut self.count {
                rule.empty(debt);
            }
            self.forgive(units - fitting, now, now);
            self.forgiven.is_overflow = true;
        }
    }

    /// Gives back up to `units` of `charge`.
    pub fn refund(&mut self, units: u64, charge: Charge, now: Time) {
        let is_of_this_window =
            self.count.window().is_none_or(|window| window.opened_ms <= charge.at.ms());
        if units == 0 || !is_of_this_window {
            return;
        }
        let overflow = if self.forgiven.is_overflow { units.min(self.forgiven.units) } else { 0 };
        self.forgiven.units = self.forgiven.units.minus(overflow);
        self.count.refund(units - overflow, charge, now);
        self.close_empty_window();
    }

    /// As [`Usage::refund`]. A bucket in force is left as if `charge` had been lower from the start.
    pub fn refund_in_hindsight(&mut self, units: u64, charge: Charge, last_grant: Time, now: Time) {
        // While it was away, a bucket was not charged all that was granted.
        let has_all_charges = self.is_in_force() && !self.forgiven.is_overflow;
        match &mut self.count {
            _ if units == 0 => {}
            Count::Gcra(rule, debt) if has_all_charges => {
                let lowest = self.lows.lowest_since(charge.at, last_grant);
                let refund = rule.refund_down_to_low(debt, units, charge, lowest, now);
                self.lows.lower(charge.at, refund);
            }
            _ => {
                self.refund(units, charge, now);
                self.lows = Lows::default();
            }
        }
    }

    /// The next take then opens a new one, as if nothing had been taken.
    fn close_empty_window(&mut self) {
        let is_empty = self.count.window().is_some_and(|window| window.used == 0);
        if is_empty && self.credit == 0 && !self.count.has_rollover() {
            self.count = Count::new(&self.count.rule());
        }
    }
}
