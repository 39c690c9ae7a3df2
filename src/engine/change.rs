//! Putting a live key under another limit.
//!
//! No count is ever converted. Each rule has a usage of its own, every grant is charged to all of
//! them, and a rule that leaves the limit is remembered for a while. So a change only has to say
//! which usages are in force, and where a rule that the key has never seen starts (`new_rule.rs`).

use super::limiter::Limiter;
use super::new_rule;
use crate::error::{Result, invalid};
use crate::rules::{Clause, Count, Limit, PoolKind};
use crate::state::{MAX_USAGES, Role, State, Usage};

pub(super) fn role_of(clause: &Clause) -> Role {
    if clause.shadow { Role::Trial } else { Role::Enforced }
}

impl Limiter<'_> {
    /// Makes the first usages those of the clauses of `limit`, in its order. `off` and `stock` only
    /// check that they go with the key: the one leaves it alone, and only CL.STOCK starts the other.
    ///
    /// Returns false, with nothing changed, if the change must wait for the background clean-up.
    #[inline]
    pub(super) fn adopt(&mut self, limit: &Limit) -> Result<bool> {
        let mut usages = self.state.usages.iter();
        let is_in_force = limit.clauses.iter().all(|clause| {
            usages
                .next()
                .is_some_and(|own| own.role == role_of(clause) && own.count.is_under(&clause.rule))
        });
        if is_in_force && usages.next().is_none_or(|next| !next.is_in_force()) {
            return Ok(true);
        }
        self.change(limit)
    }

    #[inline(never)]
    fn change(&mut self, limit: &Limit) -> Result<bool> {
        self.ensure_can_become(limit)?;
        if limit.is_off() || limit.is_stock() {
            return Ok(true);
        }
        if self.state.usages.is_empty() && self.extras().is_none() && self.ids.summary().ids == 0 {
            let fresh = (0..=u8::MAX).zip(&limit.clauses);
            let fresh =
                fresh.map(|(mark, own)| Usage::new(Count::new(&own.rule), role_of(own), mark));
            self.state.refresh().usages.extend(fresh);
            return Ok(true);
        }
        // A new rule must not start from the units of holds that have expired.
        let leaves_pool = self.pool_kind().is_some_and(|kind| Some(kind) != limit.pool_kind());
        if leaves_pool && !self.count_out_expired()? {
            return Ok(false);
        }
        // Only new figures or new rules are worth a write of their own, and only beside a count.
        let state = &*self.state;
        let is_listed =
            |usage: &Usage| limit.clauses.iter().any(|own| usage.count.is_under(&own.rule));
        let has_same_rules =
            state.in_force().count() == limit.clauses.len() && state.in_force().all(is_listed);
        let is_passing = has_same_rules || is_idle(state);
        rearrange(if is_passing { self.state.refresh() } else { self.state.edit() }, limit);
        self.close_served_bookings();
        Ok(true)
    }

    /// `stock` and `concurrent` count real things, so no count passes between them and other rules.
    fn ensure_can_become(&mut self, limit: &Limit) -> Result<()> {
        let (stored, wanted) = (self.pool_kind(), limit.pool_kind());
        let is_strict = stored.into_iter().chain(wanted).any(PoolKind::is_strict);
        let is_barred = match stored {
            _ if stored == wanted => false,
            Some(PoolKind::Stock) => true,
            _ => is_strict && !limit.is_off() && self.is_in_use()?,
        };
        if !is_barred {
            return Ok(());
        }
        let stored = self.state.usages.first().map_or("off", |usage| usage.count.rule().name());
        let wanted = limit.clauses.first().map_or("off", |clause| clause.rule.name());
        Err(invalid!(
            "the key is in use as {stored} and can't change to {wanted}; use another key, or DEL this one"
        ))
    }

    fn is_in_use(&mut self) -> Result<bool> {
        self.count_out_expired()?;
        Ok(self.state.in_force().any(|usage| {
            usage.count.used() > 0 || usage.credit > 0 || !self.lock_wait(usage.role).is_none()
        }))
    }
}

