//! Limits within the process, for an outage. Every rule becomes a bucket for each key.

use crate::{Charge, Decision, Reason, Rule, Source};
use lru::LruCache;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// How many limits are remembered, and how many buckets. The one used longest ago makes room.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

/// Keys and limits are known by a secret hash, so that long ones take no more memory than short.
pub struct LocalLimits {
    share: f64,
    hasher: RandomState,
    tables: Mutex<Tables>,
}

struct Tables {
    /// By limit text. Rules that are one key's own are under the key and the text.
    allowances: LruCache<u64, Vec<Allowance>>,
    /// By key and rule.
    buckets: LruCache<u64, Bucket>,
}

/// This process's share of one rule.
#[derive(Clone, Copy)]
struct Allowance {
    /// A hash that tells it from the key's other rules.
    rule: u64,
    capacity: u64,
    /// 0 for a rule that time doesn't refill.
    units_a_second: f64,
}

#[derive(Clone, Copy)]
struct Bucket {
    allowance: Allowance,
    level: f64,
    filled_at: Instant,
}

impl LocalLimits {
    pub fn new(share: f64) -> Self {
        let tables =
            Tables { allowances: LruCache::new(CAPACITY), buckets: LruCache::new(CAPACITY) };
        Self { share, hasher: RandomState::new(), tables: Mutex::new(tables) }
    }

    /// Where a charge's rules are remembered: for its key alone, and for every key.
    fn names(&self, charge: &Charge) -> [u64; 2] {
        [Some(charge.key), None].map(|key| self.hasher.hash_one((key, charge.limit)))
    }

    pub fn learn(&self, charges: &[Charge], decisions: &[Decision]) {
        for (charge, decision) in charges.iter().zip(decisions) {
            if decision.rules().is_empty() && decision.source.is_none() {
                continue;
            }
            let rules = decision.rules().iter().filter(|rule| rule.is_enforced());
            let allowances: Vec<_> = rules.clone().map(|rule| self.allowance(rule)).collect();
            let is_keys_own = decision.source == Some(Source::Override)
                || rules.clone().any(|rule| rule.period.is_none());
            let [own, common] = self.names(charge);
            let table = &mut self.tables.lock().unwrap().allowances;
            table.pop(&own);
            table.put(if is_keys_own { own } else { common }, allowances);
        }
    }

    /// A rule that time doesn't refill, such as `total`, has only what is left of it to share.
    fn allowance(&self, rule: &Rule) -> Allowance {
        let whole = rule.period.map_or(rule.remaining.unwrap_or(0), |_| rule.burst());
        let rate = rule.period.map_or(0.0, |period| rule.units() as f64 / period.as_secs_f64());
        Allowance {
            rule: self.hasher.hash_one((&rule.text, whole)),
            capacity: ((whole as f64 * self.share) as u64).max(whole.min(1)),
            units_a_second: rate * self.share,
        }
    }

    /// Each of a key's buckets as it stands now, with its name. `None` if its rules are not known.
    fn buckets_of(&self, tables: &mut Tables, charge: &Charge) -> Option<Vec<(u64, Bucket)>> {
        let name = self.names(charge).into_iter().find(|name| tables.allowances.contains(name))?;
        let now = Instant::now();
        let buckets = tables.allowances.get(&name)?.iter().map(|&allowance| {
            let name = self.hasher.hash_one((charge.key, allowance.rule));
            let full = Bucket { allowance, level: allowance.capacity as f64, filled_at: now };
            let Some(last) = tables.buckets.get(&name) else { return (name, full) };
            let refill = (now - last.filled_at).as_secs_f64() * allowance.units_a_second;
            (name, Bucket { level: full.level.min(last.level + refill), ..full })
        });
        Some(buckets.collect())
    }

    /// Charges every key or none. `None` means that the rules of one are not known.
    pub fn decide(&self, charges: &[Charge], does_charge: bool) -> Option<Vec<Decision>> {
        let tables = &mut *self.tables.lock().unwrap();
        let keys =
            charges.iter().map(|charge| Some((charge.cost, self.buckets_of(tables, charge)?)));
        let keys: Vec<_> = keys.collect::<Option<_>>()?;
        let does_charge = does_charge
            && keys.iter().all(|(cost, buckets)| buckets.iter().all(|(_, it)| it.has(*cost)));
        let decisions = keys.into_iter().map(|(cost, buckets)| {
            let charged = if does_charge { cost } else { 0 };
            // A limit that is `off` has no rule that could speak for it.
            let mut verdicts = vec![Decision::grant(charged)];
            for (name, mut bucket) in buckets {
                let verdict = match bucket.has(cost) {
                    true => Decision::grant(charged),
                    false => Decision::refusal(Reason::Limited, bucket.wait_for(cost)),
                };
                bucket.level -= charged as f64;
                verdicts.push(Decision {
                    limit: Some(bucket.allowance.capacity),
                    remaining: Some(bucket.level as u64),
                    reset_after: bucket.wait_for(bucket.allowance.capacity),
                    ..verdict
                });
                tables.buckets.put(name, bucket);
            }
            Decision::weightiest(&verdicts).clone()
        });
        Some(decisions.collect())
    }

    pub fn give_back(&self, charge: &Charge) {
        let tables = &mut *self.tables.lock().unwrap();
        for (name, bucket) in self.buckets_of(tables, charge).unwrap_or_default() {
            tables.buckets.put(name, Bucket { level: bucket.level + charge.cost as f64, ..bucket });
        }
    }
}

impl Bucket {
    fn has(&self, units: u64) -> bool {
        units as f64 <= self.level
    }

    /// `None` if waiting won't help.
    fn wait_for(&self, units: u64) -> Option<Duration> {
        if self.has(units) {
            return Some(Duration::ZERO);
        }
        let seconds = (units as f64 - self.level) / self.allowance.units_a_second;
        Duration::try_from_secs_f64(seconds).ok().filter(|_| units <= self.allowance.capacity)
    }
}
