//! Carries out a plan, so that a refused request is charged nothing but what it reported.

use super::holds;
use super::plan::{Item, Kind};
use super::reports::Reports;
use crate::Gateway;
use crate::store::Action;
use futures_util::future::try_join_all;
use weir_client::{Decision, Reason, Result};

pub struct Verdict {
    pub decision: Decision,
    pub is_over: bool,
}

/// The verdicts on a plan's items, as they come in.
pub struct Verdicts<'a> {
    items: &'a [Item<'a>],
    gateway: &'a Gateway,
    /// A settle gets none, and nor does a hold that was not reached.
    known: Vec<Option<Verdict>>,
    /// The positions of the holds that this request has begun.
    held: Vec<usize>,
}

impl<'a> Verdicts<'a> {
    /// The rarer steps are boxed, so that they don't make the usual request's future large.
    pub async fn reach(items: &'a [Item<'a>], gateway: &'a Gateway) -> Result<Self> {
        let known = items.iter().map(|_| None).collect();
        let mut verdicts = Self { items, gateway, known, held: Vec::new() };
        // What gives units back comes first, so that the rest of the request can use them.
        for kinds in [[Kind::Refund, Kind::Settle], [Kind::Report, Kind::Check]] {
            if verdicts.has_any(&kinds) {
                Box::pin(verdicts.decide_singly(&kinds)).await?;
            }
        }
        if verdicts.has_any(&[Kind::Hold]) {
            Box::pin(verdicts.hold_and_take()).await?;
        } else {
            let action = if verdicts.is_refused() { Action::Peek } else { Action::Take };
            verdicts.decide_takes(action).await?;
        }
        if items.iter().any(|item| item.kind == Kind::Take && item.reports_mark.is_some()) {
            Box::pin(verdicts.charge_takes_that_were_reports()).await?;
        }
        Ok(verdicts)
    }

    pub fn get(&self, position: usize) -> Option<&Verdict> {
        self.known[position].as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Item<'a>, &Verdict)> {
        let pairs = self.items.iter().zip(&self.known);
        pairs.filter_map(|(item, verdict)| Some((item, verdict.as_ref()?)))
    }

    /// Whether a limit is over, or every quota is. A settle has no say.
    pub fn is_refused(&self) -> bool {
        let over_among = |are_quotas: bool| {
            let among =
                self.items.iter().enumerate().filter(move |(_, item)| {
                    item.is_quota == are_quotas && item.kind != Kind::Settle
                });
            among.map(|(position, _)| self.is_over(position))
        };
        over_among(false).any(|is_over| is_over) || over_among(true).min() == Some(true)
    }

    /// For a request that won't reach the application.
    pub async fn release_holds(&self) {
        for &position in &self.held {
            // The store logs a failure, and the hold then runs to its deadline.
            let _ = self.gateway.store.release(self.items[position].hold()).await;
        }
    }

    fn is_over(&self, position: usize) -> bool {
        self.get(position).is_some_and(|verdict| verdict.is_over)
    }

    fn has_any(&self, kinds: &[Kind]) -> bool {
        self.items.iter().any(|item| kinds.contains(&item.kind))
    }

    fn positions_of(&self, kinds: &[Kind]) -> Vec<usize> {
        (0..self.items.len()).filter(|&it| kinds.contains(&self.items[it].kind)).collect()
    }

    async fn decide_takes(&mut self, action: Action) -> Result<()> {
        let Gateway { store, answering, .. } = self.gateway;
        let mut takes = self.positions_of(&[Kind::Take]);
        while !takes.is_empty() {
            let charges: Vec<_> = takes.iter().map(|&it| self.items[it].charge()).collect();
            let decision = store.decide(action, &charges, answering.response_headers).await?;
            for (&position, part) in takes.iter().zip(decision.parts()) {
                let verdict = Verdict { decision: part.clone(), is_over: !part.allowed };
                self.known[position] = Some(verdict);
            }
            if decision.allowed || self.is_refused() {
                break;
            }
            // Only some quotas are spent. The request goes through, so the rest must be charged.
            let count = takes.len();
            takes.retain(|&position| !self.is_over(position));
            if takes.len() == count {
                break;
            }
        }
        Ok(())
    }

    /// For items that don't depend on each other, and so go to the store side by side. Of a hold, it
    /// only asks whether it would fit.
    async fn decide_singly(&mut self, kinds: &[Kind]) -> Result<()> {
        let positions = self.positions_of(kinds);
        let calls = positions.iter().map(|&it| decide_one(&self.items[it], self.gateway));
        for (&position, verdict) in positions.iter().zip(try_join_all(calls).await?) {
            self.known[position] = verdict;
        }
        Ok(())
    }

    async fn hold_and_take(&mut self) -> Result<()> {
        let holds = self.positions_of(&[Kind::Hold]);
        let result = self.try_to_hold_and_take(&holds).await;
        if result.is_err() || self.is_refused() {
            self.release_holds().await;
        }
        result?;
        for position in holds.into_iter().filter(|position| !self.held.contains(position)) {
            // The store logs a failure, which must not turn a refusal into an error.
            let _ = holds::mark_if_repeated(&self.items[position], &self.gateway.store).await;
        }
        Ok(())
    }

    /// These can't be one call to the store. So it looks first: a caller who is over one limit must
    /// not keep others out of a second one, even for a moment.
    async fn try_to_hold_and_take(&mut self, holds: &[usize]) -> Result<()> {
        let Gateway { store, answering, .. } = self.gateway;
        self.decide_takes(Action::Peek).await?;
        if holds.len() > 1 {
            self.decide_singly(&[Kind::Hold]).await?;
        }
        for &position in holds {
            if self.is_refused() {
                return Ok(());
            }
            let (verdict, is_held) =
                holds::begin(&self.items[position], store, answering.response_headers).await?;
            self.known[position] = Some(verdict);
            self.held.extend(is_held.then_some(position));
        }
        if self.is_refused() { Ok(()) } else { self.decide_takes(Action::Take).await }
    }

    /// A cost and a report differ only when they aren't granted, so only then is the store asked.
    async fn charge_takes_that_were_reports(&mut self) -> Result<()> {
        let is_refused = self.is_refused();
        for position in self.positions_of(&[Kind::Take]) {
            let item = &self.items[position];
            if let Some(mark) = &item.reports_mark
                && (is_refused || self.is_over(position))
                && Reports::are_marked(&self.gateway.store, mark).await
            {
                self.known[position] = Some(report(item, self.gateway).await?);
            }
        }
        Ok(())
    }
}

