//! `CL.CREDIT`: extra capacity for one rule of a key.

use super::syntax::{KEY, Param, Syntax, integer, text};
use super::{Action, Arguments, Command, Options, Value, adjustment, arguments, list};
use crate::key::{Counts, Keep, Key, MAX_CREDITS, Part, Record, Role, Status};
use crate::key::{change, credit, limit_in_force, wallet};
use crate::limit::{Limit, MAX_COUNT, PoolKind, Rule};
use crate::policy::{CallLimit, Limits};
use crate::{Reason, Result, Time, ensure, invalid};
use std::sync::Arc;

const EXPIRES: Param = text("d").after("EXPIRES").optional();
const PARAMS: [Param; 5] = [KEY, text("limit"), integer("n"), EXPIRES, adjustment::OPTIONS];

pub const CREDIT: Command = Command {
    syntax: Syntax::new(c"cl.credit", -4, &PARAMS)
        .about("Adds units to a wallet or a quota, or takes them back."),
    parse,
};

pub struct Credit<'a> {
    pub asked: Arc<CallLimit>,
    pub delta: i64,
    /// How long the credit lasts.
    pub lasts_ms: Option<u64>,
    pub id: Option<&'a [u8]>,
    pub keep: Keep,
}

fn parse<'a>(given: &Arguments<'a>, limits: &mut Limits) -> Result<Action<'a>> {
    let [text, n, rest @ ..] = given.rest else { return Err(invalid!("usage: {}", given.syntax)) };
    let asked = limits.resolve(text)?;
    let delta = arguments::delta(n)?;
    let options = Options::of(rest, &PARAMS)?;
    let (id, keep) = adjustment::read_options(&options)?;
    let lasts_ms = options.duration_ms(&EXPIRES, 1)?;
    if lasts_ms.is_some() {
        ensure!(asked.may_mean_wallet, "EXPIRES is for a wallet; a window's credit ends with it");
        ensure!(delta > 0, "EXPIRES is for units that are added, so n must be over 0");
    }
    Ok(Action::Credit(Credit { asked, delta, lasts_ms, id, keep }))
}

impl Credit<'_> {
    /// Replies with the rule that got the credit, as it stands afterwards.
    pub fn apply(&self, key: &mut Key) -> Result<Value> {
        if self.asked.may_mean_wallet && self.delta > 0 {
            wallet::open(key, &self.asked)?;
        }
        let (in_force, _) = limit_in_force(key, &self.asked)?;
        // Each of these replaces the one before it.
        let limits = [self.asked.written.as_ref(), self.asked.limit.as_ref(), Some(&in_force)];
        let limits = limits.into_iter().flatten();
        let named = limits.clone().find_map(|limit| creditable_rule(limit));
        let heir = named.and_then(|named| {
            limits
                .rev()
                .find_map(|limit| Some((limit, credit::successor(&named, deciding_rules(limit))?)))
        });
        let Some((limit, place)) = heir else {
            let instead = if in_force.is_stock() { "CL.STOCK ADD" } else { "CL.OVERRIDE" };
            return Err(invalid!(
                "credit is for a fixed, calendar or total rule, and '{in_force}' has none; use {instead}"
            ));
        };
        let reply = self.apply_under(limit, place, key)?;
        // If no rule in force has taken the named one's place, the key remembers that with its credit.
        change::adopt(key, &in_force, false).map(|_| reply)
    }

    fn apply_under(&self, limit: &Limit, place: usize, key: &mut Key) -> Result<Value> {
        let now = key.now();
        if !change::adopt(key, limit, true)? {
            return Ok(list![true, 0, 0, Reason::Busy.name()]);
        }
        let refusal = if key.holds().count_out_expired()? { Reason::Limited } else { Reason::Busy };
        let status = if self.delta < 0 { Status::CreditRemoved } else { Status::CreditAdded };
        let record = Record::new(status, self.delta.unsigned_abs(), self.keep, now);
        let reason = adjustment::once(key, self.id, &record, |key| {
            if !add(&mut key.counts, place, self.delta, now)? {
                return Ok(refusal);
            }
            self.note_expiry(&mut key.counts, now).map(|()| Reason::Ok)
        })?;
        let (limit, remaining) =
            key.counts.get(place).map_or((0, 0), |own| (own.capacity(), own.available()));
        Ok(list![reason.refuses(), limit, remaining, reason.name()])
    }

    /// Credit that is taken back comes off the credit that lasts, as far as there is some.
    fn note_expiry(&self, counts: &mut Counts, now: Time) -> Result<()> {
        let units = self.delta.unsigned_abs();
        let part = self.lasts_ms.map(|ms| Part { expires_ms: now.ms() + ms, units });
        let has_room = part.is_none_or(|part| counts.expiring().has_room_for(part.expires_ms));
        ensure!(has_room, "a wallet has at most {MAX_CREDITS} credits that expire");
        counts.change_expiring(now, |credits| part.map(|part| credits.add(part, now)));
        Ok(())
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
        credit::add(counts, &rule, delta, now);
    }
    Ok(true)
}

/// Each rule that decides, with its place in the limit.
fn deciding_rules(limit: &Limit) -> impl Iterator<Item = (usize, Rule)> {
    let deciding = Role::deciding(limit.is_enforced());
    let clauses = limit.clauses.iter().enumerate();
    clauses
        .filter(move |(_, clause)| Role::of(clause) == deciding)
        .map(|(place, clause)| (place, clause.rule))
}

/// The longest rule with windows that decides, or else a `total` or a `wallet`.
fn creditable_rule(limit: &Limit) -> Option<Rule> {
    let is_balance = matches!(limit.pool_kind(), Some(PoolKind::Total | PoolKind::Wallet));
    let rules = deciding_rules(limit).map(|(_, rule)| rule);
    rules
        .filter(|rule| is_balance || rule.has_windows())
        .max_by_key(|rule| (rule.period_ms(), rule.name()))
}
