//! [`OnError::Local`](crate::OnError::Local): the core decides within the process, on a share of
//! each rule.

use crate::commands::options::{Options, Purpose};
use crate::outage::reports::Reports;
use crate::wire::engine;
use crate::{Charge, Decision, Reason, Result};
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::time::Duration;
use weir_core::Memory;
use weir_core::command::take::Reserve;
use weir_core::limit::{self, Clause, Gcra, Limit, MAX_MS, PoolKind, Rule};

const MOST_KEYS: usize = 100_000;
/// Nothing renews a request's `concurrent` slot here, and its guard always gives it back.
const SLOT_LASTS: Duration = Duration::from_secs(86_400);
/// How long any other provisional grant can be given back.
const REFUNDABLE_FOR: Duration = Duration::from_secs(60);

/// Keys are known by a secret hash, so that long ones take no more memory than short.
pub struct Fallback {
    share: f64,
    allows_unknown_names: bool,
    hasher: RandomState,
    pub reports: Reports,
    memory: Mutex<Memory>,
}

impl Fallback {
    pub fn new(share: f64, allows_unknown_names: bool) -> Self {
        let memory = Memory::new(engine::now).with_most_keys(MOST_KEYS).as_a_cache();
        Self {
            share,
            allows_unknown_names,
            hasher: RandomState::new(),
            reports: Reports::new(),
            memory: Mutex::new(memory),
        }
    }

    pub fn dropped_keys(&self) -> u64 {
        self.memory.lock().unwrap().dropped_keys()
    }

    /// `limit` under a name that stands for the call's own text. A full memory then drops the keys
    /// of the text that has the most, whatever each key's share and balance are.
    fn text_of(&self, charge: &Charge, limit: &Limit) -> String {
        format!("@{:x} {limit}", self.hasher.hash_one(charge.limit))
    }

    fn name_of(&self, key: &[u8]) -> [u8; 8] {
        self.hasher.hash_one(key).to_le_bytes()
    }

    /// This process's share of the limit in force. `None` for a bare `@name` that the server has
    /// never explained.
    fn limit_of(&self, charge: &Charge) -> Result<Option<Limit>> {
        let whole = match self.reports.rules_of(charge) {
            Some(reported) => Some(reported),
            None => limit::parse(charge.limit.as_bytes()).map_err(engine::rejection)?.limit,
        };
        let off = || Limit { clauses: Vec::new(), is_off_on_trial: false };
        let whole = whole.or_else(|| self.allows_unknown_names.then(off));
        Ok(whole.map(|whole| share_of(&whole, self.share)))
    }

    /// Charges every key or none. `None` means that the rules of one are not known.
    pub fn decide(
        &self,
        charges: &[Charge],
        options: &Options,
        purpose: Purpose,
    ) -> Result<Option<Vec<Decision>>> {
        let shut: Vec<_> = charges.iter().map(|charge| self.reports.refusal_of(charge)).collect();
        if !options.force && shut.iter().any(Option::is_some) {
            return Ok(Some(
                shut.into_iter().map(|refusal| refusal.unwrap_or(Decision::grant(0))).collect(),
            ));
        }
        let limits = charges.iter().map(|charge| self.limit_of(charge));
        let Some(limits) = limits.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
        let wants_slot = purpose == Purpose::Request
            && limits.iter().all(|limit| limit.pool_kind() == Some(PoolKind::Concurrent));
        let (hold, keep) = match options.hold {
            Some(_) if wants_slot => (Some(SLOT_LASTS), Some(Duration::ZERO)),
            Some(_) => (None, Some(REFUNDABLE_FOR)),
            None => (None, options.keep),
        };
        let leave = options.leave.map(|reserve| match reserve {
            Reserve::Units(units) => Reserve::Units((units as f64 * self.share) as u64),
            percent => percent,
        });
        let options = Options { hold, keep, leave, block: Some(Duration::ZERO), ..*options };

        let names: Vec<_> = charges.iter().map(|charge| self.name_of(charge.key)).collect();
        let texts: Vec<_> = charges
            .iter()
            .zip(&limits)
            .map(|(charge, limit)| self.text_of(charge, limit))
            .collect();
        let limit_names = charges.iter().map(Charge::name);
        let charges = charges.iter().zip(names.iter().zip(&texts));
        let charges: Vec<_> =
            charges.map(|(charge, (key, limit))| Charge { key, limit, ..*charge }).collect();
        let call = options.call(&charges)?;

        let words: Vec<_> = call.words().collect();
        let reply = self.memory.lock().unwrap().run(&words).map_err(engine::rejection)?;
        let mut parts = options.read_each(&engine::reply(reply), &charges)?;
        for (part, name) in parts.iter_mut().zip(limit_names) {
            part.lists.iter_mut().for_each(|lists| lists.name = name.map(str::to_owned));
        }
        // A cost that is over this process's share may well fit the whole limit.
        for part in parts.iter_mut().filter(|part| part.reason == Reason::Never) {
            part.reason = Reason::Limited;
        }
        Ok(Some(parts))
    }

    /// Undoes the grant that `key` made under `id`, which was either a slot or a plain take.
    pub fn give_back_by_id(&self, key: &[u8], id: &[u8]) {
        let name = self.name_of(key);
        let memory = &mut self.memory.lock().unwrap();
        for command in ["CL.RELEASE", "CL.REFUND"] {
            let _ = memory.run(&[command.as_bytes(), b"1", &name, id]);
        }
    }

    pub fn give_back(&self, charge: &Charge, units: u64) {
        if let Ok(Some(limit)) = self.limit_of(charge) {
            let name = self.name_of(charge.key);
            let text = self.text_of(charge, &limit);
            let units = units.to_string();
            let words = [b"CL.GIVEBACK", &name[..], text.as_bytes(), units.as_bytes()];
            let _ = self.memory.lock().unwrap().run(&words);
        }
    }
}

/// The enforced rules, each with `share` of its capacity, but at least 1. A warm-up and a history
/// are the server's own.
fn share_of(limit: &Limit, share: f64) -> Limit {
    let clauses = limit.clauses.iter().filter(|clause| !clause.shadow).map(|clause| {
        let whole = clause.rule.capacity();
        // 100 * 0.29 is a little under 29.
        let part = ((whole as f64 * share).next_up() as u64).clamp(whole.min(1), whole);
        let rule = match clause.rule.with_capacity(part) {
            _ if clause.rule.is_unlimited() => clause.rule,
            // A longer period slows a bucket exactly, where a smaller count would have to be rounded.
            Rule::Gcra(bucket) => {
                let period_ms = (bucket.period_ms as f64 / share).next_down().ceil() as u64;
                Rule::Gcra(Gcra { period_ms: period_ms.min(MAX_MS), ..bucket })
            }
            other => other,
        };
        Clause { rule, warmup_ms: None, history: None, ..clause.clone() }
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
