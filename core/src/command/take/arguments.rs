//! What a take asks for, and how a call says it.
//!
//! An option is a constant here, a place in the syntax of each command that has it, and a line in
//! `read_options`.

use crate::command::arguments::{self, Arguments, Options};
use crate::command::syntax::{
    KEY, KEYS, NUMKEYS, Param, Syntax, flag, integer, one_of, sequence, text,
};
use crate::command::{Action, Command, PerKey};
use crate::key::Keep;
use crate::policy::{CallLimit, Limits};
use crate::{Result, Time, ensure, invalid};
use std::sync::Arc;

const LIMIT: Param = text("limit");
const COST: Param = integer("n").after("COST").optional();
const PARTIAL: Param = flag("PARTIAL");
const FORCE: Param = flag("FORCE");
const MAXWAIT: Param = text("d").after("MAXWAIT");
const BLOCK: Param = text("d").after("BLOCK");
const ID: Param = text("id").after("ID");
const HOLD: Param = text("d").after("HOLD").optional();
const KEEP: Param = text("d").after("KEEP").optional();
const AMEND: Param = flag("AMEND").optional();
const DETAIL: Param = flag("DETAIL").optional();

const MODE: Param = one_of("mode", &[PARTIAL, FORCE, MAXWAIT, BLOCK]).optional();
const BATCH_MODE: Param = one_of("mode", &[FORCE, BLOCK]).optional();
const ID_TERMS: Param = sequence("id_terms", &[ID, HOLD, KEEP, AMEND]).optional();
const CLAIMS: Param = sequence("claim", &[LIMIT, text("cost")]).repeated();

pub const TAKE: Command = Command {
    syntax: Syntax::new(c"cl.take", -3, &[KEY, LIMIT, COST, MODE, ID_TERMS, DETAIL])
        .about("Takes units from a limit."),
    parse,
};

pub const PEEK: Command = Command {
    syntax: Syntax::new(c"cl.peek", -3, &[KEY, LIMIT, COST, DETAIL])
        .about("Says what a take would answer, and takes nothing.")
        .read_only(),
    parse,
};

pub const MTAKE: Command = Command {
    syntax: Syntax::new(c"cl.mtake", -5, &[NUMKEYS, KEYS, CLAIMS, BATCH_MODE, ID_TERMS, DETAIL])
        .about("Takes from several limits, all or none."),
    parse: parse_batch,
};

pub const MPEEK: Command = Command {
    syntax: Syntax::new(c"cl.mpeek", -5, &[NUMKEYS, KEYS, CLAIMS, DETAIL])
        .about("Says what a take from several limits would answer, and takes nothing.")
        .read_only(),
    parse: parse_batch,
};

/// A take or a peek.
pub struct Take<'a> {
    pub keys: PerKey<KeyRequest>,
    pub options: TakeOptions<'a>,
    pub block_ms: Option<u64>,
    /// When the caller began to wait. A store that keeps callers in line fills this in.
    pub waiting_since: Option<Time>,
    /// Whether the reply lists the keys, as that of CL.MTAKE does.
    pub is_batch: bool,
    /// How long the store has been up. It is asked only by a rule that has a warm-up.
    pub uptime_ms: &'a (dyn Fn() -> u64 + Sync),
}

/// One key's part in a take.
#[derive(Clone)]
pub struct KeyRequest {
    pub asked: Arc<CallLimit>,
    /// For a key whose cost is `rest`, that of its whole chain.
    pub cost: u64,
    /// Whether it pays what the key before it can't.
    pub is_rest: bool,
    /// A store that keeps callers in line fills this in.
    pub ahead: Option<Ahead>,
}

/// Callers who wait for a key, and came first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ahead {
    /// The units that are kept for them; `u64::MAX` while one of them is short.
    pub units: u64,
    /// With fewer units than this the key is short for one of them, who doesn't know it yet.
    pub largest_cost: u64,
    /// A hint at how long they will take.
    pub wait_ms: u64,
}

/// What holds for every key of a take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TakeOptions<'a> {
    pub mode: Mode,
    pub id: Option<IdOptions<'a>>,
    pub wants_detail: bool,
}

/// What to do with a cost that doesn't fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Refuse,
    /// Judge as for `Refuse`, for a caller who takes nothing.
    Peek,
    Partial,
    Force,
    MaxWaitMs(u64),
}

/// ID, HOLD, KEEP and AMEND.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdOptions<'a> {
    pub id: &'a [u8],
    pub hold_ms: Option<u64>,
    pub keep: Option<Keep>,
    pub amends: bool,
}

impl TakeOptions<'_> {
    pub const fn of(mode: Mode) -> Self {
        Self { mode, id: None, wants_detail: false }
    }

    pub fn amends(&self) -> bool {
        self.id.is_some_and(|id| id.amends)
    }
}

