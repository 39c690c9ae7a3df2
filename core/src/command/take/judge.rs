//! One key's verdict on a take, from its id, its rules and its controls. Nothing is charged here.

use super::rules::{Rules, Verdict};
use super::{KeyRequest, Mode, TakeOptions, chain, outlook, trial};
use crate::key::{BUSY_WAIT, Keep, Key, Link, Record, Role, Status, change, limit_in_force};
use crate::limit::{Limit, PoolKind};
use crate::policy::Source;
use crate::{NS_PER_MS, Quoted, Reason, Result, Wait, ensure, invalid};
use std::sync::Arc;

/// What one key is asked, and under which limit.
#[derive(Clone)]
pub struct Ask<'a> {
    /// The key's override, or else the call's.
    pub limit: Arc<Limit>,
    pub source: Source,
    /// Its cost is as the call gave it: that of a whole chain, or of a whole amended hold.
    pub request: &'a KeyRequest,
    /// What is to be charged to this key now.
    pub cost: u64,
    /// Whether a key whose cost is `rest` follows, so that this one gives only what it has.
    pub may_fall_short: bool,
    /// Where the key stands in a chain, if the take has an id.
    pub link: Link,
    /// How long the key is to remember the id.
    pub keep: Keep,
    pub options: &'a TakeOptions<'a>,
    pub uptime_ms: &'a dyn Fn() -> u64,
}

pub struct Judgement {
    pub verdict: Verdict,
    /// What the rules on trial say to the units that are granted.
    pub trial: Option<Verdict>,
    /// Whether the key is under the limit. It isn't if it has no stock, or can't change yet.
    pub is_adopted: bool,
    /// Whether the call is only a replay of what the key knows under the id.
    pub is_repeat: bool,
    /// Whether it changes a hold that the key has.
    pub is_amendment: bool,
    /// Whether the cost is over the capacity. A suspension hides that from the reason.
    pub is_over_capacity: bool,
}

impl<'a> Ask<'a> {
    #[inline(always)]
    pub fn new(
        key: &mut Key,
        request: &'a KeyRequest,
        options: &'a TakeOptions,
        uptime_ms: &'a dyn Fn() -> u64,
    ) -> Result<Self> {
        let (limit, source) = limit_in_force(key, &request.asked)?;
        let keep = match options.id.and_then(|id| id.keep) {
            Some(keep) => keep,
            None if limit.is_stock() => Keep::ORDER,
            None => Keep::DEFAULT,
        };
        Ok(Self {
            limit,
            source,
            request,
            cost: request.cost,
            may_fall_short: false,
            link: Link::default(),
            keep,
            options,
            uptime_ms,
        })
    }

    /// Whether the key is under the very limit that the call's text resolved to.
    pub fn is_under_the_calls_limit(&self) -> bool {
        self.request.asked.limit.as_ref().is_some_and(|limit| Arc::ptr_eq(limit, &self.limit))
    }

    pub fn rules(&self, role: Role) -> Rules<'_> {
        Rules { ask: self, role }
    }

    /// The fewest units that would satisfy the caller.
    pub fn least(&self) -> u64 {
        if self.options.mode == Mode::Partial { 1 } else { self.cost }
    }

    /// The mode to judge by, or an error if the limit can't honour the options.
    fn mode(&self) -> Result<Mode> {
        let is_held = || self.options.id.is_some_and(|id| id.hold_ms.is_some());
        let mode = match self.options.mode {
            Mode::MaxWaitMs(_) if !self.limit.can_book() => self.mode_without_booking()?,
            mode => mode,
        };
        if let Some(kind) = self.limit.pool_kind().filter(|_| mode != Mode::Peek) {
            let is_forced = mode == Mode::Force && !self.may_fall_short;
            let is_allowed = !(is_forced && kind.counts_real_things());
            ensure!(is_allowed, "FORCE is not for {}, which can't go into debt", kind.name());
            let has_hold = kind != PoolKind::Concurrent || is_held();
            ensure!(has_hold, "a take from a concurrent limit needs ID and HOLD");
        }
        Ok(mode)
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
}