/// Whether the key counts nothing, so that it might as well be missing.
fn is_idle(state: &State) -> bool {
    state.usages.iter().all(Usage::is_idle)
        && state.extras.as_ref().is_none_or(|extras| extras.earlier.is_none())
}

fn rearrange(state: &mut State, limit: &Limit) {
    let owners = find_own_usages(state, limit);
    let is_unclaimed = |place: usize| !owners.contains(&Some(place));
    let unclaimed = || state.usages.iter().enumerate().filter(|(place, _)| is_unclaimed(*place));
    // A rule goes on if it stays enforced, as it is or with other figures.
    let goes_on = limit.clauses.iter().zip(&owners).any(|(clause, own)| {
        let was_enforced = |usage: &Usage| usage.role == Role::Enforced && !clause.shadow;
        match own {
            Some(place) => state.usages.get(*place).is_some_and(was_enforced),
            None => unclaimed()
                .any(|(_, old)| was_enforced(old) && old.count.rule().is_akin_to(&clause.rule)),
        }
    });

    let (mut usages, mut superseded) = (Vec::<Usage>::new(), Vec::new());
    for (clause, own) in limit.clauses.iter().zip(&owners) {
        let usage = match own.and_then(|place| state.usages.get(place)) {
            Some(own) => Usage { role: role_of(clause), ..own.clone() },
            None => {
                let is_used =
                    |mark: &u8| state.usages.iter().chain(&usages).any(|any| any.mark == *mark);
                let mark = (0..16).find(|mark| !is_used(mark)).unwrap_or(0);
                let started = new_rule::start(state, clause, &is_unclaimed, goes_on, mark);
                superseded.extend(started.supersedes);
                started.usage
            }
        };
        usages.push(usage);
    }
    new_rule::complete_partial_counts(&mut usages, state);

    let now = state.clock;
    let mut remembered: Vec<Usage> = unclaimed()
        .filter(|(place, usage)| {
            let is_strict = usage.count.pool_kind().is_some_and(PoolKind::is_strict);
            !superseded.contains(place) && !is_strict && !is_idle(state)
        })
        .map(|(_, usage)| {
            let has_credit_for_good = usage.credit > 0 && usage.count.window().is_none();
            let role = match usage.role {
                Role::RememberedUntil(_) => usage.role,
                _ if has_credit_for_good => Role::RememberedUntil(u64::MAX),
                _ => Role::RememberedUntil(usage.memory_ends_ms(now, now)),
            };
            Usage { role, ..usage.clone() }
        })
        .collect();
    // Where there is no room for all, the smallest count goes first.
    remembered.sort_by_key(|old| {
        std::cmp::Reverse((old.credit > 0, old.real_count(), !old.is_partial()))
    });
    state.usages = usages.into_iter().chain(remembered).take(MAX_USAGES).collect();
    state.era = state.usages.iter().map(|usage| usage.since_era).fold(state.era, u64::max);
}

/// For each clause, the place of the usage that the key has for just that rule.
fn find_own_usages(state: &State, limit: &Limit) -> Vec<Option<usize>> {
    let mut owners = vec![None; limit.clauses.len()];
    // The same rule may be there both enforced and on trial. The enforced one chooses first.
    for is_trial in [false, true] {
        for (index, clause) in
            limit.clauses.iter().enumerate().filter(|(_, own)| own.shadow == is_trial)
        {
            let own = (state.usages.iter().enumerate())
                .filter(|(place, usage)| {
                    usage.count.is_under(&clause.rule) && !owners.contains(&Some(*place))
                })
                .max_by_key(|(_, usage)| (usage.role == role_of(clause), usage.real_count()));
            if let Some(owner) = owners.get_mut(index) {
                *owner = own.map(|(place, _)| place);
            }
        }
    }
    owners
}
