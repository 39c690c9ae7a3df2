//! Limits within the process, for an outage. Every rule is counted in a fixed window of its period.

use crate::{Charge, Decision, Reason, Rule, Source};
use lru::LruCache;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// How many limits are remembered, and how many counts. The one used longest ago makes room.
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
    /// By key and period.
    windows: LruCache<u64, Window>,
}

/// This process's share of one rule.
#[derive(Clone, Copy)]
struct Allowance {
    units: u64,
    period: Option<Duration>,
}

#[derive(Clone, Copy)]
struct Window {
    opened: Instant,
    used: u64,
}

impl LocalLimits {
    pub fn new(share: f64) -> Self {
        let tables =
            Tables { allowances: LruCache::new(CAPACITY), windows: LruCache::new(CAPACITY) };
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
            let allowances: Vec<_> = rules.map(|rule| self.allowance(rule)).collect();
            let is_keys_own = decision.source == Some(Source::Override)
                || allowances.iter().any(|allowance| allowance.period.is_none());
            let [own, common] = self.names(charge);
            let table = &mut self.tables.lock().unwrap().allowances;
            table.pop(&own);
            table.put(if is_keys_own { own } else { common }, allowances);
        }
    }

    /// A rule that time doesn't refill, such as `total`, has only what is left of it to share.
    fn allowance(&self, rule: &Rule) -> Allowance {
        let period = rule.window();
        let whole = if period.is_some() { rule.limit } else { rule.remaining };
        Allowance { units: (whole.unwrap_or(0) as f64 * self.share).ceil() as u64, period }
    }

    /// Charges every key or none. `None` means that the rules of one are not known.
    pub fn decide(&self, charges: &[Charge], does_charge: bool) -> Option<Vec<Decision>> {
        let (tables, now) = (&mut *self.tables.lock().unwrap(), Instant::now());
        let mut counts_by_key = Vec::new();
        for charge in charges {
            let name =
                self.names(charge).into_iter().find(|name| tables.allowances.contains(name))?;
            let counts = tables.allowances.get(&name)?.iter().map(|&allowance| {
                let name = self.hasher.hash_one((charge.key, allowance.period));
                let is_open =
                    |window: &&Window| allowance.left_of(window, now) != Some(Duration::ZERO);
                let open = tables.windows.get(&name).filter(is_open).copied();
                (name, allowance, open.unwrap_or(Window { opened: now, used: 0 }))
            });
            counts_by_key.push((charge.cost, counts.collect::<Vec<_>>()));
        }
        let does_charge = does_charge
            && counts_by_key.iter().all(|(cost, counts)| {
                counts.iter().all(|(_, allowance, window)| allowance.fits(window, *cost))
            });
        let decisions = counts_by_key.into_iter().map(|(cost, counts)| {
            let charged = if does_charge { cost } else { 0 };
            // A limit that is `off` has no rule that could speak for it.
            let mut verdicts = vec![Decision::grant(charged)];
            for (name, allowance, window) in counts {
                verdicts.push(allowance.verdict(&window, (cost, charged), now));
                if does_charge {
                    tables.windows.put(name, Window { used: window.used + charged, ..window });
                }
            }
            Decision::weightiest(&verdicts).clone()
        });
        Some(decisions.collect())
    }
}

impl Allowance {
    fn left_of(&self, window: &Window, now: Instant) -> Option<Duration> {
        self.period.map(|period| period.saturating_sub(now - window.opened))
    }

    fn fits(&self, window: &Window, cost: u64) -> bool {
        cost <= self.units.saturating_sub(window.used)
    }

    fn verdict(&self, window: &Window, (cost, charged): (u64, u64), now: Instant) -> Decision {
        let reset_after = self.left_of(window, now);
        let verdict = match self.fits(window, cost) {
            true => Decision::grant(charged),
            false => Decision::refusal(Reason::Limited, reset_after),
        };
        let remaining = Some(self.units.saturating_sub(window.used + charged));
        Decision { limit: Some(self.units), remaining, reset_after, ..verdict }
    }
}
