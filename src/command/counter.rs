//! `CL.INCR`, `CL.DECR` and `CL.MINCR`.

use super::arguments;
use super::batch::{self, KEYS, NUMKEYS, PerKey};
use crate::counter::{Direction, Number, Outcome, Step};
use crate::decimal;
use crate::error::{Quoted, Result, invalid};
use crate::host::{Access, Call, Command, DeclaredKeys, Key, Keys, Kind, Reply};
use crate::node::{self, Node};
use crate::stats::{self, Row};
use crate::store::{self, Change};
use crate::syntax::{KEY, Param, flag, integer, one_of, sequence, text};
use crate::time::{Expiry, Time, Wait};
use crate::wire::Writer;
use num_bigint::BigInt;

const MAX: Param = integer("m").after("MAX").optional();
const MIN: Param = integer("m").after("MIN").optional();
const SATURATE: Param = flag("SATURATE").optional();
const INIT: Param = integer("v").after("INIT");
const XX: Param = flag("XX");
const IFEQ: Param = integer("v").after("IFEQ").optional();
const EX: Param = integer("s").after("EX");
const PX: Param = integer("ms").after("PX");
const BIG: Param = flag("BIG").optional();
const SIZE: Param = integer("n").optional();
const START: Param = one_of("start", &[INIT, XX]).optional();
const EXPIRY: Param = one_of("expiry", &[EX, PX]).optional();

pub const INCR: Command = Command {
    name: c"cl.incr",
    summary: "Raises a counter, never past a ceiling.",
    complexity: "O(1)",
    access: Access::Write,
    keys: Keys::First,
    arity: -2,
    params: &[KEY, SIZE, MAX, SATURATE, START, IFEQ, EXPIRY, BIG],
    tips: "",
    actions: &[],
    run: |call, keys| run(call, keys, Direction::Up),
};

pub const DECR: Command = Command {
    name: c"cl.decr",
    summary: "Lowers a counter, never past a floor.",
    params: &[KEY, SIZE, MIN, SATURATE, START, IFEQ, EXPIRY, BIG],
    run: |call, keys| run(call, keys, Direction::Down),
    ..INCR
};

pub const MINCR: Command = Command {
    name: c"cl.mincr",
    summary: "Moves several counters within their bounds, all or none.",
    complexity: "O(N) for N keys",
    access: Access::Write,
    keys: Keys::Counted,
    arity: -5,
    params: &[
        NUMKEYS,
        KEYS,
        sequence("step", &[integer("delta"), text("bound")]).repeated(),
        XX.optional(),
        EXPIRY,
    ],
    tips: "",
    actions: &[],
    run: run_batch,
};

/// A call's numbers stay text until it is known how wide they may be.
pub struct Request<'a> {
    direction: Direction,
    size: Option<&'a [u8]>,
    bound: Option<&'a [u8]>,
    init: Option<&'a [u8]>,
    if_equal: Option<&'a [u8]>,
    saturate: bool,
    xx: bool,
    is_big: bool,
    /// For a key that has none.
    ttl_ms: Option<u64>,
}

/// Inlining the steps of CL.INCR, from this one on, saves 3% of a call.
#[inline(always)]
pub fn parse<'a>(args: &[&'a [u8]], direction: Direction) -> Result<Request<'a>> {
    let (size, args) = match args {
        [size, rest @ ..] if !size.first().is_some_and(u8::is_ascii_alphabetic) => {
            (Some(*size), rest)
        }
        _ => (None, args),
    };
    let [bound, ex, px, saturate, init, xx, if_equal, big] = match (direction, args) {
        // Knowing the usual form of a capped counter by sight saves 1% of its call.
        (Direction::Up, &[b"MAX", bound, b"EX", ex]) => {
            [Some(bound), Some(ex), None, None, None, None, None, None]
        }
        (Direction::Up, _) => arguments::read(args, &[MAX, EX, PX, SATURATE, INIT, XX, IFEQ, BIG])?,
        (Direction::Down, _) => {
            arguments::read(args, &[MIN, EX, PX, SATURATE, INIT, XX, IFEQ, BIG])?
        }
    };
    let (saturate, xx, is_big) = (saturate.is_some(), xx.is_some(), big.is_some());
    if init.is_some() && xx {
        return Err(arguments::clash("INIT and XX"));
    }
    Ok(Request {
        direction,
        size,
        bound,
        init,
        if_equal,
        saturate,
        xx,
        is_big,
        ttl_ms: ttl_ms(ex, px)?,
    })
}

