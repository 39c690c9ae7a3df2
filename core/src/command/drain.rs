//! `CL.DRAIN`: bringing a key down to what somebody else says is left.

use super::syntax::{KEY, Syntax, text};
use super::take::{LEAVE, Reserve};
use super::{Action, Arguments, Command, Options, Value};
use crate::key::{Key, Role, Usage, change, limit_in_force};
use crate::policy::{CallLimit, Limits};
use crate::{Result, invalid};
use std::sync::Arc;

pub const DRAIN: Command = Command {
    syntax: Syntax::new(c"cl.drain", 5, &[KEY, text("limit"), LEAVE])
        .about("Takes whatever a key has above so many units."),
    parse,
};

pub struct Drain {
    asked: Arc<CallLimit>,
    leave: Option<Reserve>,
}

fn parse<'a>(given: &Arguments<'a>, limits: &mut Limits) -> Result<Action<'a>> {
    let [text, rest @ ..] = given.rest else { return Err(invalid!("usage: {}", given.syntax)) };
    let leave = Reserve::parse(Options::of(rest, &[LEAVE])?.get(&LEAVE).unwrap_or_default())?;
    Ok(Action::Drain(Drain { asked: limits.resolve(text)?, leave }))
}

impl Drain {
    /// Replies with the units that it took. They are nobody's use, so they start no lock, and are in
    /// no history.
    pub fn apply(&self, key: &mut Key) -> Result<Value> {
        let (limit, _) = limit_in_force(key, &self.asked)?;
        if let Some(kind) = limit.pool_kind().filter(|kind| kind.counts_real_things()) {
            return Err(invalid!("{} counts real things and can't be drained", kind.name()));
        }
        change::adopt(key, &limit, false)?;
        key.holds().count_out_expired()?;
        let spare = |usage: &Usage| {
            let reserve = self.leave.map_or(0, |reserve| reserve.units_of(usage.capacity()));
            usage.available().saturating_sub(reserve)
        };
        let enforced = key.counts.in_role(Role::Enforced).filter(|_| limit.is_enforced());
        let units = enforced.map(spare).min().unwrap_or(0);
        if units > 0 {
            let now = key.now();
            key.counts.note_lows(!key.ids.is_empty(), now);
            key.counts.charge(units, units, now);
            key.counts.change_expiring(now, |credits| credits.spend(units));
        }
        Ok(units.into())
    }
}
