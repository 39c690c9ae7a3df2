//! `CL.INCR`, `CL.DECR` and `CL.MINCR`.

mod number;
mod step;
#[cfg(test)]
mod tests;

pub use number::Number;
pub use step::{Counted, Direction, Step};

use super::syntax::{KEY, KEYS, NUMKEYS, Param, Syntax, flag, integer, one_of, sequence, text};
use super::{Action, Arguments, Command, Options, Reply};
use crate::key::{Change, Snapshot, Transaction};
use crate::{Quoted, Result, decimal, ensure, invalid};
use Direction::{Down, Up};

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
    parse: |given, _| parse(given, Up),
};

pub const DECR: Command = Command {
    syntax: Syntax::new(c"cl.decr", -2, &[KEY, SIZE, MIN, SATURATE, START, IFEQ, EXPIRY, BIG])
        .about("Lowers a counter, never past a floor.")
        .costing("O(1)"),
    parse: |given, _| parse(given, Down),
};

pub const MINCR: Command = Command {
    syntax: Syntax::new(c"cl.mincr", -5, &[NUMKEYS, KEYS, STEPS, XX.optional(), EXPIRY])
        .about("Moves several counters within their bounds, all or none.")
        .costing("O(N) for N keys"),
    parse: |given, _| parse_batch(given).map(Action::CountEach),
};

fn parse<'a>(given: &Arguments, direction: Direction) -> Result<Action<'a>> {
    if let Some(small) = parse_small(given, direction)? {
        return Ok(Action::Count(small));
    }
    let (size, words) = split_size(given.rest);
    let big = read_step(direction, size, &Options::of(words, given.syntax.params)?)?;
    Ok(Action::CountBig(big.into()))
}

/// The step of a CL.INCR or a CL.DECR, unless it is BIG.
#[inline(always)]
pub fn parse_small(given: &Arguments, direction: Direction) -> Result<Option<Step<i128>>> {
    let (size, words) = split_size(given.rest);
    let mut options = Options::default();
    // Knowing the usual form of a capped counter by sight saves 5% of its call.
    if let (Up, [b"MAX", most, b"EX", seconds]) = (direction, words) {
        options.add(&MAX, most);
        options.add(&EX, seconds);
    } else {
        options.read(words, given.syntax.params)?;
    }
    if options.has(&BIG) { Ok(None) } else { read_step(direction, size, &options).map(Some) }
}

/// The size of the step, if it is given, and the options.
#[inline(always)]
fn split_size<'a>(words: &'a [&'a [u8]]) -> (Option<&'a [u8]>, &'a [&'a [u8]]) {
    let is_size = |word: &[u8]| !word.first().is_some_and(u8::is_ascii_alphabetic);
    let split = words.split_first().filter(|(first, _)| is_size(first));
    split.map_or((None, words), |(size, rest)| (Some(size), rest))
}

#[inline(always)]
fn read_step<N: Number>(
    direction: Direction,
    n: Option<&[u8]>,
    given: &Options,
) -> Result<Step<N>> {
    ensure!(!(given.has(&INIT) && given.has(&XX)), "give only one of INIT and XX");
    let ttl_ms = ttl_ms(given)?;
    let size = N::given("n", n)?.unwrap_or(N::from(1));
    let n = Quoted(n.unwrap_or_default());
    ensure!(size >= N::ZERO, "n must be 0 or more, not {n}; CL.INCR goes up and CL.DECR goes down");
    let bound = match direction {
        Up => N::given("MAX", given.get(&MAX))?.or(N::MAX),
        Down => N::given("MIN", given.get(&MIN))?.or(Some(N::ZERO)),
    };
    let init = N::given("INIT", given.get(&INIT))?.or((!given.has(&XX)).then_some(N::ZERO));
    let if_equal = N::given("IFEQ", given.get(&IFEQ))?;
    Ok(Step { direction, size, bound, saturate: given.has(&SATURATE), init, if_equal, ttl_ms })
}

#[inline(always)]
fn ttl_ms(options: &Options) -> Result<Option<u64>> {
    const MAX_S: u64 = 1_000_000_000_000;
    match (options.get(&EX), options.get(&PX)) {
        (None, None) => Ok(None),
        (Some(s), None) => Ok(Some(decimal::within("EX", s, 1..=MAX_S)? * 1_000)),
        (None, Some(ms)) => decimal::within("PX", ms, 1..=MAX_S * 1_000).map(Some),
        _ => Err(invalid!("give only one of EX and PX")),
    }
}

fn parse_batch(given: &Arguments) -> Result<Vec<Step<i128>>> {
    let (pairs, rest) = given.pairs("a delta and a bound")?;
    let options = Options::of(rest, given.syntax.params)?;
    let init = (!options.has(&XX)).then_some(0);
    let mut steps = Vec::with_capacity(pairs.len());
    let ttl_or_fault = ttl_ms(&options);
    let ttl_ms = ttl_or_fault.clone().unwrap_or(None);
    for [delta, bound] in pairs.iter().map(|pair| pair.map(Quoted)) {
        // `applied` could not show the size of the lowest 64-bit number.
        let by = decimal::signed(delta.0).unwrap_or(i64::MIN);
        let most = i64::MAX;
        ensure!(by >= -most, "delta must be a whole number from -{most} to {most}, not {delta}");
        let (direction, end) = if by < 0 { (Down, i64::MIN) } else { (Up, i64::MAX) };
        let is_none = bound.0.eq_ignore_ascii_case(b"none");
        let end = if is_none { Some(end) } else { decimal::signed(bound.0) };
        ensure!(end.is_some(), "bound must be a whole number within 64 bits, or none, not {bound}");
        let size = by.abs().into();
        let bound = end.map(i128::from);
        steps.push(Step { direction, size, bound, saturate: false, init, if_equal: None, ttl_ms });
    }
    // A fault in a step is named before one in the options that follow it.
    ttl_or_fault.map(|_| steps)
}

impl<N: Number> Step<N> {
    pub(super) fn decide_on(&self, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
        Ok(Reply::Counter(decide_each(std::slice::from_ref(self), on)?.swap_remove(0)))
    }
}

/// Moves each key by its step, unless any of them refuses.
pub(super) fn decide_each<N: Number>(
    steps: &[Step<N>],
    on: &mut Transaction<impl Snapshot>,
) -> Result<Vec<Counted>> {
    let mut all = Vec::with_capacity(steps.len());
    let keys = steps.iter().zip(on.stored);
    for (place, (step, key)) in keys.clone().enumerate() {
        all.push(step.decide(key, on.now, true).map_err(|error| error.at_key(place))?);
    }
    if all.iter().any(|counted| counted.reason.refuses()) {
        return keys.map(|(step, key)| step.decide(key, on.now, false)).collect();
    }
    for (place, counted) in all.iter().enumerate() {
        let change = |digits: &[u8], expiry| Change::String { value: digits.into(), expiry };
        counted.store(|digits, expiry| on.writes.changes.push((place, change(digits, expiry))));
    }
    Ok(all)
}
