//! [`OnError::Local`](crate::OnError::Local): the core decides within the process, on a share of
//! each rule.

use crate::commands::take::Options;
use crate::outage::Purpose;
use crate::{Charge, Decision, Reason, Result, Source, engine};
use lru::LruCache;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::Duration;
use weir_core::Memory;
use weir_core::limit::{self, Clause, Gcra, Limit, MAX_MS, PoolKind, Rule};

/// How many limits are remembered, and how many keys. The one used longest ago makes room.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
/// Nothing renews a request's `concurrent` slot here, and its guard always gives it back.
const SLOT_LASTS: Duration = Duration::from_secs(86_400);
/// How long any other provisional grant can be given back.
const REFUNDABLE_FOR: Duration = Duration::from_secs(60);

/// Keys and limits are known by a secret hash, so that long ones take no more memory than short.
pub struct Fallback {
    share: f64,
    hasher: RandomState,
    /// The rules that the server last reported, by the call's limit text. Rules that are one key's
    /// own are under the key and the text.
    reported: Mutex<LruCache<u64, String>>,
    keys: Mutex<Keys>,
}

struct Keys {
    memory: Memory,
    /// By itself the memory would keep every `total` for good, and at last have room for no key.
    recent: LruCache<[u8; 8], ()>,
}

impl Fallback {
    pub fn new(share: f64) -> Self {
        let keys = Keys { memory: Memory::new(engine::now), recent: LruCache::new(CAPACITY) };
        let reported = Mutex::new(LruCache::new(CAPACITY));
        Self { share, hasher: RandomState::new(), reported, keys: Mutex::new(keys) }
    }

    /// Where a charge's rules are remembered: for its key alone, and for every key.
    fn places(&self, charge: &Charge) -> [u64; 2] {
        [Some(charge.key), None].map(|key| self.hasher.hash_one((key, charge.limit)))
    }

    fn name_of(&self, key: &[u8]) -> [u8; 8] {
        self.hasher.hash_one(key).to_le_bytes()
    }

    pub fn learn(&self, charges: &[Charge], decisions: &[Decision]) {
        for (charge, decision) in charges.iter().zip(decisions) {
            let Some(source) = decision.source else { continue };
            let texts: Vec<_> = decision.rules().iter().map(|rule| &rule.text[..]).collect();
            let text = if texts.is_empty() { "off".into() } else { texts.join(" and ") };
            let [own, common] = self.places(charge);
            let left_of_total = left_of_total(decision);
            let reported = &mut *self.reported.lock().unwrap();
            reported.pop(&own);
            reported.put(if source == Source::Override { own } else { common }, text);
            if let Some(left) = left_of_total {
                reported.put(own, format!("total {left}"));
            }
        }
    }

    /// This process's share of the limit in force. `None` for a bare `@name` that the server has
    /// never explained, and for a rule that is newer than this client.
    fn limit_of(&self, charge: &Charge) -> Result<Option<Limit>> {
        let reported = &mut *self.reported.lock().unwrap();
        let known = self.places(charge).iter().find_map(|place| reported.get(place).cloned());
        let whole = match known {
            Some(text) => limit::parse(text.as_bytes()).ok().and_then(|named| named.limit),
            None => limit::parse(charge.limit.as_bytes()).map_err(engine::rejection)?.limit,
        };
        Ok(whole.map(|whole| share_of(&whole, self.share)))
    }

