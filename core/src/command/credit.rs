//! `CL.CREDIT`: extra capacity for one rule of a key.

use super::syntax::{KEY, Param, Syntax, integer, sequence, text};
use super::{Action, Arguments, Command, Options, Value, adjustment, arguments, list};
use crate::key::{Counts, Key, Record, Role, Status, Usage, change};
use crate::limit::{Count, Limit, MAX_COUNT, PoolKind, Rule};
use crate::policy::{CallLimit, Limits};
use crate::{Reason, Result, Time, ensure, invalid};
use std::sync::Arc;

const ID: Param = text("id").after("ID");
const KEEP: Param = text("d").after("KEEP").optional();
const ID_OPTIONS: Param = sequence("id_options", &[ID, KEEP]).optional();

pub const CREDIT: Command = Command {
    syntax: Syntax::new(c"cl.credit", -4, &[KEY, text("limit"), integer("n"), ID_OPTIONS])
        .about("Adds units to a key's quota, or takes them back."),
    parse,
};

pub struct Credit<'a> {
    pub asked: Arc<CallLimit>,
    pub delta: i64,
    pub id: Option<&'a [u8]>,
    pub keep_ms: u64,
}

fn parse<'a>(given: &Arguments<'a>, limits: &mut Limits) -> Result<Action<'a>> {
    let [text, n, rest @ ..] = given.rest else { return Err(invalid!("usage: {}", given.syntax)) };
    let (asked, delta) = (limits.resolve(text)?, arguments::delta(n)?);
    let options = Options::of(rest, given.syntax.params)?;
    ensure!(options.has(&ID) || !options.has(&KEEP), "KEEP needs an ID");
    let id = options.get(&ID).map(arguments::id).transpose()?;
    let keep_ms = options.duration_ms(&KEEP, 0)?.unwrap_or(Record::DEFAULT_KEEP_MS);
    Ok(Action::Credit(Credit { asked, delta, id, keep_ms }))
}

impl Credit<'_> {
    /// Replies with the rule that got the credit, as it stands afterwards.
    pub fn apply(&self, key: &mut Key) -> Result<Value> {
        let asked = self.asked.limit.as_deref();
        let Some(own) = key.controls.override_for(asked).cloned() else {
            return self.apply_under(self.asked.required()?, key);
        };
        // Credit for a `total` is paid for and never ends, so it must outlast any other override.
        let is_total = |limit: &Limit| limit.pool_kind() == Some(PoolKind::Total);
        let Some(total) = asked.filter(|limit| is_total(limit) && !is_total(&own)) else {
            return self.apply_under(&own, key);
        };
        let reply = self.apply_under(total, key)?;
        change::adopt(key, &own, false).map(|_| reply)
    }

    fn apply_under(&self, limit: &Limit, key: &mut Key) -> Result<Value> {
        let (place, now) = (creditable_rule(limit)?, key.now());
        if !change::adopt(key, limit, true)? {
            return Ok(list![true, 0, 0, Reason::Busy.name()]);
        }
        let refusal = if key.holds().count_out_expired()? { Reason::Limited } else { Reason::Busy };
        let status = if self.delta < 0 { Status::CreditRemoved } else { Status::CreditAdded };
        let record = Record::new(status, self.delta.unsigned_abs(), self.keep_ms, now);
        let reason = adjustment::once(key, self.id, &record, |key| {
            Ok(if add(&mut key.counts, place, self.delta, now)? { Reason::Ok } else { refusal })
        })?;
        let (limit, remaining) =
            key.counts.get(place).map_or((0, 0), |own| (own.capacity(), own.available()));
        Ok(list![reason.refuses(), limit, remaining, reason.name()])
    }
}

/// Returns false, with nothing changed, if less credit is unspent than `delta` takes back.
fn add(counts: &mut Counts, place: usize, delta: i64, now: Time) -> Result<bool> {
    let Some(usage) = counts.get(place) else { return Ok(false) };
    let Some(unspent) = usage.unspent_credit().checked_add_signed(delta) else { return Ok(false) };
    let fits = unspent <= MAX_COUNT && usage.credit <= 100 * MAX_COUNT;
    ensure!(fits, "a rule has at most {MAX_COUNT} units of unspent credit");
    let rule = usage.count.rule();
    if delta != 0 {
        // Credit stays when only the capacity changes, so each usage of that timing has it.
        let has_timing = |usage: &&mut Usage| usage.count.rule().has_timing_of(&rule);
        counts.change().iter_mut().filter(has_timing).for_each(|it| it.add_credit(delta, now));
    }
    Ok(true)
}

/// The place of the longest rule with windows that decides, or of a `total`.
fn creditable_rule(limit: &Limit) -> Result<usize> {
    let is_total = limit.pool_kind() == Some(PoolKind::Total);
    let takes_credit = |rule: &Rule| is_total || Count::new(rule).window().is_some();
    let deciding = Role::deciding(limit.is_enforced());
    let longest = (limit.clauses.iter().enumerate())
        .filter(|(_, clause)| Role::of(clause) == deciding && takes_credit(&clause.rule))
        .max_by_key(|(_, clause)| (clause.rule.period_ms(), clause.rule.name()));
    let instead = if limit.is_stock() { "CL.STOCK ADD" } else { "CL.OVERRIDE" };
    let advice = || format!("'{limit}' has none; use {instead}");
    let place = longest.map(|(place, _)| place);
    place.ok_or_else(|| invalid!("credit is for a fixed, calendar or total rule, and {}", advice()))
}
