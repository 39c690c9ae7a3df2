//! What a key stores, as plain values. `format/` turns them into bytes, and `engine/` decides on them.

mod controls;
mod record;
mod summary;
mod usage;

pub use controls::{Controls, Override};
pub use record::{Queue, Record, Status, Trial};
pub use summary::Summary;
pub use usage::{Forgiven, MAX_USAGES, Role, Usage};

use crate::rules::Lock;
use crate::time::Time;
use smallvec::SmallVec;

/// Everything in a key but its ids. The default is a missing key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// The latest time that the key has seen. If the wall clock steps back, the key waits here.
    pub clock: Time,
    pub last_grant: Time,
    /// First the rules in force, in the order of the limit's clauses. Then those that the key
    /// remembers.
    pub usages: SmallVec<[Usage; 1]>,
    /// Counts the changes of rule that a refund can't cross. A record keeps the era of its charge.
    pub era: u64,
    /// Boxed, so that a key with none of these pays for none.
    pub extras: Option<Box<Extras>>,
}

/// What few keys have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    pub controls: Controls,
    pub lock: Option<Lock>,
    /// The lock that a `shadow` rule would have set. It never refuses anybody.
    pub trial_lock: Option<Lock>,
    pub bookings: Option<Bookings>,
    pub users_expiry: Option<UsersExpiry>,
    pub earlier: Option<EarlierCount>,
}

/// The turns that MAXWAIT has given out, for as long as the bucket is overdrawn by them. A booking's
/// place is the number of units booked up to and with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bookings {
    pub last_place: u64,
    /// Runs of places that were given back while later ones were still booked, in order. Each is
    /// the place before the run and the run's last.
    pub gaps: Vec<(u64, u64)>,
}

/// The TTL that the user gave a `total` or `stock` key, while the key needs another for the sake
/// of a control or of a timed rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UsersExpiry {
    pub at_ms: u64,
    /// What Weir set in its place. If the key has any other, the user has changed it since.
    pub replaced_by_ms: Option<u64>,
}

/// What a format 1 key kept of its previous limit: a count without its rule. New rules start from
/// it until it ends, which is within a day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EarlierCount {
    pub used: u64,
    pub dated: Time,
    pub ends_ms: u64,
}

impl State {
    pub fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// The invariants that every command keeps.
    #[inline]
    pub fn is_sound(&self) -> bool {
        self.last_grant <= self.clock
            && self.usages.iter().all(|usage| usage.since_era <= self.era)
            && (self.usages.len() <= 1 || self.do_usages_fit_together())
    }

    fn do_usages_fit_together(&self) -> bool {
        let marks = self.usages.iter().fold(0u16, |marks, usage| marks | 1 << usage.mark);
        let is_pool = |usage: &Usage| usage.count.pool_kind().is_some();
        self.usages.len() <= MAX_USAGES
            && marks.count_ones() as usize == self.usages.len()
            && self.usages.is_sorted_by_key(|usage| !usage.is_in_force())
            && (!self.in_force().any(is_pool) || self.in_force().count() == 1)
    }

    pub fn in_force(&self) -> impl Iterator<Item = &Usage> + Clone {
        self.usages.iter().filter(|usage| usage.is_in_force())
    }

    /// The rules that decide: the enforced ones or, if all are on trial, those.
    pub fn deciding(&self) -> impl Iterator<Item = &Usage> + Clone {
        let is_enforced = self.usages.iter().any(|usage| usage.role == Role::Enforced);
        let role = if is_enforced { Role::Enforced } else { Role::Trial };
        self.usages.iter().filter(move |usage| usage.role == role)
    }

    /// Whether `usage` is, or last was, on trial beside rules that decide in its place.
    pub fn is_mere_trial(&self, usage: &Usage) -> bool {
        let is_enforced = || self.usages.iter().any(|other| other.role == Role::Enforced);
        usage.was_trial || usage.role == Role::Trial && is_enforced()
    }

    /// The `total`, `concurrent` or `stock` in force, which is then the only rule in force.
    #[inline]
    pub fn pool(&self) -> Option<&Usage> {
        self.usages.first().filter(|usage| usage.count.pool_kind().is_some() && usage.is_in_force())
    }
}