impl Request<'_> {
    #[inline(always)]
    pub fn step<N: Number>(&self) -> Result<Step<N>> {
        let mut step = Step {
            direction: self.direction,
            size: N::from(1),
            bound: if self.direction == Direction::Up { N::MAX } else { Some(N::ZERO) },
            saturate: self.saturate,
            init: (!self.xx).then_some(N::ZERO),
            if_equal: None,
        };
        if let Some(text) = self.size {
            step.size = N::argument("n", text)?;
            if step.size < N::ZERO {
                let size = Quoted(text);
                return Err(invalid!(
                    "n must be 0 or more, not {size}; CL.INCR goes up and CL.DECR goes down"
                ));
            }
        }
        if let Some(text) = self.bound {
            let name = if self.direction == Direction::Up { "MAX" } else { "MIN" };
            step.bound = Some(N::argument(name, text)?);
        }
        if let Some(text) = self.init {
            step.init = Some(N::argument("INIT", text)?);
        }
        if let Some(text) = self.if_equal {
            step.if_equal = Some(N::argument("IFEQ", text)?);
        }
        Ok(step)
    }
}

#[inline(always)]
fn ttl_ms(ex: Option<&[u8]>, px: Option<&[u8]>) -> Result<Option<u64>> {
    const MAX_S: u64 = 1_000_000_000_000;
    match (ex, px) {
        (None, None) => Ok(None),
        (Some(s), None) => Ok(decimal::within("EX", s, 1..=MAX_S)?.checked_mul(1_000)),
        (None, Some(ms)) => decimal::within("PX", ms, 1..=MAX_S * 1_000).map(Some),
        _ => Err(arguments::clash("EX and PX")),
    }
}

pub fn parse_batch(args: &[&[u8]], key_count: usize) -> Result<(PerKey<Step<i128>>, Option<u64>)> {
    let (pairs, rest) = batch::pairs(args, key_count, "a delta and a bound")?;
    let [xx, ex, px] = arguments::read(rest, &[XX, EX, PX])?;
    let steps = pairs.iter().map(|[delta, bound]| {
        // `applied` could not show the size of the lowest 64-bit number.
        let delta = decimal::signed(delta).filter(|delta| *delta != i64::MIN).ok_or_else(|| {
            invalid!(
                "delta must be a whole number from -{0} to {0}, not {1}",
                i64::MAX,
                Quoted(delta)
            )
        })?;
        let (direction, end) =
            if delta < 0 { (Direction::Down, i64::MIN) } else { (Direction::Up, i64::MAX) };
        let bound = decimal::signed(bound)
            .or(bound.eq_ignore_ascii_case(b"none").then_some(end))
            .ok_or_else(|| {
            invalid!("bound must be a whole number within 64 bits, or none, not {}", Quoted(bound))
        })?;
        let (size, bound, init) =
            (delta.unsigned_abs().into(), Some(bound.into()), xx.is_none().then_some(0));
        Ok(Step { direction, size, bound, saturate: false, init, if_equal: None })
    });
    Ok((steps.collect::<Result<_>>()?, ttl_ms(ex, px)?))
}

/// One key's step, decided and not yet written.
struct Plan<N> {
    outcome: Outcome<N>,
    existed: bool,
    /// The Unix millisecond at which the key expires.
    expires_ms: Option<u64>,
    /// `None` writes nothing.
    write: Option<Expiry>,
}

