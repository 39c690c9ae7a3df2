//! `CL.SUSPEND`, `CL.RESUME`, `CL.OVERRIDE` and `CL.RESET`: what an operator does to one key.

use super::arguments::{Arguments, Options, hint_at_quotes};
use super::syntax::{KEY, Param, Syntax, flag, one_of, sequence, text};
use super::{Action, Command, Value};
use crate::key::{Key, Replacement, change, overridden, replace};
use crate::limit::{Factor, Named, duration};
use crate::policy::{Limits, Plans};
use crate::{Result, Wait, ensure, invalid};

const FOR: Param = text("d").after("FOR").optional();
const SET: Param = sequence("set", &[text("limit").after("SET"), FOR]);
const LENGTH: Param = one_of("length", &[text("duration"), flag("FOREVER")]);

pub const SUSPEND: Command = Command {
    syntax: Syntax::new(c"cl.suspend", 3, &[KEY, LENGTH])
        .about("Refuses every take from a key for a time, whatever its limit."),
    parse: |given, _| Ok(Action::Control(Control::Suspend(length("duration", given.first())?))),
};

pub const RESUME: Command = Command {
    syntax: Syntax::new(c"cl.resume", 2, &[KEY]).about("Ends a key's suspension."),
    parse: |_, _| Ok(Action::Control(Control::Resume)),
};

pub const OVERRIDE: Command = Command {
    syntax: Syntax::new(c"cl.override", -3, &[KEY, one_of("action", &[SET, flag("DEL")])])
        .about("Gives one key a plan, a limit or a factor of its own, or takes that away."),
    parse: |given, limits| parse_override(given, limits).map(Action::Control),
};

pub const RESET: Command = Command {
    syntax: Syntax::new(c"cl.reset", 2, &[KEY])
        .about("Forgets a key's counts and its lock, and keeps its controls and ids."),
    parse: |_, _| Ok(Action::Control(Control::Reset)),
};

/// Each `Wait` is how long the control lasts.
pub enum Control {
    Suspend(Wait),
    Resume,
    SetOverride(Replacement, Wait, Plans),
    DeleteOverride(Plans),
    Reset,
}

fn length(name: &str, text: &[u8]) -> Result<Wait> {
    if text.trim_ascii().eq_ignore_ascii_case(b"FOREVER") {
        return Ok(Wait::Never);
    }
    duration::argument(name, text, 1).map(Wait::Ms)
}

fn parse_override(given: &Arguments, limits: &mut Limits) -> Result<Control> {
    match given.rest {
        [action] if action.eq_ignore_ascii_case(b"DEL") => {
            Ok(Control::DeleteOverride(limits.plans()))
        }
        [action, text, rest @ ..] if action.eq_ignore_ascii_case(b"SET") => {
            let options = Options::of(rest, &[FOR]).map_err(|error| hint_at_quotes(error, rest))?;
            let length = options.get(&FOR).map_or(Ok(Wait::Never), |text| length("FOR", text))?;
            Ok(Control::SetOverride(parse_replacement(text, limits)?, length, limits.plans()))
        }
        _ => Err(invalid!("usage: {}", given.syntax)),
    }
}

fn parse_replacement(text: &[u8], limits: &mut Limits) -> Result<Replacement> {
    if let Some(factor) = Factor::parse(text) {
        return factor.map(Replacement::Factor);
    }
    match limits.parse(text)? {
        Named { name: None, limit: Some(limit), .. } => Ok(Replacement::Limit(limit.into())),
        Named { name: Some(name), limit: None, .. } => {
            let is_known = limits.plans().get(&name)?.is_some();
            ensure!(is_known, "this node has no policy {name}; set it before a key follows it");
            Ok(Replacement::Plan(name))
        }
        _ => Err(invalid!("an override is a limit or a policy's @name, and not both")),
    }
}

impl Control {
    pub fn apply(&self, key: &mut Key) -> Result<Value> {
        let now = key.now();
        Ok(match self {
            Self::Suspend(length) => {
                key.controls.suspend(*length, now);
                key.clock.for_caller(key.controls.suspension_wait(now)).into()
            }
            Self::Resume => key.controls.resume().into(),
            Self::SetOverride(replacement, length, plans) => {
                set_override(key, replacement, *length, plans)?;
                Value::Ok
            }
            Self::DeleteOverride(plans) => {
                let had_one = key.controls.delete_override();
                note_idle_plan(key, plans)?;
                had_one.into()
            }
            Self::Reset => reset(key)?.into(),
        })
    }
}

fn set_override(
    key: &mut Key,
    replacement: &Replacement,
    length: Wait,
    plans: &Plans,
) -> Result<()> {
    let own = replace(None, replacement, plans)?;
    let has_stock = own.as_ref().is_some_and(|own| own.is_stock()) || key.counts.stock().is_some();
    ensure!(!has_stock, "an override neither supplies nor replaces stock; use CL.STOCK");
    let has_wallet = own.as_ref().is_some_and(|own| own.is_wallet()) || key.counts.is_wallet();
    ensure!(!has_wallet, "an override neither supplies nor replaces a wallet; use CL.CREDIT");
    if let Some(own) = &own {
        // An override that the key can't change to would make every take an error.
        change::ensure_can_become(key, own)?;
    }
    key.controls.set_override(replacement.clone(), length, key.now());
    note_idle_plan(key, plans)?;

    // Idle windows roll over under the rules that the key has, so those must change now.
    let is_on_top =
        key.controls.overrides.last().is_some_and(|top| top.replacement == *replacement);
    let before = key.counts.limit();
    if let Some(after) = replace(Some(&before), replacement, plans)?.filter(|_| own.is_some())
        && is_on_top
        && !before.is_off()
        && (before.rolls_over() || after.rolls_over())
    {
        // These rules begin now, and not with an earlier change.
        key.pending_change = None;
        change::adopt(key, &after, false)?;
    }
    Ok(())
}

/// A key that has had no call has no rules to change, and so notes what its overrides amount to.
fn note_idle_plan(key: &mut Key, plans: &Plans) -> Result<()> {
    if key.counts.is_empty() {
        let plan = overridden(None, &key.controls.overrides, plans)?;
        key.idle_plans.note(plan.as_deref(), key.now());
    }
    Ok(())
}

/// Says whether the key existed.
fn reset(key: &mut Key) -> Result<bool> {
    if let Some(kind) = key.counts.pool_kind().filter(|kind| kind.counts_real_things()) {
        let advice = "release its holds, or DEL the key";
        return Err(invalid!("{} counts real things and can't be reset; {advice}", kind.name()));
    }
    ensure!(!key.counts.is_wallet(), "a wallet can't be reset; use CL.CREDIT, or DEL the key");
    if key.stored_version.is_some() {
        key.counts.reset(key.clock.now());
        (key.locks, key.bookings) = Default::default();
    }
    Ok(key.stored_version.is_some())
}
