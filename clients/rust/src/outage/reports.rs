//! What the server last said about each limit and key, for when this process must decide alone.

use crate::{Charge, Decision, Reason, Source};
use lru::LruCache;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use weir_core::limit::{Clause, Limit, Pool, PoolKind, Rule};

/// Of limits, and as many of keys. The one used longest ago makes room.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
/// The rules cost the server and the client more than the decision does. So they are asked for only
/// this often, unless a reply shows that they are not those that are known.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Limits and keys are known by a secret hash, so that long ones take no more memory than short.
pub struct Reports {
    hasher: RandomState,
    known: Mutex<Known>,
}

struct Known {
    /// By the call's limit text.
    limits: LruCache<u64, OfLimit>,
    /// By that and the key, for the few keys that differ from the rest.
    keys: LruCache<u64, OfKey>,
}

struct OfLimit {
    rules: Limit,
    /// Of each rule. A plain reply names one of them.
    capacities: Vec<Option<u64>>,
    noted: Instant,
    /// Whether each key has a balance of its own.
    has_balances: bool,
}

#[derive(Default)]
struct OfKey {
    /// An override, or the balance that is left.
    rules: Option<Limit>,
    /// A lock or a suspension, and when it was reported.
    refusal: Option<(Decision, Instant)>,
}

impl Reports {
    pub fn new() -> Self {
        let known = Known { limits: LruCache::new(CAPACITY), keys: LruCache::new(CAPACITY) };
        Self { hasher: RandomState::new(), known: Mutex::new(known) }
    }

    /// Where a charge's limit is known, and where its key is.
    fn places(&self, charge: &Charge) -> (u64, u64) {
        let limit = self.hasher.hash_one(charge.limit);
        (limit, self.hasher.hash_one((limit, charge.key)))
    }

    /// Whether a call with these charges should ask for their rules.
    pub fn are_lacking_for(&self, charges: &[Charge]) -> bool {
        let known = self.known.lock().unwrap();
        let is_enough =
            |limit: &OfLimit| !limit.has_balances && limit.noted.elapsed() < TRUSTED_FOR;
        charges.iter().map(|charge| self.places(charge)).any(|(limit, key)| {
            !known.limits.peek(&limit).is_some_and(is_enough) || known.keys.contains(&key)
        })
    }

    pub fn note(&self, charges: &[Charge], decisions: &[Decision]) {
        let Known { limits, keys } = &mut *self.known.lock().unwrap();
        for (charge, decision) in
            charges.iter().zip(decisions).filter(|(_, decision)| !decision.degraded)
        {
            let (limit, key) = self.places(charge);
            let is_shut = matches!(decision.reason, Reason::Locked | Reason::Suspended);
            let refusal = is_shut.then(|| (decision.clone(), Instant::now()));
            let Some(source) = decision.source else {
                let is_as_known = limits
                    .get(&limit)
                    .is_some_and(|known| known.capacities.contains(&decision.limit));
                if is_shut || !is_as_known {
                    keys.get_or_insert_mut(key, OfKey::default).refusal = refusal;
                }
                continue;
            };
            let balance = balance_of(decision);
            let is_overridden = source == Source::Override;
            let has_balances = balance.is_some();
            match balance.or_else(|| is_overridden.then(|| limit_of(decision))) {
                None if !is_shut => _ = keys.pop(&key),
                rules => _ = keys.put(key, OfKey { rules, refusal }),
            }
            let is_fresh = |known: &OfLimit| {
                known.noted.elapsed() < TRUSTED_FOR && known.has_rules_of(decision)
            };
            if !is_overridden && !limits.get(&limit).is_some_and(is_fresh) {
                let capacities = decision.rules().iter().map(|rule| rule.limit);
                let capacities = capacities.chain([decision.limit]).collect();
                let rules = limit_of(decision);
                let noted = Instant::now();
                limits.put(limit, OfLimit { rules, capacities, noted, has_balances });
            }
        }
    }

    /// The rules in force.
    pub fn rules_of(&self, charge: &Charge) -> Option<Limit> {
        let (limit, key) = self.places(charge);
        let known = &mut *self.known.lock().unwrap();
        let own = known.keys.get(&key).and_then(|key| key.rules.clone());
        own.or_else(|| known.limits.get(&limit).map(|limit| limit.rules.clone()))
    }

    /// The refusal of a key whose lock or suspension is still running.
    pub fn refusal_of(&self, charge: &Charge) -> Option<Decision> {
        let known = &mut *self.known.lock().unwrap();
        let (refusal, reported) = known.keys.get(&self.places(charge).1)?.refusal.clone()?;
        Some(refusal.aged(reported.elapsed()))
            .filter(|refusal| refusal.retry_after != Some(Duration::ZERO))
    }
}

impl OfLimit {
    fn has_rules_of(&self, decision: &Decision) -> bool {
        self.rules == limit_of(decision)
    }
}

fn limit_of(decision: &Decision) -> Limit {
    let clauses = decision.rules().iter().filter_map(|rule| rule.clause().as_deref().cloned());
    Limit { clauses: clauses.collect(), is_off_on_trial: false }
}

/// Time doesn't refill a `total` or a `wallet`, so there is only what the key has left of it to share.
fn balance_of(decision: &Decision) -> Option<Limit> {
    let pool = decision.rules().first().filter(|rule| rule.period.is_none())?;
    let clause = pool.clause().filter(|clause| !clause.shadow)?;
    let is_balance = matches!(clause.rule.pool_kind(), Some(PoolKind::Total | PoolKind::Wallet));
    let left = Clause {
        rule: Rule::Pool(Pool { kind: PoolKind::Total, count: pool.remaining? }),
        ..Clause::clone(&clause)
    };
    is_balance.then(|| Limit { clauses: vec![left], is_off_on_trial: false })
}
