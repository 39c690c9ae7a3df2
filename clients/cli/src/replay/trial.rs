//! One limit, tried on the calls of a log.

use super::callers::{Distinct, Refused};
use super::precision::Precision;
use super::timeline::Timeline;
use super::{Call, Key};
use crate::limits::{self, fault};
use ahash::AHashMap;
use anyhow::{Context, ensure};
use weir_core::command::execute_into;
use weir_core::limit::{Limit, PoolKind};
use weir_core::{Limits, Reason, Request, StoredKey, Time, Writes};

/// A smaller table is not worth searching for expired keys.
const FEWEST_KEYS_TO_SWEEP: usize = 4_096;

pub struct Trial {
    text: String,
    limit: Limit,
    /// `CL.TAKE` with this limit. Each call puts its own cost in.
    take: Request<'static>,
    /// Unlike [`weir_core::Memory`], this never drops a live key, which would change the verdicts.
    keys: AHashMap<Key, Caller>,
    /// The size of `keys` at which the expired ones are next dropped.
    sweep_at: usize,
    /// The refusals of the callers who have left `keys`.
    refused: Refused,
    shadowed: u64,
    timeline: Timeline,
}

#[derive(Default)]
struct Caller {
    stored: StoredKey,
    refusals: u64,
}

/// What a limit would have done.
pub struct Outcome {
    /// The limit as it was typed.
    pub text: String,
    pub refused: u64,
    /// The calls that only a `shadow` rule would have refused.
    pub shadowed: u64,
    pub callers_refused: Distinct,
    pub hardest_hit: Vec<(Key, u64)>,
    pub timeline: Timeline,
}

impl Trial {
    pub fn new(text: &str) -> anyhow::Result<Self> {
        let limit = limits::parse(text)?.with_context(|| {
            format!("'{text}' is only a name, and a replay has no policies; give the limit itself")
        })?;
        ensure!(
            !matches!(
                limit.pool_kind(),
                Some(PoolKind::Concurrent | PoolKind::Stock | PoolKind::Wallet)
            ),
            "can't replay '{text}', since a log doesn't say when units were held or added"
        );
        // A request borrows its words, and these few are needed until the program ends.
        let words = vec![&b"CL.TAKE"[..], b"key", text.to_owned().leak().as_bytes()].leak();
        Ok(Self {
            text: text.into(),
            limit,
            take: Request::parse(words, &mut Limits::default()).map_err(fault)?,
            keys: AHashMap::new(),
            sweep_at: FEWEST_KEYS_TO_SWEEP,
            refused: Refused::default(),
            shadowed: 0,
            timeline: Timeline::new(),
        })
    }

    pub fn decide(&mut self, call: &Call) -> anyhow::Result<()> {
        if self.keys.len() >= self.sweep_at {
            self.drop_expired_keys(call.at);
        }
        let caller = match self.keys.get_mut(&call.key[..]) {
            Some(known) => known,
            None => self.keys.entry(call.key.clone()).or_default(),
        };
        if caller.stored.has_expired(call.at) {
            caller.stored = StoredKey::default();
        }
        self.take.as_take_mut().expect("the request is a take").keys[0].cost = call.cost;
        let writes = &mut Writes::default();
        let reply = execute_into(writes, &self.take, &[&caller.stored], call.at).map_err(fault)?;
        writes.changes.iter().for_each(|(_, change)| caller.stored.apply(change));
        let reason = reply.decisions()[0].reason;
        caller.refusals += u64::from(reason.refuses());
        self.shadowed += u64::from(reason == Reason::Shadow);
        self.timeline.add(call.at, reason.refuses());
        Ok(())
    }

    /// The next sweep waits until the table has doubled, so each costs little for one call.
    fn drop_expired_keys(&mut self, now: Time) {
        self.keys.retain(|key, caller| {
            let is_live = caller.stored.header.is_some() && !caller.stored.has_expired(now);
            if !is_live {
                self.refused.add(key, caller.refusals);
            }
            is_live
        });
        self.sweep_at = FEWEST_KEYS_TO_SWEEP.max(2 * self.keys.len());
    }

    pub fn warnings(&self, precision: &Precision) -> impl Iterator<Item = String> {
        let coarse = self.limit.clauses.iter().filter_map(|one| precision.warning(&one.rule));
        limits::oddities(&self.text).into_iter().chain(coarse)
    }

    /// With up to `count` of the callers hit hardest.
    pub fn finish(mut self, count: usize) -> Outcome {
        self.keys.iter().for_each(|(key, caller)| self.refused.add(key, caller.refusals));
        Outcome {
            text: self.text,
            refused: self.timeline.steps.iter().map(|step| step.refused).sum(),
            shadowed: self.shadowed,
            hardest_hit: self.refused.take_hardest_hit(count),
            callers_refused: self.refused.callers,
            timeline: self.timeline,
        }
    }
}

#[test]
fn expired_keys_are_dropped_and_their_refusals_are_kept() {
    let mut trial = Trial::new("1/s").unwrap();
    for number in 0..20_000_u64 {
        let at = Time::from_ms(1_800_000_000_000 + 10 * number);
        let call = Call { at, key: Key::from_slice(&(number % 10_000).to_be_bytes()), cost: 1 };
        (0..2).for_each(|_| trial.decide(&call).unwrap());
        assert!(trial.keys.len() <= FEWEST_KEYS_TO_SWEEP);
    }
    let outcome = trial.finish(1);
    assert_eq!((outcome.refused, outcome.callers_refused.count()), (20_000, 10_000));
    assert_eq!(outcome.hardest_hit[0].1, 2);
}
