//! `CL.GIVEBACK`: returning units that no id accounts for.

use super::syntax::{KEY, Syntax, integer, text};
use super::take::{Decision, FORM, Form, KeyRequest, Mode, TakeOptions, read_form, standing};
use super::{Action, Arguments, Command, Options, arguments};
use crate::key::{Key, billing, change, limit_in_force, refunds};
use crate::limit::PoolKind;
use crate::policy::Limits;
use crate::{Reason, Result, invalid};

pub const GIVEBACK: Command = Command {
    syntax: Syntax::new(c"cl.giveback", -4, &[KEY, text("limit"), integer("n"), FORM])
        .about("Returns up to so many of the units that a key has in use."),
    parse,
};

pub struct GiveBack {
    /// Its cost is the most units to return.
    request: KeyRequest,
    form: Form,
}

fn parse<'a>(given: &Arguments<'a>, limits: &mut Limits) -> Result<Action<'a>> {
    let [text, n, rest @ ..] = given.rest else { return Err(invalid!("usage: {}", given.syntax)) };
    let asked = limits.resolve(text)?;
    let cost = arguments::units("n", n)?;
    let form = read_form(&Options::of(rest, &[FORM])?)?;
    let request = KeyRequest { asked, cost, is_rest: false, ahead: None };
    Ok(Action::GiveBack(GiveBack { request, form }))
}

impl GiveBack {
    /// Replies as a take does, with the units that went back in place of those granted.
    pub fn apply(&self, key: &mut Key) -> Result<Decision> {
        let (limit, _) = limit_in_force(key, &self.request.asked)?;
        match limit.pool_kind() {
            Some(PoolKind::Stock) => Err(invalid!("stock goes back by CL.REFUND or CL.STOCK ADD")),
            Some(PoolKind::Concurrent) => Err(invalid!("a slot goes back by CL.RELEASE")),
            _ => Ok(()),
        }?;
        change::adopt(key, &limit, false)?;
        let granted = if limit.is_off() { 0 } else { refunds::give_back(key, self.request.cost) };
        billing::note_return(key, granted);
        let options = TakeOptions { form: self.form, ..TakeOptions::of(Mode::Peek) };
        let decision = standing(key, &self.request, &options, Reason::Ok)?;
        Ok(Decision { granted, ..decision })
    }
}
