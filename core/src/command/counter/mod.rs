//! `CL.INCR`, `CL.DECR` and `CL.MINCR`.

mod number;
mod step;
#[cfg(test)]
mod tests;

pub use number::Number;

use super::arguments::{self, Arguments, Options};
use super::syntax::{KEY, KEYS, NUMKEYS, Param, Syntax, flag, integer, one_of, sequence, text};
use super::{Action, Command, Outcome, Reply, ReplyWriter, Value};
use crate::decimal;
use crate::error::{Quoted, Result, invalid};
use crate::format::wire::Sink;
use crate::key::{Snapshot, Transaction};
use crate::reason::Reason;
use crate::time::{Expiry, Time, Wait};
pub use step::Direction;
use step::{Moved, Step};

const SIZE: Param = integer("n").optional();
const MAX: Param = integer("m").after("MAX").optional();
const MIN: Param = integer("m").after("MIN").optional();
const SATURATE: Param = flag("SATURATE").optional();
const INIT: Param = integer("v").after("INIT");
const XX: Param = flag("XX");
const IFEQ: Param = integer("v").after("IFEQ").optional();
const EX: Param = integer("s").after("EX");
const PX: Param = integer("ms").after("PX");
const BIG: Param = flag("BIG").optional();

const START: Param = one_of("start", &[INIT, XX]).optional();
const EXPIRY: Param = one_of("expiry", &[EX, PX]).optional();
const STEPS: Param = sequence("step", &[integer("delta"), text("bound")]).repeated();

pub const INCR: Command = Command {
    syntax: Syntax::new(c"cl.incr", -2, &[KEY, SIZE, MAX, SATURATE, START, IFEQ, EXPIRY, BIG])
        .about("Raises a counter, never past a ceiling.")
        .costing("O(1)"),
    parse: |given, _| parse(given, Direction::Up),
};

pub const DECR: Command = Command {
    syntax: Syntax::new(c"cl.decr", -2, &[KEY, SIZE, MIN, SATURATE, START, IFEQ, EXPIRY, BIG])
        .about("Lowers a counter, never past a floor.")
        .costing("O(1)"),
    parse: |given, _| parse(given, Direction::Down),
};

pub const MINCR: Command = Command {
    syntax: Syntax::new(c"cl.mincr", -5, &[NUMKEYS, KEYS, STEPS, XX.optional(), EXPIRY])
        .about("Moves several counters within their bounds, all or none.")
        .costing("O(N) for N keys"),
    parse: |given, _| parse_batch(given),
};

/// One step, or one for each key of a batch.
pub struct Counting<S> {
    steps: S,
    /// For a key that has none.
    ttl_ms: Option<u64>,
}

fn parse<'a>(given: &Arguments, direction: Direction) -> Result<Action<'a>> {
    if let Some(small) = parse_small(given, direction)? {
        return Ok(Action::Count(small));
    }
    let (size, words) = split_size(given.rest);
    let Counting { steps, ttl_ms } =
        read(direction, size, &Options::of(words, given.syntax.params)?)?;
    Ok(Action::CountBig(Counting { steps: Box::new(steps), ttl_ms }))
}

/// The step of a CL.INCR or a CL.DECR, unless it is BIG.
#[inline(always)]
pub fn parse_small(given: &Arguments, direction: Direction) -> Result<Option<One>> {
    let ((size, words), mut options) = (split_size(given.rest), Options::default());
    // Knowing the usual form of a capped counter by sight saves 5% of its call.
    if let (Direction::Up, [b"MAX", most, b"EX", seconds]) = (direction, words) {
        options.add(&MAX, most);
        options.add(&EX, seconds);
    } else {
        options.read(words, given.syntax.params)?;
    }
    if options.has(&BIG) { Ok(None) } else { read(direction, size, &options).map(Some) }
}

