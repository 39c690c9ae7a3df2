//! Carries out a plan, so that a refused request is charged nothing but what it reported.

use super::plan::{Item, Kind};
use crate::store::{Action, Store};
use futures_util::future::try_join_all;
use weir_client::{Decision, Reason, Result};

pub struct Verdict {
    pub decision: Decision,
    pub is_over: bool,
}

/// The verdicts on a plan's items, as they come in.
pub struct Verdicts<'a> {
    items: &'a [Item<'a>],
    known: Vec<Option<Verdict>>,
}

impl<'a> Verdicts<'a> {
    pub async fn reach(items: &'a [Item<'a>], store: &Store, for_headers: bool) -> Result<Self> {
        let mut verdicts = Self { items, known: items.iter().map(|_| None).collect() };
        if items.iter().any(|item| item.kind != Kind::Take) {
            // Refunds come first, so that the rest of the request can use them.
            for kinds in [&[Kind::Refund][..], &[Kind::Report, Kind::Check]] {
                Box::pin(verdicts.decide_singly(kinds, store, for_headers)).await?;
            }
        }
        let mut takes = verdicts.positions_of(&[Kind::Take]);
        let action = if verdicts.is_refused() { Action::Peek } else { Action::Take };
        while !takes.is_empty() {
            let charges: Vec<_> = takes.iter().map(|&position| items[position].charge()).collect();
            let decision = store.decide(action, &charges, for_headers).await?;
            for (&position, part) in takes.iter().zip(decision.parts()) {
                let verdict = Verdict { decision: part.clone(), is_over: !part.allowed };
                verdicts.known[position] = Some(verdict);
            }
            if decision.allowed || verdicts.is_refused() {
                break;
            }
            // Only some quotas are spent. The request goes through, so the rest must be charged.
            let count = takes.len();
            takes.retain(|&position| !verdicts.is_over(position));
            if takes.len() == count {
                break;
            }
        }
        Ok(verdicts)
    }

    pub fn get(&self, position: usize) -> &Verdict {
        self.known[position].as_ref().expect("every item has been decided")
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Item<'a>, &Verdict)> {
        self.items.iter().zip(self.known.iter().flatten())
    }

    /// Whether a limit is over, or every quota is.
    pub fn is_refused(&self) -> bool {
        let over_among = |are_quotas: bool| {
            let among = move |position: &usize| self.items[*position].is_quota == are_quotas;
            (0..self.items.len()).filter(among).map(|position| self.is_over(position))
        };
        over_among(false).any(|is_over| is_over) || over_among(true).min() == Some(true)
    }

    fn is_over(&self, position: usize) -> bool {
        self.known[position].as_ref().is_some_and(|verdict| verdict.is_over)
    }

    fn positions_of(&self, kinds: &[Kind]) -> Vec<usize> {
        (0..self.items.len()).filter(|&it| kinds.contains(&self.items[it].kind)).collect()
    }

    /// For items that don't depend on each other, and so go to the store side by side.
    async fn decide_singly(
        &mut self,
        kinds: &[Kind],
        store: &Store,
        for_headers: bool,
    ) -> Result<()> {
        let positions = self.positions_of(kinds);
        let calls = positions.iter().map(|&it| decide_one(&self.items[it], store, for_headers));
        for (&position, verdict) in positions.iter().zip(try_join_all(calls).await?) {
            self.known[position] = Some(verdict);
        }
        Ok(())
    }
}

async fn decide_one(item: &Item<'_>, store: &Store, for_headers: bool) -> Result<Verdict> {
    if item.kind == Kind::Refund {
        let decision = store.give_back(&item.key, &item.limit.text, item.hits).await?;
        return Ok(Verdict { decision, is_over: false });
    }
    let action = if item.kind == Kind::Report { Action::Force } else { Action::Peek };
    let decision = store.decide(action, &[item.charge()], for_headers).await?;
    // A charge is `forced` even if only a rule on trial had no room for it.
    let is_overdrawn = decision.reason == Reason::Forced
        && decision.remaining == Some(0)
        && item.limit.is_enforced;
    Ok(Verdict { is_over: !decision.allowed || is_overdrawn, decision })
}