#[inline(always)]
pub fn judge(key: &mut Key, ask: &mut Ask) -> Result<Judgement> {
    let (mode, is_enforced) = (ask.mode()?, ask.limit.is_enforced());
    key.holds().expire_share()?;
    let is_stockless = ask.limit.is_stock() && key.counts.stock().is_none();
    let can_wait = mode != Mode::Force && is_enforced;
    let is_adopted = change::adopt(key, &ask.limit, can_wait)? && !is_stockless;
    let (verdict, trial) = (Verdict::refusal(Reason::Missing, Wait::Never), None);
    let (is_repeat, is_amendment, is_over_capacity) = (false, false, false);
    let mut it =
        Judgement { verdict, trial, is_adopted, is_repeat, is_amendment, is_over_capacity };
    if let Some(options) = &ask.options.id
        && let Some(first) = key.holds().recall(options.id)?
    {
        if !(options.amends && first.status == Status::Held) {
            let repeated = judge_repeat(key, ask, options.id, &first)?;
            let verdict = if is_stockless { it.verdict } else { repeated };
            return Ok(Judgement { verdict, is_repeat: !options.amends, ..it });
        }
        (it.is_amendment, ask.cost) = (true, ask.cost.saturating_sub(first.granted));
        if options.keep.is_none() {
            ask.keep = first.keep;
        }
        if ask.cost == 0 && is_adopted {
            // Like the end of a hold, this goes on under a lock or a suspension.
            let is_same = ask.request.cost == first.granted;
            let reason = if is_same { Reason::Replayed } else { Reason::Ok };
            return Ok(Judgement { verdict: Verdict::grant(reason, 0), ..it });
        }
    }
    if is_adopted {
        it.verdict = match is_enforced {
            true if ask.may_fall_short => chain::judge_share(key, ask, mode)?,
            true => ask.rules(Role::Enforced).judge(key, ask.cost, mode)?,
            false => Verdict::grant(Reason::Ok, ask.cost),
        };
        if ask.limit.has_trial() && !it.verdict.reason.refuses() {
            it.trial = Some(trial::judge(key, ask, mode, &mut it.verdict)?);
        }
    } else if !is_stockless {
        it.verdict = Verdict::refusal(Reason::Busy, BUSY_WAIT);
    }
    it.is_over_capacity = it.verdict.reason == Reason::Never;
    heed_suspension(&mut it.verdict, key.controls.suspension_wait(key.now()), mode);
    if it.verdict.reason.refuses() {
        outlook::correct_wait(&mut it, key, ask);
    } else if ask.options.id.is_some() && is_enforced && !it.is_amendment {
        let wait = key.holds().wait_for_room()?;
        if !wait.is_none() {
            it.verdict = Verdict::refusal(Reason::Busy, wait);
        }
    }
    Ok(it)
}

fn heed_suspension(verdict: &mut Verdict, suspended: Wait, mode: Mode) {
    match verdict.reason.refuses() {
        _ if suspended.is_none() => {}
        false if mode == Mode::Force => verdict.reason = Reason::Forced,
        false => *verdict = Verdict::refusal(Reason::Suspended, suspended),
        true => *verdict = Verdict::refusal(Reason::Suspended, suspended.max(verdict.wait)),
    }
}

fn judge_repeat(key: &Key, ask: &Ask, id: &[u8], first: &Record) -> Result<Verdict> {
    let (id, cost, was) = (Quoted(id), ask.request.cost, first.cost);
    let used_by = |command| invalid!("id {id} was used by {command}; give each call its own id");
    let refusal = |reason| Verdict::refusal(reason, Wait::Never);
    let has_slots = ask.limit.pool_kind() == Some(PoolKind::Concurrent);
    Ok(match first.status {
        Status::StockAdded | Status::StockRemoved => return Err(used_by("CL.STOCK ADD")),
        Status::CreditAdded | Status::CreditRemoved => return Err(used_by("CL.CREDIT")),
        _ if was != cost && !ask.options.amends() => {
            return Err(invalid!(
                "id {id} was used with cost {was}, not {cost}; give each take its own id"
            ));
        }
        Status::Expired => refusal(Reason::Expired),
        Status::Released => refusal(Reason::Released),
        // Its slot has gone to somebody else, or it is no longer a hold that could be amended.
        Status::Settled(_) if has_slots || ask.options.amends() => refusal(Reason::Settled),
        Status::Held | Status::Settled(_) => {
            let waited_ms = key.now().ns_since(first.charged_at) / NS_PER_MS;
            let wait = Wait::Ms(first.wait_ms.saturating_sub(waited_ms));
            Verdict { reason: Reason::Replayed, wait, granted: first.granted }
        }
    })
}