async fn decide_one(item: &Item<'_>, gateway: &Gateway) -> Result<Option<Verdict>> {
    let Gateway { store, answering, reports, .. } = gateway;
    match item.kind {
        Kind::Settle => Box::pin(holds::settle(item, store)).await.map(|()| None),
        Kind::Report => report(item, gateway).await.map(Some),
        Kind::Refund => {
            let decision =
                Box::pin(store.give_back(&item.key, &item.limit.text, item.hits)).await?;
            Ok(Some(Verdict { decision, is_over: false }))
        }
        Kind::Check | Kind::Hold | Kind::Take => {
            let decision =
                store.decide(Action::Peek, &[item.charge()], answering.response_headers).await?;
            if let Some(mark) = &item.reports_mark {
                reports.note_check(store, mark, decision.degraded).await;
            }
            Ok(Some(Verdict { is_over: !decision.allowed, decision }))
        }
    }
}

async fn report(item: &Item<'_>, gateway: &Gateway) -> Result<Verdict> {
    let for_headers = gateway.answering.response_headers;
    let decision = gateway.store.decide(Action::Force, &[item.charge()], for_headers).await?;
    // A charge is `forced` even if only a rule on trial had no room for it.
    let is_overdrawn = decision.reason == Reason::Forced
        && decision.remaining == Some(0)
        && item.limit.is_enforced;
    Ok(Verdict { is_over: !decision.allowed || is_overdrawn, decision })
}
