//! The commands on keys. Each family has a file with its arguments, its decision and its reply.
//!
//! A [`Command`] parses words into a [`Request`], and [`execute`] decides that.

mod adjustment;
pub mod arguments;
mod chain_ending;
pub(crate) mod controls;
pub mod counter;
pub(crate) mod credit;
mod drain;
pub(crate) mod endings;
mod give_back;
pub(crate) mod inspect;
mod reply;
pub(crate) mod shares;
pub(crate) mod stock;
pub mod syntax;
pub mod take;
pub mod throttle;

pub use reply::{Outcome, Reply, ReplyWriter, Value};
pub use take::TAKE;

use crate::key::{Bounds, Snapshot, Transaction, Writes};
use crate::policy::Limits;
use crate::{Quoted, Result, Time, invalid};
use arguments::{Arguments, Options};
use reply::list;
use syntax::Syntax;

/// In the order of the manual's reference.
pub const COMMANDS: &[Command] = &[
    throttle::THROTTLE,
    counter::INCR,
    counter::DECR,
    counter::MINCR,
    take::TAKE,
    take::PEEK,
    take::MTAKE,
    take::MPEEK,
    give_back::GIVEBACK,
    drain::DRAIN,
    endings::SETTLE,
    endings::RELEASE,
    endings::RENEW,
    endings::REFUND,
    inspect::HOLDS,
    stock::STOCK,
    controls::SUSPEND,
    controls::RESUME,
    controls::OVERRIDE,
    credit::CREDIT,
    controls::RESET,
    inspect::INFO,
];

pub struct Command {
    pub syntax: Syntax,
    parse: for<'a> fn(&Arguments<'a>, &mut Limits) -> Result<Action<'a>>,
}

/// One item for each key of a call. A usual call needs no allocation.
pub type PerKey<T> = smallvec::SmallVec<[T; 3]>;

/// A command with its arguments read and checked, and its limits looked up.
pub struct Request<'a> {
    /// The names of its keys, in order.
    pub keys: &'a [&'a [u8]],
    pub is_read_only: bool,
    /// A store may lower these.
    pub bounds: Bounds,
    action: Action<'a>,
}

#[expect(clippy::large_enum_variant, reason = "a take is the usual call, and must not allocate")]
enum Action<'a> {
    Throttle(throttle::Throttle),
    Count(counter::Step<i128>),
    CountBig(Box<counter::Step<num_bigint::BigInt>>),
    CountEach(Vec<counter::Step<i128>>),
    Take(take::Take<'a>),
    GiveBack(give_back::GiveBack),
    Drain(drain::Drain),
    End(&'a [u8], endings::Ending),
    Stock(stock::Restock<'a>),
    Control(controls::Control),
    Credit(credit::Credit<'a>),
    Inspect(inspect::Question<'a>),
    CleanUp,
}

impl Command {
    /// `arguments` must come from [`Syntax::split`] of this command.
    #[inline(always)]
    pub fn parse<'a>(&self, arguments: &Arguments<'a>, limits: &mut Limits) -> Result<Request<'a>> {
        let keys = arguments.keys;
        let is_read_only = self.syntax.is_read_only;
        let action = (self.parse)(arguments, limits).map_err(|error| error.naming(keys))?;
        Ok(Request { keys, is_read_only, bounds: Bounds::default(), action })
    }
}

impl<'a> Request<'a> {
    /// From a command's name and its arguments. `limits` says what each limit's text means.
    pub fn parse(words: &'a [&'a [u8]], limits: &mut Limits) -> Result<Self> {
        let [name, words @ ..] = words else { return Err(invalid!("the command is missing")) };
        match COMMANDS.iter().find(|command| command.syntax.is_named(name)) {
            Some(command) => command.parse(&command.syntax.split(words)?, limits),
            None => Err(invalid!("{} is not a command on keys", Quoted(name))),
        }
    }

    /// One step of the clean-up of a key that [`Writes::backlogs`] has listed.
    pub fn clean_up(key: &'a [&'a [u8]]) -> Self {
        Self { keys: key, is_read_only: false, bounds: Bounds::default(), action: Action::CleanUp }
    }

    /// What a take or a peek asks for.
    pub fn as_take(&self) -> Option<&take::Take<'a>> {
        if let Action::Take(take) = &self.action { Some(take) } else { None }
    }

    pub fn as_take_mut(&mut self) -> Option<&mut take::Take<'a>> {
        if let Action::Take(take) = &mut self.action { Some(take) } else { None }
    }

    /// A number that is the same for all keys under the limit that the key at `place` is under:
    /// the limit's name, or else its rules. `None` for a command that has no limit.
    pub(crate) fn limit_id(&self, place: usize) -> Option<u64> {
        let hasher = ahash::RandomState::with_seeds(0, 0, 0, 0);
        if let Action::Throttle(throttle) = &self.action {
            return Some(hasher.hash_one(throttle.rate()));
        }
        let asked = &self.as_take()?.keys.get(place)?.asked;
        Some(match &asked.name {
            Some(name) => hasher.hash_one(name),
            None => hasher.hash_one(&asked.spellings),
        })
    }

    /// How long the caller would wait for a grant. Waiting is the store's job.
    pub fn block_ms(&self) -> Option<u64> {
        self.as_take()?.block_ms
    }

    /// Whether it can make units available, so that callers who wait should try again.
    pub fn may_free_units(&self) -> bool {
        use Action::{Control, Credit, End, GiveBack, Stock};
        self.as_take().is_some_and(|take| take.options.amends())
            || matches!(self.action, End(..) | GiveBack(_) | Stock(_) | Control(_) | Credit(_))
    }

    pub fn suspends(&self) -> bool {
        matches!(self.action, Action::Control(controls::Control::Suspend(_)))
    }
}

