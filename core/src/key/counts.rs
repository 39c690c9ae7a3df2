//! A key's counts: a [`Usage`] for each rule in force, and for each that it remembers.

use super::{Expiring, MAX_USAGES, Paid, Record, Role, Usage};
use crate::limit::{Charge, Clause, Count, Limit, MAX_RULES, Pool, PoolKind};
use crate::{Exact, Time};
use smallvec::SmallVec;
use std::ops::Deref;

/// It reads as a list: first the rules in force, in the order of their limit, then the remembered.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    usages: SmallVec<[Usage; 1]>,
    /// Counts the changes of rule that a refund can't cross. A record keeps the era of its charge.
    pub era: u64,
    pub last_grant: Time,
    pub earlier: Option<EarlierCount>,
    /// Only a wallet has any.
    expiring: Expiring,
    pub(super) is_changed: bool,
}

/// What a format 1 key kept of its previous limit: a count without its rule. New rules start from
/// it until it ends, which is within a day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EarlierCount {
    pub used: u64,
    pub dated: Time,
    pub ends_ms: u64,
}

impl Deref for Counts {
    type Target = [Usage];

    fn deref(&self) -> &[Usage] {
        &self.usages
    }
}

impl Counts {
    pub fn in_force(&self) -> impl Iterator<Item = &Usage> + Clone {
        self.iter().filter(|usage| usage.is_in_force())
    }

    pub fn in_role(&self, role: Role) -> impl Iterator<Item = &Usage> + Clone {
        self.iter().filter(move |usage| usage.role == role)
    }

    pub fn is_enforced(&self) -> bool {
        self.in_role(Role::Enforced).next().is_some()
    }

    /// The rules that decide: the enforced ones or, if all are on trial, those.
    pub fn deciding(&self) -> impl Iterator<Item = &Usage> + Clone {
        self.in_role(Role::deciding(self.is_enforced()))
    }

    /// Whether `usage` is, or last was, on trial beside rules that decide in its place.
    pub fn is_mere_trial(&self, usage: &Usage) -> bool {
        usage.was_trial || usage.role == Role::Trial && self.is_enforced()
    }

    /// The pool in force, which is then the only rule in force.
    pub fn pool(&self) -> Option<&Usage> {
        self.first().filter(|usage| usage.count.pool_kind().is_some() && usage.is_in_force())
    }

    pub fn pool_kind(&self) -> Option<PoolKind> {
        self.pool()?.count.pool_kind()
    }

    pub fn stock(&self) -> Option<&Usage> {
        self.pool().filter(|pool| pool.count.pool_kind() == Some(PoolKind::Stock))
    }

    pub fn is_wallet(&self) -> bool {
        self.pool_kind() == Some(PoolKind::Wallet)
    }

    pub fn expiring(&self) -> &Expiring {
        &self.expiring
    }

    pub fn restore_expiring(&mut self, expiring: Expiring) {
        self.expiring = expiring;
    }

    /// Lets `work` change a wallet's expiring credits, once its usage has been charged or refunded.
    /// The wallet then loses what has expired. `None` for a key that is no wallet.
    pub fn change_expiring<T>(
        &mut self,
        now: Time,
        work: impl FnOnce(&mut Expiring) -> T,
    ) -> Option<T> {
        let is_wallet = |usage: &&mut Usage| usage.count.pool_kind() == Some(PoolKind::Wallet);
        let wallet = self.usages.first_mut().filter(is_wallet)?;
        self.expiring.expire(now);
        let result = work(&mut self.expiring);
        wallet.credit = wallet.credit.saturating_sub(self.expiring.take_lost());
        let unspent = wallet.capacity().saturating_sub(wallet.used_for_good());
        self.expiring.fit_into(wallet.available(), unspent);
        Some(result)
    }

