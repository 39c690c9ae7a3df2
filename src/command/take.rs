//! `CL.TAKE`, `CL.PEEK`, `CL.MTAKE` and `CL.MPEEK`.

use super::batch::{self, KEYS, NUMKEYS, PerKey};
use super::{arguments, decisions, waiting};
use crate::background::cleaning::store_of;
use crate::engine::{self, Ahead, DEFAULT_KEEP_MS, IdOptions, KeyRequest, Mode, TakeOptions};
use crate::error::{Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Keys};
use crate::node::{self, LastRefusal};
use crate::rules::Limit;
use crate::spec::duration;
use crate::store;
use crate::syntax::{KEY, Param, flag, integer, one_of, sequence, text};
use crate::waiting::{NEWCOMER, Next, next_step};
use std::cell::LazyCell;

const LIMIT: Param = text("limit");
const COST: Param = integer("n").after("COST").optional();
const PARTIAL: Param = flag("PARTIAL");
const FORCE: Param = flag("FORCE");
const MAXWAIT: Param = text("d").after("MAXWAIT");
const BLOCK: Param = text("d").after("BLOCK");
const DETAIL: Param = flag("DETAIL").optional();
const ID: Param = text("id").after("ID");
const HOLD: Param = text("d").after("HOLD").optional();
const KEEP: Param = text("d").after("KEEP").optional();
const ID_TERMS: Param = sequence("id_terms", &[ID, HOLD, KEEP]).optional();
const CLAIMS: Param = sequence("claim", &[LIMIT, integer("cost")]).repeated();

pub const TAKE: Command = Command {
    name: c"cl.take",
    summary: "Takes units from a limit.",
    complexity: "O(log ids + slots)",
    access: Access::Write,
    keys: Keys::First,
    arity: -3,
    params: &[
        KEY,
        LIMIT,
        COST,
        one_of("mode", &[PARTIAL, FORCE, MAXWAIT, BLOCK]).optional(),
        ID_TERMS,
        DETAIL,
    ],
    tips: "",
    actions: &[],
    run: |call, keys| run(call, keys, false),
};

pub const PEEK: Command = Command {
    name: c"cl.peek",
    summary: "Says what a take would answer, and takes nothing.",
    access: Access::Read,
    params: &[KEY, LIMIT, COST, DETAIL],
    tips: "nondeterministic_output",
    run: |call, keys| run(call, keys, true),
    ..TAKE
};

pub const MTAKE: Command = Command {
    name: c"cl.mtake",
    summary: "Takes from several limits, all or none.",
    complexity: "O(log ids + slots) for each key",
    access: Access::Write,
    keys: Keys::Counted,
    arity: -5,
    params: &[NUMKEYS, KEYS, CLAIMS, one_of("mode", &[FORCE, BLOCK]).optional(), ID_TERMS, DETAIL],
    tips: "",
    actions: &[],
    run: |call, keys| run_batch(call, keys, false),
};

pub const MPEEK: Command = Command {
    name: c"cl.mpeek",
    summary: "Says what a take from several limits would answer, and takes nothing.",
    access: Access::Read,
    params: &[NUMKEYS, KEYS, CLAIMS, DETAIL],
    tips: "nondeterministic_output",
    run: |call, keys| run_batch(call, keys, true),
    ..MTAKE
};

/// The options of a take or a peek.
pub struct Request<'a> {
    /// Of the one key. A batch gives a cost with each limit.
    pub cost: u64,
    pub terms: TakeOptions<'a>,
    block_ms: Option<u64>,
}

impl Request<'_> {
    const fn plain(is_peek: bool) -> Self {
        let terms = TakeOptions::of(if is_peek { Mode::Peek } else { Mode::Refuse });
        Self { cost: 1, terms, block_ms: None }
    }
}

fn id_terms<'a>([id, hold, keep]: [Option<&'a [u8]>; 3]) -> Result<Option<IdOptions<'a>>> {
    match id {
        None if hold.or(keep).is_some() => Err(invalid!("HOLD and KEEP need an ID")),
        None => Ok(None),
        Some(id) => Ok(Some(IdOptions {
            id: arguments::id(id)?,
            hold_ms: hold.map(|text| duration::argument("HOLD", text, 1)).transpose()?,
            keep_ms: keep
                .map_or(Ok(DEFAULT_KEEP_MS), |text| duration::argument("KEEP", text, 0))?,
        })),
    }
}

