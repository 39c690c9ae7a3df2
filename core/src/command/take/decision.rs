//! One key's reply to a take or a peek.

use super::ask::Ask;
use super::request::{Form, KeyRequest, TakeOptions};
use super::verdict::{Judgement, Kind, Verdict};
use crate::command::{Outcome, ReplyWriter};
use crate::key::{Key, Role, Usage};
use crate::limit::{Clause, Rule};
use crate::policy::Source;
use crate::{Clock, Reason, Result, Wait};
use std::cmp::Reverse;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub reason: Reason,
    /// The capacity and the units that remain; `None` for `off`.
    pub units: Option<(u64, u64)>,
    pub wait: Wait,
    pub reset: Wait,
    pub granted: u64,
    /// The units for the statistics: what was really charged or, under `off`, granted.
    pub counted: u64,
    /// What could end a refusal, for a caller who may wait.
    pub remedy: Remedy,
    /// For the statistics: the place of the rule that the figures speak for, in the call's limit.
    /// `None` under an override.
    pub rule_place: Option<u8>,
    pub detail: Option<Detail>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The cost is over the capacity, or the refusal is about the id.
    None,
    /// The key has timed rules, and no id that could be refunded.
    OnlyTime,
    TimeOrRefund,
    /// The key is a pool, whose units come back or are added whenever somebody says so.
    OtherCallers,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detail {
    pub source: Source,
    /// In the order written.
    pub rules: Vec<RuleDetail>,
    pub is_packed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleDetail<Text = Arc<str>> {
    pub text: Text,
    pub limit: u64,
    pub period_ms: Option<u64>,
    pub remaining: u64,
    /// Until `remaining` next grows.
    pub next: Wait,
    pub reset: Wait,
}

impl Decision {
    pub fn write(&self, out: &mut impl ReplyWriter) {
        out.list(if self.detail.is_some() { 9 } else { 7 }).flag(self.reason.refuses());
        match self.units {
            Some((limit, remaining)) => out.count(limit).count(remaining),
            None => out.integer(-1).integer(-1),
        };
        out.wait(self.wait).wait(self.reset).count(self.granted).bytes(self.reason.name());
        if let Some(detail) = &self.detail {
            out.bytes(<&str>::from(detail.source)).list(detail.rules.len());
            for rule in &detail.rules {
                out.list(6).bytes(&*rule.text).count(rule.limit);
                out.integer(rule.period_ms.map_or(-1, u64::cast_signed)).count(rule.remaining);
                out.wait(rule.next).wait(rule.reset);
            }
        }
    }

    /// For a refusal: whether nothing can come of waiting for `left_ms` more.
    pub fn is_hopeless_within(&self, left_ms: u64) -> bool {
        match self.remedy {
            Remedy::None => true,
            Remedy::OnlyTime => matches!(self.wait, Wait::Ms(ms) if ms > left_ms),
            Remedy::TimeOrRefund | Remedy::OtherCallers => false,
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self.reason {
            Reason::Shadow => Outcome::Shadowed { charged: self.counted, granted: self.granted },
            reason if reason.refuses() => Outcome::Refused(reason),
            _ => Outcome::Allowed(self.counted),
        }
    }
}

/// Where one rule stands. The least is the one that a reply speaks for: the fewest units left, and
/// of those the longest to refill.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Figures {
    pub remaining: u64,
    pub reset: Reverse<Wait>,
    pub limit: u64,
}

impl Figures {
    /// No rule is looser than this.
    pub const UNLIMITED: Self =
        Self { remaining: u64::MAX, reset: Reverse(Wait::NONE), limit: u64::MAX };

    /// `capacity` allows for a warm-up. `shut` is how long a lock or a suspension lasts.
    #[inline(always)]
    pub fn of(key: &Key, usage: &Usage, capacity: u64, shut: Wait) -> Self {
        Self {
            remaining: if shut.is_none() { capacity.saturating_sub(usage.count.used()) } else { 0 },
            reset: Reverse(key.refill_wait(usage).max(shut)),
            limit: if usage.count.pool_kind().is_some() { usage.shown_limit() } else { capacity },
        }
    }

    /// `text` spells `rule`, and `next` is the wait for one more unit.
    #[inline(always)]
    pub fn detail(self, text: Arc<str>, rule: &Rule, next: Wait, clock: Clock) -> RuleDetail {
        let next = clock.for_caller(next);
        let reset = clock.for_caller(self.reset.0);
        let period_ms = rule.period_ms_at(clock.now());
        RuleDetail { text, limit: self.limit, period_ms, remaining: self.remaining, next, reset }
    }
}

/// The reply for a key that is asked for nothing, and is under the limit already.
pub fn standing(
    key: &mut Key,
    request: &KeyRequest,
    options: &TakeOptions,
    reason: Reason,
) -> Result<Decision> {
    let ask = Ask::new(key, request, options, &|| u64::MAX)?;
    decision(key, &ask, &Judgement::new(Kind::New, Verdict::grant(reason, 0), true))
}

/// The reply for the key as it stands, with `granted` and `counted` left at 0.
#[inline(always)]
pub fn decision(key: &Key, ask: &Ask, judgement: &Judgement) -> Result<Decision> {
    let clauses = &ask.limit.clauses;
    let wants_detail = ask.options.form != Form::Plain;
    let is_packed = ask.options.form == Form::Packed;
    let mut rule_place = 0;
    let mut rules = Vec::with_capacity(if wants_detail { clauses.len() } else { 0 });
    let mut tightest = None::<Figures>;
    let deciding = Role::deciding(ask.limit.is_enforced());
    for (place, clause) in clauses.iter().enumerate() {
        let usage = key.counts.get(place).filter(|_| judgement.is_adopted);
        let never = Reverse(Wait::Never);
        let none = || Figures { remaining: 0, reset: never, limit: clause.rule.capacity() };
        let figures = usage.map_or_else(none, |usage| {
            Figures::of(key, usage, ask.ramp(clause, usage).capacity(), shut_wait(key, clause))
        });
        let decides = Role::of(clause) == deciding || usage.is_none();
        if decides && tightest.is_none_or(|other| figures < other) {
            tightest = Some(figures);
            rule_place = place as u8;
        }
        if wants_detail {
            let next = usage.map(|usage| next_unit(key, ask, clause, usage, figures.remaining));
            let next = next.unwrap_or(Ok(Wait::Never))?;
            let spellings = &ask.request.asked.spellings;
            let known = spellings.get(place).filter(|_| ask.is_under_the_calls_limit());
            let text = known.cloned().unwrap_or_else(|| clause.to_string().into());
            rules.push(figures.detail(text, &clause.rule, next, key.clock));
        }
    }
    let reset = tightest.map_or(key.controls.suspension_wait(key.now()), |least| least.reset.0);
    Ok(Decision {
        reason: judgement.verdict.reason,
        units: tightest.map(|least| (least.limit, least.remaining)),
        wait: key.clock.for_caller(judgement.verdict.wait),
        reset: key.clock.for_caller(reset),
        granted: 0,
        counted: 0,
        remedy: remedy(key, judgement),
        rule_place: (ask.source != Source::Override).then_some(rule_place),
        detail: wants_detail.then_some(Detail { source: ask.source, rules, is_packed }),
    })
}

#[inline(always)]
fn remedy(key: &Key, judgement: &Judgement) -> Remedy {
    use Reason::{Busy, Limited, Locked, Missing, Never, Suspended};
    let can_grow = || key.counts.stock().is_some() || key.counts.is_wallet();
    match judgement.verdict.reason {
        _ if judgement.is_over_capacity && !can_grow() => Remedy::None,
        Limited | Never | Locked | Suspended | Busy | Missing => match key.counts.pool() {
            Some(_) => Remedy::OtherCallers,
            None if key.ids.is_empty() => Remedy::OnlyTime,
            None => Remedy::TimeOrRefund,
        },
        _ => Remedy::None,
    }
}

/// How long a suspension or its own lock keeps the rule of `clause` shut.
#[inline(always)]
fn shut_wait(key: &Key, clause: &Clause) -> Wait {
    let suspended = key.controls.suspension_wait(key.now());
    clause.lockout.map_or(suspended, |_| suspended.max(key.lock_wait(Role::of(clause))))
}

/// How long until more than `remaining` units are there.
fn next_unit(key: &Key, ask: &Ask, clause: &Clause, usage: &Usage, remaining: u64) -> Result<Wait> {
    let refill = match usage.count.pool_kind() {
        _ if remaining == usage.capacity() && usage.count.used() == 0 => Wait::NONE,
        Some(_) if remaining < usage.available() => Wait::NONE,
        Some(_) if usage.held > 0 && usage.used_for_good() < usage.capacity() => {
            key.ids.next_expiry(key.now())?
        }
        Some(_) => Wait::Never,
        None => ask.ramp(clause, usage).wait(&usage.count, remaining + 1, key.now()),
    };
    let wait = refill.max(shut_wait(key, clause));
    let outlasts_credit = || !usage.has_capacity_after(wait, remaining + 1, key.now());
    Ok(if usage.credit > 0 && !wait.is_none() && outlasts_credit() { Wait::Never } else { wait })
}