impl<'a> Take<'a> {
    /// With no keys and no options yet.
    fn plain(given: &Arguments, is_batch: bool) -> Self {
        let mode = if given.syntax.is_read_only { Mode::Peek } else { Mode::Refuse };
        Self {
            keys: PerKey::new(),
            options: TakeOptions::of(mode),
            block_ms: None,
            waiting_since: None,
            is_batch,
            uptime_ms: &|| u64::MAX,
        }
    }

    /// Reads whichever options the command's syntax has, and returns the COST.
    fn read_options(&mut self, words: &[&'a [u8]], syntax: &Syntax) -> Result<u64> {
        let mut given = Options::default();
        given.read(words, syntax.params)?;
        let (is_partial, is_forced) = (given.has(&PARTIAL), given.has(&FORCE));
        let (books, blocks) = (given.has(&MAXWAIT), given.has(&BLOCK));
        let choices = match blocks {
            _ if self.is_batch => "FORCE and BLOCK",
            true => "PARTIAL, FORCE, MAXWAIT and BLOCK",
            false => "PARTIAL, FORCE and MAXWAIT",
        };
        let modes: u8 = [is_partial, is_forced, books, blocks].map(u8::from).iter().sum();
        ensure!(modes <= 1, "give only one of {choices}");
        self.options.mode = match given.duration_ms(&MAXWAIT, 0)? {
            Some(ms) => Mode::MaxWaitMs(ms),
            None if is_partial => Mode::Partial,
            None if is_forced => Mode::Force,
            None => self.options.mode,
        };
        let cost = given.get(&COST).map_or(Ok(1), |text| arguments::units("COST", text))?;
        let (is_held, amends) = (given.has(&HOLD), given.has(&AMEND));
        ensure!(given.has(&ID) || !(is_held || given.has(&KEEP)), "HOLD and KEEP need an ID");
        if let Some(id) = given.get(&ID) {
            let (id, hold_ms) = (arguments::id(id)?, given.duration_ms(&HOLD, 1)?);
            let keep = match given.get(&KEEP) {
                Some(word) if word.eq_ignore_ascii_case(b"order") => Some(Keep::ORDER),
                _ => given.duration_ms(&KEEP, 0)?.map(Keep::exactly),
            };
            self.options.id = Some(IdOptions { id, hold_ms, keep, amends });
        }
        ensure!(!amends || is_held, "AMEND changes a hold, so give ID and HOLD with it");
        let can_amend = !(is_partial || books || blocks);
        ensure!(!amends || can_amend, "AMEND can't go with PARTIAL, MAXWAIT or BLOCK");
        self.options.wants_detail = given.has(&DETAIL);
        self.block_ms = given.duration_ms(&BLOCK, 1)?;
        Ok(cost)
    }
}

#[inline(always)]
fn parse<'a>(given: &Arguments<'a>, limits: &mut Limits) -> Result<Action<'a>> {
    let (text, words) = given.rest.split_first().ok_or_else(|| invalid!("the limit is missing"))?;
    let (mut take, mut cost) = (Take::plain(given, false), 1);
    let hint = |error| arguments::hint_at_quotes(error, words);
    match words {
        [] => {}
        // Knowing the clients' usual take by sight saves 4% of its call.
        [b"DETAIL"] => take.options.wants_detail = true,
        _ => cost = take.read_options(words, given.syntax).map_err(hint)?,
    }
    take.keys.push(KeyRequest { asked: limits.resolve(text)?, cost, is_rest: false, ahead: None });
    Ok(Action::Take(take))
}

fn parse_batch<'a>(given: &Arguments<'a>, limits: &mut Limits) -> Result<Action<'a>> {
    let (pairs, words) = given.pairs("a limit and a cost")?;
    let mut take = Take::plain(given, true);
    if !words.is_empty() {
        take.read_options(words, given.syntax)?;
    }
    for (place, [text, cost]) in pairs.iter().enumerate() {
        let is_rest = arguments::is_rest(cost);
        let cost = match take.keys.last() {
            _ if !is_rest => arguments::units("cost", cost),
            _ if take.block_ms.is_some() || take.options.amends() => {
                Err(invalid!("the cost rest can't go with BLOCK or AMEND"))
            }
            Some(before) => Ok(before.cost),
            None => Err(invalid!("{}", arguments::REST_IS_FIRST)),
        };
        let cost = cost.map_err(|error| error.at_key(place))?;
        let asked = limits.resolve(text).map_err(|error| error.at_key(place))?;
        take.keys.push(KeyRequest { asked, cost, is_rest, ahead: None });
    }
    Ok(Action::Take(take))
}