/// Decides a request on a snapshot of each of its keys. It reads no clock and writes nothing, so a
/// caller may run it again. The reply holds once the writes are made.
///
/// ```
/// use weir_core::{Limits, Request, StoredKey, Time, execute};
///
/// let words: [&[u8]; 3] = [b"CL.TAKE", b"user:1", b"total 1"];
/// let request = Request::parse(&words, &mut Limits::default())?;
/// let mut key = StoredKey::default();
/// for expected in ["[0, 1, 0, 0, -1, 1, ok]", "[1, 1, 0, -1, -1, 0, limited]"] {
///     let (reply, writes) = execute(&request, &[&key], Time::from_ms(1_800_000_000_000))?;
///     assert_eq!(reply.to_value().to_string(), expected);
///     writes.changes.iter().for_each(|(_, change)| key.apply(change));
/// }
/// # Ok::<(), weir_core::Error>(())
/// ```
pub fn execute(request: &Request, keys: &[impl Snapshot], now: Time) -> Result<(Reply, Writes)> {
    let mut writes = Writes::default();
    execute_into(&mut writes, request, keys, now).map(|reply| (reply, writes))
}

/// [`execute`] with the caller's own empty `writes`, which mean nothing after an error. Not moving
/// them saves 2% of a call.
#[inline(always)]
pub fn execute_into(
    writes: &mut Writes,
    request: &Request,
    keys: &[impl Snapshot],
    now: Time,
) -> Result<Reply> {
    const OK: Reply = Reply::Other(Value::Ok);
    let bounds = request.bounds;
    let is_read_only = request.is_read_only;
    let on = &mut Transaction { stored: keys, now, bounds, is_read_only, writes };
    let reply = match &request.action {
        _ if keys.len() != request.keys.len() => Err(invalid!("each key needs one snapshot")),
        Action::Throttle(throttle) => throttle.decide_on(on),
        Action::Count(step) => step.decide_on(on),
        Action::CountBig(step) => step.decide_on(on),
        Action::CountEach(steps) => counter::decide_each(steps, on).map(Reply::Counters),
        Action::Take(take) => take.decide(on),
        Action::GiveBack(units) => {
            let decision = on.on_key(|key| units.apply(key));
            // As any other reply, it is no decision in the statistics.
            decision.map(|decision| Reply::Other(Reply::Take(decision).to_value()))
        }
        Action::Drain(drain) => on.on_key(|key| drain.apply(key)).map(Reply::Other),
        Action::End(id, ending) if keys.len() == 1 => {
            on.on_key(|key| ending.apply(id, std::slice::from_mut(key))).map(Reply::Ending)
        }
        Action::End(id, ending) => on.on_keys(|keys| ending.apply(id, keys)).map(Reply::Ending),
        Action::Stock(restock) => on.on_key(|key| restock.apply(key)).map(Reply::Other),
        Action::Control(control) => on.on_key(|key| control.apply(key)).map(Reply::Other),
        Action::Credit(credit) => on.on_key(|key| credit.apply(key)).map(Reply::Other),
        Action::Inspect(question) => question.answer(on).map(Reply::Other),
        Action::CleanUp => on.on_key(|key| key.holds().clean_slice()).map(|()| OK),
    };
    reply.map_err(|error| error.naming(request.keys))
}