fn block_ms(text: Option<&[u8]>) -> Result<Option<u64>> {
    text.map(|text| duration::argument("BLOCK", text, 1)).transpose()
}

/// From the arguments that follow the limit.
pub fn parse<'a>(args: &[&'a [u8]], is_peek: bool) -> Result<Request<'a>> {
    let cost = |text: Option<&[u8]>| text.map_or(Ok(1), |text| arguments::units("COST", text));
    if is_peek {
        let [units, detail] = arguments::read(args, &[COST, DETAIL])?;
        let terms = TakeOptions { wants_detail: detail.is_some(), ..TakeOptions::of(Mode::Peek) };
        return Ok(Request { cost: cost(units)?, terms, block_ms: None });
    }
    let [units, id, hold, keep, partial, force, max_wait, block, detail] =
        arguments::read(args, &[COST, ID, HOLD, KEEP, PARTIAL, FORCE, MAXWAIT, BLOCK, DETAIL])?;
    let mode = match (partial, force, max_wait, block) {
        (None, None, None, _) => Mode::Refuse,
        (Some(_), None, None, None) => Mode::Partial,
        (None, Some(_), None, None) => Mode::Force,
        (None, None, Some(text), None) => Mode::MaxWaitMs(duration::argument("MAXWAIT", text, 0)?),
        (.., None) => return Err(arguments::clash("PARTIAL, FORCE and MAXWAIT")),
        _ => return Err(arguments::clash("PARTIAL, FORCE, MAXWAIT and BLOCK")),
    };
    let cost = cost(units)?;
    let terms =
        TakeOptions { mode, id: id_terms([id, hold, keep])?, wants_detail: detail.is_some() };
    Ok(Request { cost, terms, block_ms: block_ms(block)? })
}

/// From the arguments that follow the last cost.
pub fn parse_batch<'a>(args: &[&'a [u8]], is_peek: bool) -> Result<Request<'a>> {
    let mut request = Request::plain(is_peek);
    if is_peek {
        request.terms.wants_detail = arguments::read(args, &[DETAIL])? != [None];
        return Ok(request);
    }
    let [id, hold, keep, force, block, detail] =
        arguments::read(args, &[ID, HOLD, KEEP, FORCE, BLOCK, DETAIL])?;
    if force.and(block).is_some() {
        return Err(arguments::clash("FORCE and BLOCK"));
    }
    let mode = force.map_or(Mode::Refuse, |_| Mode::Force);
    let terms =
        TakeOptions { mode, id: id_terms([id, hold, keep])?, wants_detail: detail.is_some() };
    Ok(Request { terms, block_ms: block_ms(block)?, ..request })
}

/// CL.TAKE and CL.PEEK. The usual call, where nobody waits, takes a short way that is a fifth
/// cheaper than [`take_or_wait`].
fn run<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>, is_peek: bool) -> Result<()> {
    let (text, args) = call.args.split_first().ok_or_else(|| invalid!("the limit is missing"))?;
    let request = match args {
        [] => Request::plain(is_peek),
        _ => parse(args, is_peek).map_err(|error| arguments::hint_at_quotes(error, args))?,
    };
    let (limit, has_waiters) =
        node::with(|node| (node.limits.resolve(text), !node.line.is_empty()))?;
    if has_waiters || request.block_ms.is_some() {
        return take_or_wait(call, keys, &[text], &[request.cost], &request, false);
    }
    let (limit, uptime_ms) = (limit?, LazyCell::new(node::uptime_ms));
    let ask = KeyRequest {
        asked: &limit.asked,
        cost: request.cost,
        ahead: None,
        uptime_ms: &|| *uptime_ms,
    };
    let mut keys = keys.open_one()?;
    let decision = store::transact_one(&mut store_of(&call.scope, &mut keys), |key| {
        engine::take(key, &ask, &request.terms)
    })?;
    if let (Some(key), false) = (call.keys.first(), is_peek) {
        node::with(|node| {
            let row = node.row_of(&limit);
            node.stats.count(row, decisions::outcome(&decision), key, call.scope.now);
        })?;
    }
    decisions::reply(call.reply(), &decision);
    Ok(())
}

