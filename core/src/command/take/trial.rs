//! Rules on trial, which have `shadow`. They count as if they were enforced, and refuse nobody.
//!
//! They are judged by themselves, on what the enforced rules have granted, and are charged only
//! what they would have granted. A record notes that, so that its refund fits each rule.

use super::ask::Ask;
use super::request::Mode;
use super::rules::Rules;
use super::verdict::{Judgement, Verdict};
use crate::key::{Counts, Key, Role, TrialCharge};
use crate::{Reason, Result};

/// Their verdict on the `grant` of the enforced rules, whose reason then tells if they disagree.
pub fn judge(key: &mut Key, ask: &Ask, mode: Mode, grant: &mut Verdict) -> Result<Verdict> {
    let is_enforced = ask.limit.is_enforced();
    let mode = if is_enforced && matches!(mode, Mode::MaxWaitMs(_)) { Mode::Refuse } else { mode };
    let trial = Rules::on_trial(ask).judge(key, grant.granted, mode)?;
    grant.reason = match (grant.reason, trial.reason) {
        (Reason::Ok, Reason::Forced) if !is_enforced => Reason::Forced,
        (Reason::Ok, Reason::Ok | Reason::Forced) => Reason::Ok,
        (Reason::Ok, _) => Reason::Shadow,
        (enforced, _) => enforced,
    };
    Ok(trial)
}

/// The units that they are to be charged.
pub fn units(judgement: &Judgement) -> u64 {
    judgement.trial.unwrap_or(judgement.verdict).granted
}

/// What a record must say of them, if they would not have granted what the others did.
pub fn for_record(judgement: &Judgement, counts: &Counts) -> Option<TrialCharge> {
    let differs =
        |trial: &Verdict| trial.granted != judgement.verdict.granted || trial.reason.refuses();
    let trial = judgement.trial.filter(differs)?;
    let marks = counts.in_role(Role::Trial).fold(0, |marks, usage| marks | 1 << usage.mark);
    Some(TrialCharge { marks, units: (!trial.reason.refuses()).then_some(trial.granted) })
}