/// The size of the step, if it is given, and the options.
#[inline(always)]
fn split_size<'a>(words: &'a [&'a [u8]]) -> (Option<&'a [u8]>, &'a [&'a [u8]]) {
    match words {
        [size, rest @ ..] if !size.first().is_some_and(u8::is_ascii_alphabetic) => {
            (Some(size), rest)
        }
        _ => (None, words),
    }
}

#[inline(always)]
fn read<N: Number>(
    direction: Direction,
    size: Option<&[u8]>,
    options: &Options,
) -> Result<Counting<Step<N>>> {
    if options.has(&INIT) && options.has(&XX) {
        return Err(arguments::clash("INIT and XX"));
    }
    let ttl_ms = ttl_ms(options)?;
    Ok(Counting { steps: read_step(direction, size, options)?, ttl_ms })
}

#[inline(always)]
fn read_step<N: Number>(
    direction: Direction,
    size: Option<&[u8]>,
    options: &Options,
) -> Result<Step<N>> {
    let (bound, usual_bound) =
        if direction == Direction::Up { (&MAX, N::MAX) } else { (&MIN, Some(N::ZERO)) };
    let mut step = Step {
        direction,
        size: N::from(1),
        bound: usual_bound,
        saturate: options.has(&SATURATE),
        init: (!options.has(&XX)).then_some(N::ZERO),
        if_equal: None,
    };
    if let Some(text) = size {
        step.size = N::argument("n", text)?;
        if step.size < N::ZERO {
            return Err(invalid!(
                "n must be 0 or more, not {}; CL.INCR goes up and CL.DECR goes down",
                Quoted(text)
            ));
        }
    }
    if let Some(text) = options.get(bound) {
        step.bound = Some(N::argument(bound.token.unwrap_or_default(), text)?);
    }
    if let Some(text) = options.get(&INIT) {
        step.init = Some(N::argument("INIT", text)?);
    }
    if let Some(text) = options.get(&IFEQ) {
        step.if_equal = Some(N::argument("IFEQ", text)?);
    }
    Ok(step)
}

#[inline(always)]
fn ttl_ms(options: &Options) -> Result<Option<u64>> {
    const MAX_S: u64 = 1_000_000_000_000;
    match (options.get(&EX), options.get(&PX)) {
        (None, None) => Ok(None),
        (Some(s), None) => Ok(Some(decimal::within("EX", s, 1..=MAX_S)? * 1_000)),
        (None, Some(ms)) => decimal::within("PX", ms, 1..=MAX_S * 1_000).map(Some),
        _ => Err(arguments::clash("EX and PX")),
    }
}

fn parse_batch<'a>(given: &Arguments) -> Result<Action<'a>> {
    let (pairs, rest) = given.pairs("a delta and a bound")?;
    let options = Options::of(rest, given.syntax.params)?;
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
        let number = decimal::signed(bound).or(bound.eq_ignore_ascii_case(b"none").then_some(end));
        let bound = number.ok_or_else(|| {
            invalid!("bound must be a whole number within 64 bits, or none, not {}", Quoted(bound))
        })?;
        let (size, bound, init) =
            (delta.unsigned_abs().into(), Some(bound.into()), (!options.has(&XX)).then_some(0));
        Ok(Step { direction, size, bound, saturate: false, init, if_equal: None })
    });
    Ok(Action::CountEach(Counting {
        steps: steps.collect::<Result<_>>()?,
        ttl_ms: ttl_ms(&options)?,
    }))
}

pub type One = Counting<Step<i128>>;
pub type Big = Counting<Box<Step<num_bigint::BigInt>>>;
pub type Each = Counting<Vec<Step<i128>>>;

/// One key's reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counted {
    pub reason: Reason,
    /// Integers or, under BIG, their digits.
    value: Value,
    applied: Value,
    /// As far as the statistics can hold `applied`.
    units: u64,
    ttl_ms: i64,
}

impl Counted {
    #[inline(always)]
    pub fn write(&self, out: &mut impl ReplyWriter) {
        out.list(5).flag(self.reason.refuses());
        for number in [&self.value, &self.applied] {
            match number {
                Value::Integer(integer) => _ = out.integer(*integer),
                digits => digits.write(out),
            }
        }
        out.integer(self.ttl_ms).bytes(self.reason.name());
    }

