//! `CL.TAKE`, `CL.PEEK`, `CL.MTAKE` and `CL.MPEEK`.

use super::batch::{self, KEYS, NUMKEYS, PerKey};
use super::options;
use crate::decimal;
use crate::error::{Error, Result, invalid};
use crate::host::{Access, Call, Command, Keys, Reply};
use crate::limit::{MAX_COUNT, Meter, duration};
use crate::limiter::{self, Claim, DEFAULT_KEEP_MS, Mode, Standing, Terms, Ticket};
use crate::node::{self, Outcome, Resolved};
use crate::reason::Reason;
use crate::store::{self, Write};
use crate::syntax::{KEY, Param, flag, integer, one_of, sequence, text};
use crate::time::Wait;
use std::sync::Arc;

const LIMIT: Param = text("limit");
const COST: Param = integer("n").after("COST").optional();
const PARTIAL: Param = flag("PARTIAL");
const FORCE: Param = flag("FORCE");
const MAXWAIT: Param = text("d").after("MAXWAIT");
const ID: Param = text("id").after("ID");
const HOLD: Param = text("d").after("HOLD").optional();
const KEEP: Param = text("d").after("KEEP").optional();
const TICKET: Param = sequence("ticket", &[ID, HOLD, KEEP]).optional();
const CLAIMS: Param = sequence("claim", &[LIMIT, integer("cost")]).repeated();

pub const TAKE: Command = Command {
    name: c"cl.take",
    summary: "Takes units from a limit.",
    complexity: "O(log ids + slots)",
    access: Access::Write,
    keys: Keys::First,
    arity: -3,
    params: &[KEY, LIMIT, COST, one_of("mode", &[PARTIAL, FORCE, MAXWAIT]).optional(), TICKET],
    tips: "",
    actions: &[],
    run: |call| run(call, false),
};

pub const PEEK: Command = Command {
    name: c"cl.peek",
    summary: "Says what a take would answer, and takes nothing.",
    access: Access::Read,
    params: &[KEY, LIMIT, COST],
    tips: "nondeterministic_output",
    run: |call| run(call, true),
    ..TAKE
};

pub const MTAKE: Command = Command {
    name: c"cl.mtake",
    summary: "Takes from several limits, all or none.",
    complexity: "O(log ids + slots) for each key",
    access: Access::Write,
    keys: Keys::Counted,
    arity: -5,
    params: &[NUMKEYS, KEYS, CLAIMS, FORCE.optional(), TICKET],
    tips: "",
    actions: &[],
    run: |call| run_batch(call, false),
};

pub const MPEEK: Command = Command {
    name: c"cl.mpeek",
    summary: "Says what a take from several limits would answer, and takes nothing.",
    access: Access::Read,
    params: &[NUMKEYS, KEYS, CLAIMS],
    tips: "nondeterministic_output",
    run: |call| run_batch(call, true),
    ..MTAKE
};

const PEEKING: Terms = Terms { mode: Mode::Peek, ticket: None };

#[inline(always)]
fn cost(name: &str, text: Option<&[u8]>) -> Result<u64> {
    text.map_or(Ok(1), |text| decimal::within(name, text, 0..=MAX_COUNT))
}

#[inline(always)]
fn ticket<'a>(
    id: Option<&'a [u8]>,
    hold: Option<&[u8]>,
    keep: Option<&[u8]>,
) -> Result<Option<Ticket<'a>>> {
    match id {
        None if hold.or(keep).is_some() => Err(invalid!("HOLD and KEEP need an ID")),
        None => Ok(None),
        Some(id) => Ok(Some(Ticket {
            id: options::id(id)?,
            hold_ms: hold.map(|text| duration::argument("HOLD", text, 1)).transpose()?,
            keep_ms: keep
                .map_or(Ok(DEFAULT_KEEP_MS), |text| duration::argument("KEEP", text, 0))?,
        })),
    }
}

/// The cost and the terms, from the arguments that follow the limit.
#[inline(always)]
pub fn parse<'a>(args: &[&'a [u8]], is_peek: bool) -> Result<(u64, Terms<'a>)> {
    if is_peek {
        let [units] = options::read(args, &[COST])?;
        return Ok((cost("COST", units)?, PEEKING));
    }
    let [units, id, hold, keep, partial, force, max_wait] =
        options::read(args, &[COST, ID, HOLD, KEEP, PARTIAL, FORCE, MAXWAIT])?;
    let mode = match (partial, force, max_wait) {
        (None, None, None) => Mode::Refuse,
        (Some(_), None, None) => Mode::Partial,
        (None, Some(_), None) => Mode::Force,
        (None, None, Some(text)) => Mode::MaxWaitMs(duration::argument("MAXWAIT", text, 0)?),
        _ => return Err(options::clash("PARTIAL, FORCE and MAXWAIT")),
    };
    Ok((cost("COST", units)?, Terms { mode, ticket: ticket(id, hold, keep)? }))
}

/// The terms, from the arguments that follow the last cost.
#[inline(always)]
pub fn parse_batch<'a>(args: &[&'a [u8]], is_peek: bool) -> Result<Terms<'a>> {
    if is_peek {
        return options::read(args, &[]).map(|[]| PEEKING);
    }
    let [id, hold, keep, force] = options::read(args, &[ID, HOLD, KEEP, FORCE])?;
    Ok(Terms { mode: force.map_or(Mode::Refuse, |_| Mode::Force), ticket: ticket(id, hold, keep)? })
}

