//! A take: every key is judged, and then all are charged or none.

use super::clean_up::BUSY_WAIT;
use super::decision::Decision;
use super::limiter::Limiter;
use super::request::{Ask, IdTerms, Mode, Source, Terms};
use super::usual;
use super::verdict::{Side, Verdict};
use crate::error::{Quoted, Result, invalid};
use crate::reason::Reason;
use crate::rules::{Limit, PoolKind};
use crate::state::{Record, Role, Status, Trial};
use crate::time::{NS_PER_MS, Wait};
use smallvec::SmallVec;
use std::sync::Arc;

/// A take from one key.
#[inline]
pub fn take(key: &mut Limiter, ask: &Ask, terms: &Terms) -> Result<Decision> {
    if usual::are_terms_usual(terms)
        && let Some(verdict) = usual::judge(key, ask)
    {
        return Ok(usual::conclude(
            key,
            verdict,
            if verdict.0 == Reason::Ok { ask.cost } else { 0 },
        ));
    }
    take_in_full(key, ask, terms)
}

#[inline(never)]
fn take_in_full(key: &mut Limiter, ask: &Ask, terms: &Terms) -> Result<Decision> {
    let own_limit = key.own_limit(ask.asked);
    let mut claim = Claim::new(ask, own_limit.as_deref())?;
    claim.judge(key, terms)?;
    claim.conclude(key, terms, claim.verdict.reason.refuses())
}

/// A take from several keys, with one ask for each. It fills `decisions` with one for each, which
/// saves 1% of a call over returning them.
pub fn take_all(
    keys: &mut [Limiter],
    asks: &[Ask],
    terms: &Terms,
    decisions: &mut SmallVec<[Decision; 4]>,
) -> Result<()> {
    debug_assert_eq!(keys.len(), asks.len());
    let mut verdicts = SmallVec::<[_; 4]>::new();
    for (key, ask) in keys.iter().zip(asks).take_while(|_| usual::are_terms_usual(terms)) {
        let Some(verdict) = usual::judge(key, ask) else { break };
        verdicts.push(verdict);
    }
    if verdicts.len() == keys.len() {
        let is_granted = verdicts.iter().all(|(reason, _)| *reason == Reason::Ok);
        for ((key, ask), verdict) in keys.iter_mut().zip(asks).zip(&verdicts) {
            decisions.push(usual::conclude(key, *verdict, if is_granted { ask.cost } else { 0 }));
        }
        return Ok(());
    }
    let own_limits: SmallVec<[Option<Arc<Limit>>; 4]> =
        keys.iter().zip(asks).map(|(key, ask)| key.own_limit(ask.asked)).collect();
    let mut claims = SmallVec::<[Claim; 4]>::new();
    for (index, ((key, ask), own)) in keys.iter_mut().zip(asks).zip(&own_limits).enumerate() {
        let mut claim = Claim::new(ask, own.as_deref()).map_err(|error| error.at_key(index))?;
        claim.judge(key, terms).map_err(|error| error.at_key(index))?;
        claims.push(claim);
    }
    let repeats = claims.iter().filter(|claim| claim.is_repeat).count();
    if repeats != 0 && repeats != claims.len() {
        let conflict = Verdict::refusal(Reason::Conflict, Wait::Never);
        claims.iter_mut().for_each(|claim| claim.verdict = conflict);
    }
    let is_refused = claims.iter().any(|claim| claim.verdict.reason.refuses());
    for (index, (claim, key)) in claims.iter_mut().zip(keys).enumerate() {
        decisions
            .push(claim.conclude(key, terms, is_refused).map_err(|error| error.at_key(index))?);
    }
    Ok(())
}

/// One key's part in a take, from its verdict to its charge.
pub(super) struct Claim<'a> {
    pub ask: &'a Ask<'a>,
    pub limit: &'a Limit,
    pub source: Source,
    pub verdict: Verdict,
    /// What the rules on trial say to the units that are granted.
    trial: Option<Verdict>,
    /// Whether the key is under the limit. It isn't if it has no stock, or can't change yet.
    pub is_adopted: bool,
    /// Whether the key knows the id.
    is_repeat: bool,
}

impl<'a> Claim<'a> {
    /// It is refused until it is judged.
    #[inline]
    fn new(ask: &'a Ask<'a>, own_limit: Option<&'a Limit>) -> Result<Self> {
        let (limit, source) = match (own_limit, &ask.asked.limit) {
            (Some(own), _) => (own, Source::Override),
            (None, Some(limit)) => (limit, ask.asked.source),
            (None, None) => return Err(ask.asked.no_policy()),
        };
        let verdict = Verdict::refusal(Reason::Missing, Wait::Never);
        Ok(Self { ask, limit, source, verdict, trial: None, is_adopted: false, is_repeat: false })
    }

