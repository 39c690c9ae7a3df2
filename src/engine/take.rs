//! A take: every key is judged, and then all are charged or none.

use super::clean_up::BUSY_WAIT;
use super::decision::Decision;
use super::limiter::Limiter;
use super::request::{KeyRequest, Mode, Source, TakeOptions};
use super::usual;
use super::verdict::{Side, Verdict};
use crate::error::{Quoted, Result, invalid};
use crate::reason::Reason;
use crate::rules::{Limit, PoolKind};
use crate::state::{Record, Role, Status, Usage};
use crate::time::{NS_PER_MS, Wait};
use smallvec::SmallVec;
use std::sync::Arc;

/// A take from one key.
#[inline]
pub fn take(key: &mut Limiter, request: &KeyRequest, options: &TakeOptions) -> Result<Decision> {
    if usual::are_options_usual(options)
        && let Some(verdict) = usual::judge(key, request)
    {
        return Ok(usual::conclude(
            key,
            verdict,
            if verdict.0 == Reason::Ok { request.cost } else { 0 },
        ));
    }
    take_in_full(key, request, options)
}

#[inline(never)]
fn take_in_full(
    key: &mut Limiter,
    request: &KeyRequest,
    options: &TakeOptions,
) -> Result<Decision> {
    let override_limit = key.override_limit(request.asked);
    let mut take = KeyTake::new(request, override_limit.as_deref())?;
    take.judge(key, options)?;
    take.conclude(key, options, take.verdict.reason.refuses())
}

/// A take from several keys, with one ask for each. It fills `decisions` with one for each, which
/// saves 1% of a call over returning them.
pub fn take_all(
    keys: &mut [Limiter],
    requests: &[KeyRequest],
    options: &TakeOptions,
    decisions: &mut SmallVec<[Decision; 4]>,
) -> Result<()> {
    debug_assert_eq!(keys.len(), requests.len());
    let mut verdicts = SmallVec::<[_; 4]>::new();
    for (key, request) in
        keys.iter().zip(requests).take_while(|_| usual::are_options_usual(options))
    {
        let Some(verdict) = usual::judge(key, request) else { break };
        verdicts.push(verdict);
    }
    if verdicts.len() == keys.len() {
        let is_granted = verdicts.iter().all(|(reason, _)| *reason == Reason::Ok);
        for ((key, request), verdict) in keys.iter_mut().zip(requests).zip(&verdicts) {
            decisions.push(usual::conclude(
                key,
                *verdict,
                if is_granted { request.cost } else { 0 },
            ));
        }
        return Ok(());
    }
    let overrides: SmallVec<[Option<Arc<Limit>>; 4]> =
        keys.iter().zip(requests).map(|(key, request)| key.override_limit(request.asked)).collect();
    let mut takes = SmallVec::<[KeyTake; 4]>::new();
    for (index, ((key, request), own)) in keys.iter_mut().zip(requests).zip(&overrides).enumerate()
    {
        let mut take =
            KeyTake::new(request, own.as_deref()).map_err(|error| error.at_key(index))?;
        take.judge(key, options).map_err(|error| error.at_key(index))?;
        takes.push(take);
    }
    let repeats = takes.iter().filter(|take| take.is_repeat).count();
    if repeats != 0 && repeats != takes.len() {
        let conflict = Verdict::refusal(Reason::Conflict, Wait::Never);
        takes.iter_mut().for_each(|take| take.verdict = conflict);
    }
    let is_refused = takes.iter().any(|take| take.verdict.reason.refuses());
    for (index, (take, key)) in takes.iter_mut().zip(keys).enumerate() {
        decisions
            .push(take.conclude(key, options, is_refused).map_err(|error| error.at_key(index))?);
    }
    Ok(())
}

/// One key's part in a take, from its verdict to its charge.
pub(super) struct KeyTake<'a> {
    pub request: &'a KeyRequest<'a>,
    pub limit: &'a Limit,
    pub source: Source,
    pub verdict: Verdict,
    /// What the rules on trial say to the units that are granted.
    pub trial: Option<Verdict>,
    /// Whether the key is under the limit. It isn't if it has no stock, or can't change yet.
    pub is_adopted: bool,
    /// Whether a verdict of `suspended` would otherwise be `never`.
    pub hides_never: bool,
    /// Whether the key knows the id.
    is_repeat: bool,
}

impl<'a> KeyTake<'a> {
    /// It is refused until it is judged.
    #[inline]
    fn new(request: &'a KeyRequest<'a>, override_limit: Option<&'a Limit>) -> Result<Self> {
        let (limit, source) = match (override_limit, &request.asked.limit) {
            (Some(own), _) => (own, Source::Override),
            (None, Some(limit)) => (limit, request.asked.source),
            (None, None) => return Err(request.asked.no_policy()),
        };
        let verdict = Verdict::refusal(Reason::Missing, Wait::Never);
        Ok(Self {
            request,
            limit,
            source,
            verdict,
            trial: None,
            is_adopted: false,
            hides_never: false,
            is_repeat: false,
        })
    }