fn run_batch<'a>(call: &Call<'a>, keys: DeclaredKeys<'a>, is_peek: bool) -> Result<()> {
    let (pairs, rest) = batch::pairs(call.args, call.keys.len(), "a limit and a cost")?;
    let request = parse_batch(rest, is_peek)?;
    let (mut texts, mut costs) = (PerKey::new(), PerKey::new());
    for (index, [text, cost]) in pairs.iter().enumerate() {
        texts.push(*text);
        costs.push(arguments::units("cost", cost).map_err(|error| error.at_key(index))?);
    }
    take_or_wait(call, keys, &texts, &costs, &request, true)
}

/// One try of a take from any number of keys, by a caller who has just come or has been woken.
fn take_or_wait<'a>(
    call: &Call<'a>,
    keys: DeclaredKeys<'a>,
    texts: &[&[u8]],
    costs: &[u64],
    request: &Request,
    is_batch: bool,
) -> Result<()> {
    if let Some(ticket) = call.woken
        && !waiting::may_try(call)?
    {
        call.block(ticket);
        return Ok(());
    }
    let (now, left_ms) = (call.scope.now, waiting::time_left_ms(call, request.block_ms)?);
    let (mut limits, mut aheads, mut names) =
        (PerKey::new(), PerKey::<Option<Ahead>>::new(), waiting::key_names(call));
    node::with(|node| {
        for (index, text) in texts.iter().enumerate() {
            limits.push(node.limits.resolve(text).map_err(|error| error.at_key(index))?);
            let key = if node.line.is_empty() { None } else { names.next() };
            aheads.push(
                key.and_then(|key| node.line.ahead(&key, call.woken.unwrap_or(NEWCOMER), now.ms())),
            );
        }
        Ok(())
    })??;
    let uptime = LazyCell::new(node::uptime_ms);
    let uptime_ms = &|| *uptime;
    let mut asks = PerKey::new();
    for ((limit, cost), ahead) in limits.iter().zip(costs).zip(&aheads) {
        asks.push(KeyRequest { asked: &limit.asked, cost: *cost, ahead: *ahead, uptime_ms });
    }

    let mut decisions = PerKey::new();
    let next = store::transact(&mut store_of(&call.scope, &mut keys.open_all()), |keys| {
        engine::take_all(keys, &asks, &request.terms, &mut decisions)?;
        Ok(left_ms.map_or(Next::Reply, |left_ms| next_step(keys, &decisions, left_ms)))
    })?;
    if let (Next::Wait(shortages), Some(left_ms)) = (next, left_ms) {
        let names = limits.iter().map(|limit| limit.asked.name.clone()).collect();
        let refusal = LastRefusal {
            at_ms: now.ms(),
            decisions: decisions.into_vec(),
            names,
            is_batch,
            error: None,
        };
        // A limit that enforces nothing can't become short.
        let is_enforced =
            |ask: &KeyRequest| ask.asked.limit.as_ref().is_none_or(Limit::is_enforced);
        let costs: Vec<_> =
            asks.iter().map(|ask| if is_enforced(ask) { ask.cost } else { 0 }).collect();
        return waiting::wait(
            call,
            &costs,
            request.terms.id.map(|terms| terms.id),
            left_ms,
            &shortages,
            refusal,
        );
    }
    if let Some(ticket) = call.woken {
        waiting::leave(&call.scope, ticket)?;
    }
    if request.terms.mode != Mode::Peek {
        node::with(|node| {
            for ((outcome, limit), key) in
                decisions::outcomes(&decisions).zip(&limits).zip(call.keys)
            {
                if let Some(outcome) = outcome {
                    let row = node.row_of(limit);
                    node.stats.count(row, outcome, key, now);
                }
            }
        })?;
    }
    decisions::reply_to_call(call.reply(), &decisions, is_batch);
    Ok(())
}
