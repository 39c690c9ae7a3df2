//! Keys in memory. State goes through its stored form between any two calls, as on a server.

use crate::error::Result;
use crate::ledger::{Ledger, MAX_IDS, Summary};
use crate::limit::Limit;
use crate::limiter::{self, Claim, Ending, Lifetime, Limiter, Mode, Standing, State, Terms};
use crate::reason::Reason;
use crate::store::format;
use crate::time::Time;
use crate::wire::Writer;
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key {
    /// `None` for a missing key.
    pub header: Option<Vec<u8>>,
    pub members: BTreeSet<Vec<u8>>,
    pub expires_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct World {
    pub keys: Vec<Key>,
    pub now: Time,
    pub started: Time,
    pub max_ids: u32,
}

impl World {
    pub fn new(key_count: usize, now: Time) -> Self {
        Self { keys: vec![Key::default(); key_count], now, started: now, max_ids: MAX_IDS }
    }

    /// A key goes at the first instant that it may, so that any state dropped too early is missed.
    pub fn pass_ns(&mut self, ns: u64) {
        self.now.0 += ns;
        for key in &mut self.keys {
            if key.expires_ms.is_some_and(|at_ms| at_ms < self.now.ms()) {
                *key = Key::default();
            }
        }
    }

    fn open(&self) -> Result<Vec<Limiter<'_>>> {
        let open = |key: &Key| {
            let (mut state, mut ids) = (State::EMPTY, Summary::default());
            if let Some(header) = &key.header {
                format::decode(header, key.members.len(), &mut state, &mut ids)?;
            }
            Ok((state, ids))
        };
        let limiters = self.keys.iter().map(|key| {
            let (state, ids) = open(key)?;
            let mut limiter = Limiter::new(state, Ledger::new(ids, &key.members));
            limiter.ledger.max_ids = self.max_ids;
            limiter.advance(self.now).map(|()| limiter)
        });
        limiters.collect()
    }

    fn stored<'a: 'b, 'b>(
        &self,
        limiters: impl Iterator<Item = &'b mut Limiter<'a>>,
    ) -> Result<Vec<Key>> {
        let keys = self.keys.iter().cloned().zip(limiters).map(|(mut key, limiter)| {
            key.expires_ms = match limiter.finish()? {
                None => return Ok(key),
                Some(Lifetime::Over) => return Ok(Key::default()),
                Some(Lifetime::UntilMs(at_ms)) => Some(at_ms),
                Some(Lifetime::Endless) => None,
                Some(Lifetime::Users) => key.expires_ms,
            };
            let (mut header, edits) = (Writer::default(), limiter.ledger.take_edits());
            format::encode(&limiter.state, &limiter.ledger.summary, &mut header);
            key.header = Some(header.0.to_vec());
            key.members.extend(edits.add);
            key.members
                .retain(|member| limiter.ledger.summary.ids > 0 && !edits.remove.contains(member));
            Ok(key)
        });
        keys.collect()
    }

    /// Takes from every key, each with its own limit and cost.
    pub fn take(&mut self, asked: &[(&Limit, u64)], terms: &Terms) -> Result<Vec<Standing>> {
        let claims = self.open()?.into_iter().zip(asked);
        let mut claims: Vec<_> =
            claims.map(|(key, (limit, cost))| Claim::new(key, limit, *cost)).collect();
        claims.iter_mut().try_for_each(|claim| {
            claim.judge(terms, self.now.ms().saturating_sub(self.started.ms()))
        })?;
        limiter::conclude(&mut claims, terms)?;
        let standings = claims.iter().map(Claim::standing).collect();
        if terms.mode != Mode::Peek {
            self.keys = self.stored(claims.iter_mut().map(|claim| &mut claim.limiter))?;
        }
        Ok(standings)
    }

    pub fn change<T>(&mut self, work: impl FnOnce(&mut [Limiter]) -> Result<T>) -> Result<T> {
        let mut limiters = self.open()?;
        let answer = work(&mut limiters)?;
        self.keys = self.stored(limiters.iter_mut())?;
        Ok(answer)
    }

    pub fn end(&mut self, id: &[u8], ending: Ending) -> Result<Reason> {
        self.change(|limiters| limiter::end_holds(limiters, id, ending, |_, error| error))
    }
}