    #[inline]
    pub fn side(&self, role: Role) -> Side<'a> {
        Side { limit: self.limit, role, request: self.request }
    }

    #[inline]
    fn judge(&mut self, key: &mut Limiter, options: &TakeOptions) -> Result<()> {
        let mode = self.suitable_mode(options)?;
        key.expire_share()?;
        let is_stockless = self.limit.is_stock() && key.pool_kind() != Some(PoolKind::Stock);
        let can_wait = mode != Mode::Force && self.limit.is_enforced();
        self.is_adopted = key.adopt(self.limit, can_wait)? && !is_stockless;
        if let Some(options) = options.id
            && let Some(record) = key.recall(options.id)?
        {
            self.is_repeat = true;
            self.verdict = self.judge_repeat(key, options.id, &record, is_stockless)?;
            return Ok(());
        }
        if self.is_adopted {
            self.judge_rules(key, mode)?;
        } else if !is_stockless {
            self.verdict = Verdict::refusal(Reason::Busy, BUSY_WAIT);
        }
        if key.extras().is_some() {
            self.heed_suspension(key, mode);
            self.heed_end_of_override(key, mode);
        }
        if self.is_adopted && self.verdict.reason.refuses() {
            self.heed_end_of_credit(key, mode);
        }
        if options.id.is_some() && !self.verdict.reason.refuses() && self.limit.is_enforced() {
            let wait = key.wait_for_room()?;
            if !wait.is_none() {
                self.verdict = Verdict::refusal(Reason::Busy, wait);
            }
        }
        Ok(())
    }

    /// The mode to judge by, or an error if the limit can't honour the options.
    #[inline]
    fn suitable_mode(&self, options: &TakeOptions) -> Result<Mode> {
        let is_held = || options.id.is_some_and(|id| id.hold_ms.is_some());
        let mode = match options.mode {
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
        let (cost, is_enforced) = (self.request.cost, self.limit.is_enforced());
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

    /// The call's own limit decides from then on, so a wait that goes so far is that limit's.
    fn heed_end_of_override(&mut self, key: &Limiter, mode: Mode) {
        let (ends, reason) = (key.override_wait(), self.verdict.reason);
        let is_waiting =
            matches!(reason, Reason::Limited | Reason::Locked | Reason::Never | Reason::Suspended);
        if self.source == Source::Override
            && is_waiting
            && self.verdict.wait >= ends
            && let Wait::Ms(shut_ms) = ends.max(key.suspension_wait())
        {
            let cost = if mode == Mode::Partial { 1 } else { self.request.cost };
            let wait = key.wait_after_override(&KeyRequest { cost, ..*self.request }, shut_ms);
            self.verdict.wait = wait;
            if wait != Wait::Never {
                self.hides_never = false;
                self.verdict.reason =
                    if reason == Reason::Never { Reason::Limited } else { reason };
            }
        }
    }

    /// A cost that only credit makes room for can't wait past the window that has the credit.
    fn heed_end_of_credit(&mut self, key: &Limiter, mode: Mode) {
        let least = if mode == Mode::Partial { 1 } else { self.request.cost };
        let (wait, enforced) = (self.verdict.wait, self.side(Role::Enforced));
        let is_lost = |(_, usage): (_, &Usage)| {
            usage.credit > 0 && !usage.has_capacity_after(wait, least, key.now())
        };
        let is_under_this_limit = self.source != Source::Override || wait < key.override_wait();
        if is_under_this_limit && enforced.rules(key).any(is_lost) {
            self.verdict.wait = Wait::Never;
        }
    }

    fn heed_suspension(&mut self, key: &Limiter, mode: Mode) {
        let (suspended, verdict) = (key.suspension_wait(), &mut self.verdict);
        if suspended.is_none() {
            return;
        }
        self.hides_never = verdict.reason == Reason::Never;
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
            _ if first.cost != self.request.cost => {
                let (id, first, now) = (Quoted(id), first.cost, self.request.cost);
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
    fn conclude(
        &mut self,
        key: &mut Limiter,
        options: &TakeOptions,
        is_refused: bool,
    ) -> Result<Decision> {
        let mut counted = 0;
        if is_refused || options.mode == Mode::Peek {
            self.verdict.granted = 0;
        } else if !self.is_repeat {
            let effects = self.charge(key, options.id.is_some());
            if let Some(id) = &options.id {
                self.remember(key, id, effects)?;
            }
            let trial = self.trial.filter(|_| !self.limit.is_enforced());
            counted = trial.unwrap_or(self.verdict).granted;
        }
        self.decision(key, counted, options.wants_detail)
    }
}