fn run(call: &Call, is_peek: bool) -> Result<()> {
    let (text, args) = call.args.split_first().ok_or_else(|| invalid!("the limit is missing"))?;
    let (cost, mut terms) = parse(args, is_peek).map_err(|error| hint_at_quotes(error, args))?;
    let (uptime_ms, resolved) = node::with(|node| {
        node.resolve(text).map(|resolved| (node.uptime_ms(&resolved.limit), resolved))
    })??;
    // The caller who asked for a booking can't know that an operator has changed the rule.
    if resolved.is_policy
        && matches!(terms.mode, Mode::MaxWaitMs(_))
        && !matches!(resolved.limit.meter, Meter::Gcra(_))
    {
        terms.mode = Mode::Refuse;
    }
    let (mut keys, mut writes) = ([call.open(0)?], [Write::Nothing]);
    let (standing, outcome) = {
        let mut claims = [Claim::new(store::limiter::blank(&keys[0]), &resolved.limit, cost)];
        store::limiter::load(&mut claims[0].limiter, &keys[0], call.now)?;
        claims[0].judge(&terms, uptime_ms)?;
        limiter::conclude(&mut claims, &terms)?;
        let answer = (claims[0].standing(), outcome(&claims[0]));
        if !is_peek {
            store::limiter::stage(&mut claims[0].limiter, &keys[0], &mut writes[0])?;
        }
        answer
    };
    if !is_peek {
        store::commit(call, &mut keys, &writes)?;
        node::with(|node| {
            let row = node.row_of(&resolved);
            call.keys.iter().for_each(|key| node.count(row, outcome, key, call.now))
        })?;
    }
    reply(call.reply(), &standing);
    Ok(())
}

/// A limit that was typed without quotes arrives as several arguments.
#[cold]
fn hint_at_quotes(error: Error, args: &[&[u8]]) -> Error {
    let is_limit_word = |word: &&[u8]| {
        !word.iter().all(u8::is_ascii_alphabetic)
            || [&b"shadow"[..], b"per", b"stock", b"off"].contains(word)
    };
    match args.first().is_some_and(is_limit_word) {
        true => invalid!("{}. A limit is one argument, so put it in quotes", error.fault()),
        false => error,
    }
}

fn run_batch(call: &Call, is_peek: bool) -> Result<()> {
    let (pairs, rest) = batch::pairs(call.args, call.keys.len(), "a limit and a cost")?;
    let terms = parse_batch(rest, is_peek)?;
    let in_key = |index| move |error| batch::in_key(call, index, error);
    let mut asked = PerKey::<(Arc<Resolved>, u64)>::new();
    let uptime_ms = node::with(|node| {
        for (index, [text, units]) in pairs.iter().enumerate() {
            asked.push((
                node.resolve(text).map_err(in_key(index))?,
                cost("cost", Some(units)).map_err(in_key(index))?,
            ));
        }
        Ok(asked.iter().map(|(resolved, _)| node.uptime_ms(&resolved.limit)).max().unwrap_or(0))
    })??;
    let (mut keys, mut writes, mut answers) = (PerKey::new(), PerKey::new(), PerKey::new());
    batch::open_all(call, &mut keys)?;
    let mut claims = PerKey::new();
    for (index, (key, (resolved, cost))) in keys.iter().zip(&asked).enumerate() {
        claims.push(Claim::new(store::limiter::blank(key), &resolved.limit, *cost));
        if let Some(claim) = claims.last_mut() {
            store::limiter::load(&mut claim.limiter, key, call.now)
                .and_then(|()| claim.judge(&terms, uptime_ms))
                .map_err(in_key(index))?;
        }
    }
    let limited = limiter::conclude(&mut claims, &terms)?;
    writes.resize_with(keys.len(), Write::default);
    for (index, ((claim, key), write)) in claims.iter_mut().zip(&keys).zip(&mut writes).enumerate()
    {
        answers.push((claim.standing(), outcome(claim)));
        if !is_peek {
            store::limiter::stage(&mut claim.limiter, key, write).map_err(in_key(index))?;
        }
    }
    drop(claims);
    if !is_peek {
        store::commit(call, &mut keys, &writes)?;
        node::with(|node| {
            for (((_, outcome), (resolved, _)), key) in answers.iter().zip(&asked).zip(call.keys) {
                // In a refused call, a limit that would have allowed it decided nothing.
                if !limited || !matches!(outcome, Outcome::Allowed(_)) {
                    let row = node.row_of(resolved);
                    node.count(row, *outcome, key, call.now);
                }
            }
        })?;
    }
    let waits = answers
        .iter()
        .filter(|(standing, _)| standing.reason.refuses())
        .map(|(standing, _)| standing.wait);
    let out = call
        .reply()
        .array(3)
        .flag(limited)
        .integer(waits.max().unwrap_or(Wait::NONE).as_reply())
        .array(answers.len());
    answers.iter().for_each(|(standing, _)| reply(out, standing));
    Ok(())
}

#[inline(always)]
fn outcome(claim: &Claim) -> Outcome {
    match claim.verdict.reason {
        Reason::Shadow => Outcome::Shadowed(claim.verdict.charge.unwrap_or(0)),
        Reason::Replayed => Outcome::Allowed(0),
        reason if reason.refuses() => Outcome::Refused,
        _ => Outcome::Allowed(claim.verdict.granted),
    }
}

#[inline(always)]
fn reply(out: Reply, standing: &Standing) {
    out.array(7).flag(standing.reason.refuses());
    match standing.units {
        Some((limit, remaining)) => out.count(limit).count(remaining),
        None => out.integer(-1).integer(-1),
    };
    out.integer(standing.wait.as_reply()).integer(standing.reset.as_reply());
    out.count(standing.granted).bytes(standing.reason.name());
}