impl<N: Number> Plan<N> {
    #[inline(always)]
    fn new(key: &Key, step: &Step<N>, ttl_ms: Option<u64>, now: Time) -> Result<Self> {
        let outcome = step.apply(key.string()?.map(N::stored).transpose()?);
        outcome.after.ensure_storable()?;
        let (existed, expires_ms) = (key.kind() != Kind::Missing, key.expires_ms());
        let write = match (expires_ms, ttl_ms) {
            _ if outcome.reason.refuses() => None,
            (None, Some(ttl_ms)) => Some(Expiry::AtMs(now.ms().saturating_add(ttl_ms))),
            _ => (!existed || outcome.applied != N::ZERO).then_some(Expiry::Keep),
        };
        Ok(Self { outcome, existed, expires_ms, write })
    }

    #[inline(always)]
    fn count(&self, node: &mut Node, key: &[u8], now: Time) {
        let outcome = match self.outcome.reason.refuses() {
            true => stats::Outcome::Refused,
            false => stats::Outcome::Allowed(self.outcome.applied.units()),
        };
        node.stats.count(Row::COUNTER, outcome, key, now);
    }

    #[inline(always)]
    fn reply(&self, reply: Reply, now: Time) {
        let Outcome { reason, after, applied, .. } = &self.outcome;
        reply.array(5).flag(reason.refuses());
        for number in [after, applied] {
            match number.as_integer() {
                Some(integer) => reply.integer(integer),
                None => number.with_text(|digits| reply.bytes(digits)),
            };
        }
        let ttl_ms = match (self.write, self.expires_ms) {
            (Some(Expiry::AtMs(at_ms)), _) | (_, Some(at_ms)) => Wait::until(at_ms, now).as_reply(),
            (None, None) if !self.existed => -2,
            _ => -1,
        };
        reply.integer(ttl_ms).bytes(reason.name());
    }
}

#[inline(always)]
fn run(call: &Call, keys: DeclaredKeys, direction: Direction) -> Result<()> {
    let request = parse(call.args, direction)?;
    if request.is_big {
        run_step::<BigInt>(call, keys, &request)
    } else {
        run_step::<i128>(call, keys, &request)
    }
}

#[inline(never)]
fn run_step<N: Number>(call: &Call, keys: DeclaredKeys, request: &Request) -> Result<()> {
    let step = request.step::<N>()?;
    let mut keys = keys.open_one()?;
    let plan = Plan::new(&keys[0], &step, request.ttl_ms, call.scope.now)?;
    if let Some(expiry) = plan.write {
        plan.outcome
            .after
            .with_text(|value| store::commit_string(&call.scope, &mut keys, value, expiry))?;
    }
    node::with(|node| call.keys.iter().for_each(|key| plan.count(node, key, call.scope.now)))?;
    plan.reply(call.reply(), call.scope.now);
    Ok(())
}

fn run_batch(call: &Call, keys: DeclaredKeys) -> Result<()> {
    let (steps, ttl_ms) = parse_batch(call.args, call.keys.len())?;
    let (mut keys, mut plans) = (keys.open_all(), PerKey::new());
    for (index, (key, step)) in keys.iter().zip(&steps).enumerate() {
        plans.push(
            Plan::new(key, step, ttl_ms, call.scope.now).map_err(|error| error.at_key(index))?,
        );
    }
    let limited = plans.iter().any(|plan| plan.outcome.reason.refuses());
    if limited {
        for plan in &mut plans {
            (plan.outcome, plan.write) = (plan.outcome.clone().withdrawn(), None);
        }
    }
    let writes = plans.iter().map(|plan| {
        let value = plan.outcome.after.with_text(|digits| Writer(digits.into()));
        plan.write.map_or(Change::Nothing, |expiry| Change::String {
            value,
            expiry,
            has_new_id: false,
        })
    });
    store::commit(&call.scope, &mut keys, &writes.collect::<Vec<_>>())?;
    let deciding =
        plans.iter().zip(call.keys).filter(|(plan, _)| plan.outcome.reason.refuses() == limited);
    node::with(|node| deciding.for_each(|(plan, key)| plan.count(node, key, call.scope.now)))?;
    let reply = call.reply().array(2).flag(limited).array(plans.len());
    plans.iter().for_each(|plan| plan.reply(reply, call.scope.now));
    Ok(())
}