    #[inline]
    pub fn side(&self, role: Role) -> Side<'a> {
        Side { limit: self.limit, role, ask: self.ask }
    }

    #[inline]
    fn judge(&mut self, key: &mut Limiter, terms: &Terms) -> Result<()> {
        let mode = self.suitable_mode(terms)?;
        key.expire_share()?;
        let is_stockless = self.limit.is_stock() && key.pool_kind() != Some(PoolKind::Stock);
        self.is_adopted = key.adopt(self.limit)? && !is_stockless;
        if let Some(terms) = terms.id
            && let Some(record) = key.recall(terms.id)?
        {
            self.is_repeat = true;
            self.verdict = self.judge_repeat(key, terms.id, &record, is_stockless)?;
            return Ok(());
        }
        if self.is_adopted {
            self.judge_rules(key, mode)?;
        } else if !is_stockless {
            self.verdict = Verdict::refusal(Reason::Busy, BUSY_WAIT);
        }
        if key.extras().is_some() {
            self.heed_suspension(key, mode);
        }
        if terms.id.is_some() && !self.verdict.reason.refuses() && self.limit.is_enforced() {
            let wait = key.wait_for_room()?;
            if !wait.is_none() {
                self.verdict = Verdict::refusal(Reason::Busy, wait);
            }
        }
        Ok(())
    }

    /// The mode to judge by, or an error if the limit can't honour the terms.
    #[inline]
    fn suitable_mode(&self, terms: &Terms) -> Result<Mode> {
        let is_held = || terms.id.is_some_and(|id| id.hold_ms.is_some());
        let mode = match terms.mode {
            Mode::MaxWaitMs(_) if !self.limit.can_book() => self.mode_without_booking()?,
            mode => mode,
        };
        match (mode, self.limit.pool_kind()) {
            (Mode::Peek, _) | (_, None) => Ok(mode),
            (Mode::Force, Some(kind)) if kind.is_strict() => {
                Err(invalid!("FORCE is not for {}, which can't go into debt", kind.name()))
            }
            (_, Some(PoolKind::Concurrent)) if !is_held() => {
                Err(invalid!("a take from a concurrent limit needs ID and HOLD"))
            }
            (_, Some(_)) => Ok(mode),
        }
    }

    #[cold]
    fn mode_without_booking(&self) -> Result<Mode> {
        match &self.limit.clauses[..] {
            // The caller who asked for a booking can't know that an operator has changed the rule.
            _ if self.source != Source::Inline => Ok(Mode::Refuse),
            [] => Err(invalid!("MAXWAIT is for gcra, not for off")),
            [only] => Err(invalid!("MAXWAIT is for gcra, not for {}", only.rule.name())),
            _ => Err(invalid!("MAXWAIT is for a single gcra, not for several rules; use BLOCK")),
        }
    }

    #[inline]
    fn judge_rules(&mut self, key: &mut Limiter, mode: Mode) -> Result<()> {
        let (cost, is_enforced) = (self.ask.cost, self.limit.is_enforced());
        self.verdict = match is_enforced {
            true => self.side(Role::Enforced).judge(key, cost, mode)?,
            false => Verdict::grant(Reason::Ok, cost),
        };
        if self.verdict.reason.refuses() || !self.limit.clauses.iter().any(|clause| clause.shadow) {
            return Ok(());
        }
        let mode =
            if is_enforced && matches!(mode, Mode::MaxWaitMs(_)) { Mode::Refuse } else { mode };
        let trial = self.side(Role::Trial).judge(key, self.verdict.granted, mode)?;
        self.verdict.reason = match (self.verdict.reason, trial.reason) {
            (Reason::Ok, Reason::Forced) if !is_enforced => Reason::Forced,
            (Reason::Ok, Reason::Ok | Reason::Forced) => Reason::Ok,
            (Reason::Ok, _) => Reason::Shadow,
            (enforced, _) => enforced,
        };
        self.trial = Some(trial);
        Ok(())
    }

    fn heed_suspension(&mut self, key: &Limiter, mode: Mode) {
        let (suspended, verdict) = (key.suspension_wait(), &mut self.verdict);
        if suspended.is_none() {
            return;
        }
        match verdict.reason.refuses() {
            false if mode == Mode::Force => verdict.reason = Reason::Forced,
            false => *verdict = Verdict::refusal(Reason::Suspended, suspended),
            true => *verdict = Verdict::refusal(Reason::Suspended, suspended.max(verdict.wait)),
        }
    }

    fn judge_repeat(
        &self,
        key: &Limiter,
        id: &[u8],
        first: &Record,
        is_stockless: bool,
    ) -> Result<Verdict> {
        let used_by = |command| {
            invalid!("id {} was used by {command}; give each call its own id", Quoted(id))
        };
        Ok(match first.status {
            Status::StockAdded | Status::StockRemoved => return Err(used_by("CL.STOCK ADD")),
            Status::CreditAdded | Status::CreditRemoved => return Err(used_by("CL.CREDIT")),
            _ if first.cost != self.ask.cost => {
                let (id, first, now) = (Quoted(id), first.cost, self.ask.cost);
                return Err(invalid!(
                    "id {id} was used with cost {first}, not {now}; give each take its own id"
                ));
            }
            _ if is_stockless => Verdict::refusal(Reason::Missing, Wait::Never),
            Status::Expired => Verdict::refusal(Reason::Expired, Wait::Never),
            Status::Released => Verdict::refusal(Reason::Released, Wait::Never),
            // Its slot has gone to somebody else.
            Status::Settled(_) if self.limit.pool_kind() == Some(PoolKind::Concurrent) => {
                Verdict::refusal(Reason::Settled, Wait::Never)
            }
            Status::Held | Status::Settled(_) => {
                let waited_ms = key.now().ns_since(first.charged_at) / NS_PER_MS;
                let wait = Wait::Ms(first.wait_ms.saturating_sub(waited_ms));
                Verdict { reason: Reason::Replayed, wait, granted: first.granted }
            }
        })
    }

    /// Charges the key, unless this or another key `is_refused`, and gives its reply.
    #[inline]
    fn conclude(&mut self, key: &mut Limiter, terms: &Terms, is_refused: bool) -> Result<Decision> {
        let mut counted = 0;
        if is_refused || terms.mode == Mode::Peek {
            self.verdict.granted = 0;
        } else if !self.is_repeat {
            let marks = self.charge(key, terms.id.is_some());
            if let Some(id) = &terms.id {
                self.remember(key, id, marks)?;
            }
            let trial = self.trial.filter(|_| !self.limit.is_enforced());
            counted = trial.unwrap_or(self.verdict).granted;
        }
        self.decision(key, counted, terms.wants_detail)
    }

    #[inline]
    fn charge(&self, key: &mut Limiter, has_id: bool) -> ChargeMarks {
        let (units, now) = (self.verdict.granted, key.now());
        let trial_units = self.trial.map_or(units, |trial| trial.granted);
        let has_others = || key.state.usages.iter().any(|usage| usage.role != Role::Trial);
        if units == 0 || self.limit.is_off() || (trial_units == 0 && !has_others()) {
            return ChargeMarks::default();
        }
        if key.extras().is_some() {
            key.shorten_locks();
        }
        let locking = self.locking_rule(key, trial_units);
        let state = key.state.edit();
        for usage in &mut state.usages {
            if usage.role != Role::Trial || trial_units == units {
                usage.charge(units, now);
                continue;
            }
            if trial_units > 0 {
                usage.charge(trial_units, now);
            }
            if self.limit.is_enforced() {
                usage.partial_until_ms = usage.memory_ends_ms(now, now);
            }
        }
        state.last_grant = now;
        let mut marks = ChargeMarks::default();
        if let Some((place, units_before)) = locking
            && let (Some(clause), Some(usage)) =
                (self.limit.clauses.get(place), state.usages.get(place))
            && let Some(lockout) = clause.lockout
        {
            let (role, refill) = (usage.role, usage.unit_wait(now));
            key.start_lock(lockout, role, refill, has_id);
            marks.units_before_lock = units_before;
        }
        if self.booking().is_some() {
            marks.booked_place = key.book(units, has_id);
        }
        marks
    }

    /// The place of the rule with `lockout` whose last unit this take spends, and the units that
    /// it has left. A warm-up is the server's doing, so its smaller capacity locks nobody out.
    #[inline]
    fn locking_rule(&self, key: &Limiter, trial_units: u64) -> Option<(usize, u64)> {
        let place = self.limit.clauses.iter().position(|clause| clause.lockout.is_some())?;
        let usage = key.state.usages.get(place)?;
        let units = if usage.role == Role::Trial { trial_units } else { self.verdict.granted };
        let left = usage.available();
        ((1..=units).contains(&left) && key.lock_wait(usage.role).is_none())
            .then_some((place, left))
    }

    /// The verdict that booked a turn, really or on trial.
    #[inline]
    fn booking(&self) -> Option<Verdict> {
        [Some(self.verdict), self.trial]
            .into_iter()
            .flatten()
            .find(|any| any.reason == Reason::Booked)
    }

    fn remember(&self, key: &mut Limiter, terms: &IdTerms, marks: ChargeMarks) -> Result<()> {
        let (granted, now) = (self.verdict.granted, key.now());
        let status = if terms.hold_ms.is_some() { Status::Held } else { Status::Settled(granted) };
        let trial = self.trial.filter(|trial| trial.granted != granted || trial.reason.refuses());
        let on_trial = key.state.usages.iter().filter(|usage| usage.role == Role::Trial);
        let is_metered = !self.limit.is_off();
        let record = Record {
            era: is_metered.then_some(key.state.era),
            granted,
            charged: if is_metered { granted } else { 0 },
            wait_ms: self.verdict.wait.as_reply().unsigned_abs(),
            ends_ms: now.ms().saturating_add(terms.hold_ms.unwrap_or(0)),
            trial: trial.map(|trial| Trial {
                marks: on_trial.fold(0, |marks, usage| marks | 1 << usage.mark),
                units: (!trial.reason.refuses()).then_some(trial.granted),
            }),
            booked_place: marks.booked_place,
            units_before_lock: marks.units_before_lock,
            ..Record::new(status, self.ask.cost, terms.keep_ms, now)
        };
        key.add_id(terms.id, &record)
    }
}

/// What a charge did besides charging, which its record needs for a refund.
#[derive(Clone, Copy, Default)]
struct ChargeMarks {
    booked_place: u64,
    units_before_lock: u64,
}