    /// Pays for a new hold from the credits that expire. Its usage doesn't count it as held yet, so
    /// [`Self::change_expiring`] would take it for a real cost.
    pub(super) fn hold_expiring(&mut self, units: u64) -> Paid {
        let paid = self.expiring.spend(units);
        self.expiring.count_in_hold(&paid);
        paid
    }

    /// The rules in force. A key doesn't store their options.
    pub fn limit(&self) -> Limit {
        let clause = |usage: &Usage| Clause {
            shadow: usage.role == Role::Trial,
            ..Clause::plain(usage.count.rule())
        };
        Limit { clauses: self.in_force().map(clause).collect(), is_off_on_trial: false }
    }

    /// Whether the rule in force leaves the key's TTL to the user.
    pub fn has_users_ttl(&self) -> bool {
        self.pool().is_some_and(Usage::has_users_ttl)
    }

    /// Whether they count nothing, so that the key might as well be missing.
    pub fn is_idle(&self) -> bool {
        self.iter().all(Usage::is_idle) && self.earlier.is_none()
    }

    /// The invariants that every command keeps.
    pub fn is_sound(&self) -> bool {
        self.iter().all(|usage| usage.since_era <= self.era)
            && (self.len() <= 1 || self.do_usages_fit_together())
    }

    fn do_usages_fit_together(&self) -> bool {
        let marks = self.iter().fold(0u16, |marks, usage| marks | 1 << usage.mark);
        let has_pool = self.in_force().any(|usage| usage.count.pool_kind().is_some());
        self.len() <= MAX_USAGES
            && marks.count_ones() as usize == self.len()
            && self.is_sorted_by_key(|usage| !usage.is_in_force())
            && (!has_pool || self.in_force().count() == 1)
    }

    /// Adds the count of a rule as it was stored, or that of a new key's rule.
    #[inline(always)]
    pub fn restore(&mut self, count: Count, role: Role) {
        if self.len() == 1 {
            // One allocation is then enough for the rules of any limit.
            self.usages.reserve_exact(MAX_RULES);
        }
        self.usages.push(Usage::new(count, role, self.len() as u8));
    }

    /// The usage that was restored last, for the stored sections that describe it.
    pub fn last_restored(&mut self) -> Option<&mut Usage> {
        self.usages.last_mut()
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, from: Time, now: Time) {
        self.usages.iter_mut().for_each(|usage| usage.advance(from, now));
        let is_over = |role| matches!(role, Role::RememberedUntil(ms) if ms <= now.ms());
        if self.last().is_some_and(|usage| !usage.is_in_force()) {
            self.usages.retain(|usage| !is_over(usage.role));
        }
        self.earlier.take_if(|earlier| earlier.ends_ms <= now.ms());
        if !self.expiring.is_empty() {
            self.change_expiring(now, |_| ());
        }
    }

    pub(super) fn drop_those_with_users_ttl(&mut self) {
        self.usages.retain(|usage| !usage.has_users_ttl());
        self.expiring = Expiring::default();
    }

    pub(super) fn without_holds(&self) -> Self {
        let usages = self.iter().map(|usage| Usage { held: 0, ..usage.clone() }).collect();
        Self { usages, expiring: self.expiring.clone(), ..*self }
    }

    /// Counts out so many units of expired holds from each usage. A pool gets them back.
    pub(super) fn count_out_expired(&mut self, units: impl Fn(&Usage) -> u64, now: Time) {
        for usage in &mut self.usages {
            let units = units(usage);
            usage.held = usage.held.minus(units);
            if usage.count.pool_kind().is_some() {
                usage.refund(units, Charge { units, at: now }, now);
                self.is_changed = true;
            }
        }
    }

    /// Eras and marks only serve records, and take no bytes at their defaults.
    pub(super) fn restart_eras(&mut self) {
        self.era = 0;
        for (place, usage) in (0..=u8::MAX).zip(&mut self.usages) {
            usage.since_era = 0;
            usage.mark = place;
            usage.copied = None;
        }
    }

