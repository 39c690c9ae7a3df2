//! One caller who waits, and what it claims of each of its keys.
//!
//! A caller of several keys could wait for ever if others kept emptying them in turn. But one that
//! must wait an hour for its own key must not shut a shared key for that hour. So it claims a key
//! only while all of its keys can serve it *soon*: within a second, or within the time that it has
//! already spent waiting for that key, if that is longer. That time grows whenever the key holds it
//! up, so in the end it is long enough, and nobody starves.

use super::Rank;
use crate::store::KeyName;
use weir_core::command::take::Reserve;
use weir_core::{Standing, Time, Wait};

const SOON_MS: u64 = 1_000;

/// What a waiter's try found on a key that refused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub wait: Wait,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The units come when the wait is over.
    Time,
    /// Other callers have the units or come first, so the wait is only a hint.
    OtherCallers,
    Suspension,
}

/// What a waiter's place in a key's line means for later callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The key is short for the waiter, and closed to them.
    Closed,
    /// They get only what is over its cost. This comes once the key has held it up twice.
    Kept,
    /// They may take until its cost no longer fits.
    Open,
    /// It stands aside, since another key can't serve it soon.
    Aside,
}

/// A shortage, in Unix milliseconds.
#[derive(Clone, Copy)]
pub struct Short {
    pub until_ms: u64,
    since_ms: u64,
    cause: Cause,
}

pub struct Need {
    pub key: KeyName,
    pub cost: u64,
    pub claim: Claim,
    pub short: Option<Short>,
    /// How often, and for how long in all, its claim was `Closed`.
    times_closed: u32,
    closed_ms: u64,
}

impl Need {
    pub fn new(key: KeyName, cost: u64) -> Self {
        Self { key, cost, claim: Claim::Aside, short: None, times_closed: 0, closed_ms: 0 }
    }
}

/// What a caller says about its place in line, and whom it holds up.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub standing: Standing,
    pub leave: Option<Reserve>,
}

impl Default for Terms {
    fn default() -> Self {
        Self { standing: Standing::USUAL, leave: None }
    }
}

/// The key on which a waiter takes turns with other tenants, and the cost that counts there.
pub struct Share {
    pub key: KeyName,
    pub cost: u64,
}

#[derive(Default)]
pub struct Waiter {
    pub terms: Terms,
    pub rank: Rank,
    pub share: Option<Share>,
    pub needs: Vec<Need>,
    pub deadline_ms: u64,
    /// When it was called for its last try.
    pub last_call_ms: Option<u64>,
    /// A hash of the take's id, if it has one.
    pub id: Option<u64>,
    pub tried_ms: u64,
    /// When time alone gives it a reason for another try.
    pub due_ms: u64,
    pub wake_ms: Option<u64>,
    /// Whether anything but a precaution asks for its next try.
    pub has_news: bool,
    /// A hash of what the keys that it waits for held when it last looked.
    pub last_seen: Option<u64>,
}

impl Waiter {
    pub fn keys(&self) -> impl Iterator<Item = &KeyName> {
        self.needs.iter().map(|need| &need.key)
    }

    /// Its cost on the key that holds it up longest.
    pub fn cost_where_it_waits(&self) -> u64 {
        let delay = |need: &&Need| (need.short.map(|short| short.until_ms), need.cost);
        self.needs.iter().max_by_key(delay).map_or(0, |need| need.cost)
    }

    /// Takes in what a try found on each key, and renews the claims. Returns when they change next.
    pub fn renew_claims(&mut self, shortages: &[Option<Shortage>], now_ms: u64) -> u64 {
        let now = Time::from_ms(now_ms);
        let passed_ms = now_ms.saturating_sub(std::mem::replace(&mut self.tried_ms, now_ms));
        for (need, shortage) in self.needs.iter_mut().zip(shortages) {
            if need.claim == Claim::Closed {
                need.closed_ms = need.closed_ms.saturating_add(passed_ms);
            }
            let since_ms = need.short.map_or(now_ms, |short| short.since_ms);
            need.short = shortage.map(|it| Short {
                until_ms: it.wait.ends_ms(now),
                since_ms,
                cause: it.cause,
            });
        }
        let shorts = || self.needs.iter().filter_map(|need| need.short);
        let caused_by = |cause| shorts().filter(move |short| short.cause == cause);
        let is_suspended = caused_by(Cause::Suspension).next().is_some();
        let refilled_ms = caused_by(Cause::Time).map(|short| short.until_ms).max().unwrap_or(0);
        // A hint can't tell when units come, so they count as near only while the shortage is young.
        let hinted_since_ms = caused_by(Cause::OtherCallers).map(|short| short.since_ms).min();
        // The waiter always stays in line for the key that holds it up longest, which will wake it.
        let delay = |need: &Need| need.short.map(|it| (it.cause == Cause::Suspension, it.until_ms));
        let slowest = self.needs.iter().enumerate().max_by_key(|(_, need)| delay(need));
        let slowest = slowest.map(|(place, _)| place);

        let mut next_change_ms = u64::MAX;
        for (place, need) in self.needs.iter_mut().enumerate() {
            let soon_ms = need.closed_ms.max(SOON_MS);
            let near = match (is_suspended, Some(place) == slowest) {
                (_, true) => 0..u64::MAX,
                (true, _) => 0..0,
                _ => {
                    let ends_ms = hinted_since_ms.map_or(u64::MAX, |ms| ms.saturating_add(soon_ms));
                    refilled_ms.saturating_sub(soon_ms)..ends_ms
                }
            };
            let change_ms = [near.start, near.end].into_iter().find(|at_ms| *at_ms > now_ms);
            next_change_ms = next_change_ms.min(change_ms.unwrap_or(u64::MAX));
            let claim = match need.short {
                _ if !near.contains(&now_ms) => Claim::Aside,
                Some(_) => Claim::Closed,
                None if need.times_closed >= 2 => Claim::Kept,
                None => Claim::Open,
            };
            let closes = claim == Claim::Closed && need.claim != Claim::Closed;
            need.times_closed = need.times_closed.saturating_add(closes.into());
            need.claim = claim;
        }
        next_change_ms
    }
}