    /// Charges every key or none. `None` means that the rules of one are not known.
    pub fn decide(
        &self,
        charges: &[Charge],
        options: &Options,
        purpose: Purpose,
    ) -> Result<Option<Vec<Decision>>> {
        let limits = charges.iter().map(|charge| self.limit_of(charge));
        let Some(limits) = limits.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
        let wants_slot = purpose == Purpose::Request
            && limits.iter().all(|limit| limit.pool_kind() == Some(PoolKind::Concurrent));
        let (hold, keep) = match options.hold {
            Some(_) if wants_slot => (Some(SLOT_LASTS), Some(Duration::ZERO)),
            Some(_) => (None, Some(REFUNDABLE_FOR)),
            None => (None, options.keep),
        };
        let options = Options { hold, keep, block: None, detail: false, ..*options };

        let names: Vec<_> = charges.iter().map(|charge| self.name_of(charge.key)).collect();
        let texts: Vec<_> = limits.iter().map(Limit::to_string).collect();
        let charges = charges.iter().zip(names.iter().zip(&texts));
        let charges: Vec<_> =
            charges.map(|(charge, (key, limit))| Charge { key, limit, ..*charge }).collect();
        let call = options.call(&charges);

        let Keys { memory, recent } = &mut *self.keys.lock().unwrap();
        for name in &names {
            if let Some((oldest, ())) = recent.push(*name, ()).filter(|(old, ())| old != name) {
                memory.delete(&oldest);
            }
        }
        let reply = memory.run(&call.words().collect::<Vec<_>>()).map_err(engine::rejection)?;
        let mut parts = options.read(engine::reply(reply), &charges)?.parts().to_vec();
        // A cost that is over this process's share may well fit the whole limit.
        for part in parts.iter_mut().filter(|part| part.reason == Reason::Never) {
            part.reason = Reason::Limited;
        }
        Ok(Some(parts))
    }

    /// Undoes the grant that `key` made under `id`, which was either a slot or a plain take.
    pub fn give_back(&self, key: &[u8], id: &[u8]) {
        let (name, memory) = (self.name_of(key), &mut self.keys.lock().unwrap().memory);
        for command in ["CL.RELEASE", "CL.REFUND"] {
            let _ = memory.run(&[command.as_bytes(), b"1", &name, id]);
        }
    }
}

/// Time doesn't refill a `total` or a `wallet`, so there is only what the key has left of it to share.
fn left_of_total(decision: &Decision) -> Option<u64> {
    let pool = decision.rules().first().filter(|rule| rule.period.is_none())?;
    let clause = pool.clause().filter(|clause| !clause.shadow)?;
    let is_balance = matches!(clause.rule.pool_kind(), Some(PoolKind::Total | PoolKind::Wallet));
    pool.remaining.filter(|_| is_balance)
}

/// The enforced rules, each with `share` of its capacity, but at least 1. A warm-up is the server's own.
fn share_of(limit: &Limit, share: f64) -> Limit {
    let clauses = limit.clauses.iter().filter(|clause| !clause.shadow).map(|clause| {
        let whole = clause.rule.capacity();
        // 100 * 0.29 is a little under 29.
        let part = ((whole as f64 * share).next_up() as u64).clamp(whole.min(1), whole);
        let rule = match clause.rule.with_capacity(part) {
            // A longer period slows a bucket exactly, where a smaller count would have to be rounded.
            Rule::Gcra(bucket) => {
                let period_ms = (bucket.period_ms as f64 / share).next_down().ceil() as u64;
                Rule::Gcra(Gcra { period_ms: period_ms.min(MAX_MS), ..bucket })
            }
            other => other,
        };
        Clause { rule, warmup_ms: None, ..clause.clone() }
    });
    Limit { clauses: clauses.collect(), is_off_on_trial: false }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_of_each_kind_of_rule_is_a_limit_again() {
        for (whole, share, part) in [
            ("100/m and 2/h warmup=1m", 0.25, "gcra 100/4m burst=25 and gcra 2/4h burst=1"),
            ("fixed 100/m and 1/s shadow", 0.29, "fixed 29/1m"),
            ("sliding 10/2s lockout=1m", 1.0, "sliding 10/2s lockout=1m..1m"),
            ("total 0", 0.5, "total 0"),
            ("concurrent 3", 0.1, "concurrent 1"),
            ("1/s shadow", 0.5, "off"),
        ] {
            let parse = |text: &str| limit::parse(text.as_bytes()).unwrap().limit.unwrap();
            assert_eq!(parse(&share_of(&parse(whole), share).to_string()), parse(part));
        }
    }
}