    #[inline]
    pub fn outcome(&self) -> Outcome {
        if self.reason.refuses() {
            Outcome::Refused(self.reason)
        } else {
            Outcome::Allowed(self.units)
        }
    }
}

#[inline(always)]
fn try_step<N: Number>(step: &Step<N>, key: &impl Snapshot) -> Result<Moved<N>> {
    let moved =
        step.apply(if let Some(text) = key.string()? { Some(N::stored(text)?) } else { None });
    moved.after.ensure_storable().map(|()| moved)
}

impl<S> Counting<S> {
    pub(super) fn decide<N: Number>(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply>
    where
        S: std::borrow::Borrow<Step<N>>,
    {
        let key = on.stored.first().ok_or_else(|| invalid!("the key is missing"))?;
        let moved = try_step(self.steps.borrow(), key)?;
        Ok(Reply::Counter(self.conclude(on, 0, &moved, !moved.reason.refuses())))
    }

    /// Writes the key at `place` if the call `is_applied`, and gives its reply.
    fn conclude<N: Number>(
        &self,
        on: &mut Transaction<impl Snapshot>,
        place: usize,
        moved: &Moved<N>,
        is_applied: bool,
    ) -> Counted {
        let expires_ms = on.stored.get(place).and_then(Snapshot::expires_ms);
        let (counted, expiry) = self.answer(moved, is_applied, expires_ms, on.now);
        if let Some(value) = expiry.and_then(|expiry| on.writes.add_string(place, expiry)) {
            moved.after.with_text(|digits| _ = value.raw(digits));
        }
        counted
    }

    /// One key's reply and, if it must be written, its expiry.
    #[inline(always)]
    fn answer<N: Number>(
        &self,
        moved: &Moved<N>,
        is_applied: bool,
        mut expires_ms: Option<u64>,
        now: Time,
    ) -> (Counted, Option<Expiry>) {
        let expiry = match (expires_ms, self.ttl_ms) {
            _ if !is_applied => None,
            (None, Some(ttl_ms)) => Some(Expiry::AtMs(*expires_ms.insert(now.ms() + ttl_ms))),
            _ => (!moved.existed || moved.applied != N::ZERO).then_some(Expiry::Keep),
        };
        let ttl_ms = match expires_ms {
            Some(at_ms) => Wait::until(at_ms, now).as_reply(),
            None if moved.existed || is_applied => -1,
            None => -2,
        };
        let (value, applied) = (moved.after.to_value(), moved.applied.to_value());
        (
            Counted { reason: moved.reason, value, applied, units: moved.applied.units(), ttl_ms },
            expiry,
        )
    }
}

impl One {
    /// The reply and, if the key must be written, its new value and expiry.
    #[inline(always)]
    pub fn decide_on_key(
        &self,
        key: &impl Snapshot,
        now: Time,
    ) -> Result<(Counted, Option<(i64, Expiry)>)> {
        let moved = try_step(&self.steps, key)?;
        let (counted, expiry) = self.answer(&moved, !moved.reason.refuses(), key.expires_ms(), now);
        Ok((counted, expiry.map(|expiry| (moved.after as i64, expiry))))
    }
}

impl Each {
    pub fn decide_each(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
        let tries = (self.steps.iter().zip(on.stored).enumerate())
            .map(|(place, (step, key))| try_step(step, key).map_err(|error| error.at_key(place)));
        let tries = tries.collect::<Result<Vec<_>>>()?;
        let is_applied = tries.iter().all(|moved| !moved.reason.refuses());
        let counted = tries.into_iter().enumerate().map(|(place, moved)| {
            self.conclude(
                on,
                place,
                &if is_applied { moved } else { moved.withdrawn() },
                is_applied,
            )
        });
        Ok(Reply::Counters(counted.collect()))
    }
}