    /// To be called before each charge. Only a key that `has_ids` can get a refund.
    #[inline(always)]
    pub fn note_lows(&mut self, has_ids: bool, now: Time) {
        for usage in &mut self.usages {
            match &usage.count {
                Count::Gcra(rule, debt) if has_ids && usage.is_in_force() => {
                    usage.lows.note(rule.coarse(*debt), self.last_grant, now);
                }
                _ => usage.lows.steps.clear(),
            }
        }
    }

    /// To be called after a charge that is a booking.
    pub fn note_turn(&mut self, turn: Time) {
        let is_bucket = |usage: &&mut Usage| usage.is_in_force() && usage.count.rule().is_gcra();
        self.usages.iter_mut().filter(is_bucket).for_each(|bucket| bucket.lows.forget_before(turn));
    }

    /// Puts other rules in force. A mere change of their order or roles, or any change on an idle
    /// key, is stored with the next write.
    pub(super) fn replace(&mut self, usages: Vec<Usage>, has_same_rules: bool) {
        self.is_changed |= !has_same_rules && !self.is_idle();
        self.usages = usages.into_iter().take(MAX_USAGES).collect();
        let eras = self.iter().map(|usage| usage.copied.map_or(usage.since_era, |(era, _)| era));
        self.era = eras.fold(self.era, u64::max);
    }

    /// The usages, for a command to change.
    pub fn change(&mut self) -> &mut [Usage] {
        self.is_changed = true;
        &mut self.usages
    }

    /// Charges a grant of `units` to every rule, of which those on trial count `trial_units`.
    #[inline(always)]
    pub fn charge(&mut self, units: u64, trial_units: u64, now: Time) {
        let has_missed_some = trial_units != units && self.is_enforced();
        for usage in self.change() {
            let is_trial = usage.role == Role::Trial;
            if let units @ 1.. = if is_trial { trial_units } else { units } {
                usage.charge(units, now);
            }
            if is_trial && has_missed_some {
                usage.incomplete_until_ms = usage.memory_ends_ms(now, now);
            }
        }
        self.last_grant = now;
    }

    /// Counts the charge of `hold` as held.
    pub fn count_in(&mut self, hold: &Record) {
        for usage in self.change() {
            usage.held = usage.held.saturating_add(hold.held_in(usage));
        }
    }

    /// Forgets what was taken. Credit that was spent stays spent, and what is left or only held keeps
    /// its window, as does a roll-over.
    pub fn reset(&mut self, now: Time) {
        self.era = self.era.saturating_add(1);
        self.earlier = None;
        let since_era = self.era;
        for usage in self.change() {
            let credit = usage.credit_not_spent_for_good();
            let mut count = Count::new(&usage.count.rule());
            if let Some(window) =
                usage.count.window().filter(|_| credit > 0 || usage.count.has_rollover())
            {
                count = usage.count.clone();
                count.refund(window.used, Charge { units: window.used, at: now }, now);
            }
            *usage = Usage { credit, since_era, ..Usage::new(count, usage.role, usage.mark) };
        }
        self.usages.retain(|usage| usage.is_in_force() || usage.credit > 0);
    }

    /// Puts an empty stock in the place of every rule.
    pub fn become_stock(&mut self) {
        self.era = self.era.saturating_add(1);
        self.is_changed = true;
        let stock = Usage::new(Count::Pool(Pool::STOCK, 0), Role::Enforced, 0);
        self.keep_only(Usage { since_era: self.era, ..stock });
    }

    pub(super) fn keep_only(&mut self, usage: Usage) {
        self.usages = [usage].into();
        self.earlier = None;
    }

    /// Sets the capacity of the stock, which is its units available, held and sold.
    pub fn resize_stock(&mut self, capacity: u64) {
        if self.stock().is_some_and(|stock| stock.capacity() != capacity) {
            self.change().iter_mut().take(1).for_each(|stock| stock.count.resize(capacity));
        }
    }
}
