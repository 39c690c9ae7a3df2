//! How the words of a call become a [`Take`].
//!
//! An option is a constant here, a place in the syntax of each command that has it, and a line in
//! `read_options`.

use super::request::{Form, IdOptions, KeyRequest, Mode, Take, TakeOptions};
use super::sharing::{self, BLOCK, Reserve, WAITING};
use crate::command::arguments::{self, Arguments, Options};
use crate::command::syntax::{
    KEY, KEYS, NUMKEYS, Param, Syntax, flag, integer, one_of, sequence, text,
};
use crate::command::{Action, Command, PerKey};
use crate::key::Keep;
use crate::policy::Limits;
use crate::{Result, Standing, ensure, invalid};

const LIMIT: Param = text("limit");
const COST: Param = integer("n").after("COST").optional();
const PARTIAL: Param = flag("PARTIAL");
const FORCE: Param = flag("FORCE");
const MAXWAIT: Param = text("d").after("MAXWAIT");
const LEAVE: Param = sharing::LEAVE.optional();
const ID: Param = text("id").after("ID");
const HOLD: Param = text("d").after("HOLD").optional();
const KEEP: Param = text("d").after("KEEP").optional();
const AMEND: Param = flag("AMEND").optional();
const DETAIL: Param = flag("DETAIL");
const PACKED: Param = flag("PACKED");

pub(in crate::command) const FORM: Param = one_of("form", &[DETAIL, PACKED]).optional();
const MODE: Param = one_of("mode", &[PARTIAL, FORCE, MAXWAIT, WAITING]).optional();
const BATCH_MODE: Param = one_of("mode", &[FORCE, WAITING]).optional();
const ID_TERMS: Param = sequence("id_terms", &[ID, HOLD, KEEP, AMEND]).optional();
const CLAIMS: Param = sequence("claim", &[LIMIT, text("cost")]).repeated();

pub const TAKE: Command = Command {
    syntax: Syntax::new(c"cl.take", -3, &[KEY, LIMIT, COST, LEAVE, MODE, ID_TERMS, FORM])
        .about("Takes units from a limit."),
    parse,
};

pub const PEEK: Command = Command {
    syntax: Syntax::new(c"cl.peek", -3, &[KEY, LIMIT, COST, LEAVE, FORM])
        .about("Says what a take would answer, and takes nothing.")
        .read_only(),
    parse,
};

pub const MTAKE: Command = Command {
    syntax: Syntax::new(
        c"cl.mtake",
        -5,
        &[NUMKEYS, KEYS, CLAIMS, LEAVE, BATCH_MODE, ID_TERMS, FORM],
    )
    .about("Takes from several limits, all or none."),
    parse: parse_batch,
};

pub const MPEEK: Command = Command {
    syntax: Syntax::new(c"cl.mpeek", -5, &[NUMKEYS, KEYS, CLAIMS, LEAVE, FORM])
        .about("Says what a take from several limits would answer, and takes nothing.")
        .read_only(),
    parse: parse_batch,
};

impl<'a> Take<'a> {
    /// With no keys and no options yet.
    fn plain(given: &Arguments, is_batch: bool) -> Self {
        let mode = if given.syntax.is_read_only { Mode::Peek } else { Mode::Refuse };
        Self {
            keys: PerKey::new(),
            options: TakeOptions::of(mode),
            block_ms: None,
            standing: Standing::USUAL,
            waiting_since: None,
            is_batch,
            uptime_ms: &|| u64::MAX,
        }
    }

    /// Reads whichever options the command's syntax has, and returns the COST.
    fn read_options(&mut self, words: &[&'a [u8]], syntax: &Syntax) -> Result<u64> {
        let mut given = Options::default();
        given.read(words, syntax.params)?;
        self.read_mode(&given)?;
        let cost = given.get(&COST).map_or(Ok(1), |text| arguments::units("COST", text))?;
        self.options.id = read_id(&given)?;
        self.options.form = read_form(&given)?;
        self.block_ms = given.duration_ms(&BLOCK, 1)?;
        self.standing = sharing::read_standing(&given)?;
        if let Some(text) = given.get(&LEAVE) {
            let goes_into_debt = given.has(&FORCE) || given.has(&MAXWAIT);
            ensure!(!goes_into_debt, "LEAVE can't go with FORCE or MAXWAIT, which leave nothing");
            self.options.leave = Reserve::parse(text)?;
        }
        Ok(cost)
    }

    fn read_mode(&mut self, given: &Options) -> Result<()> {
        let choices = match given.has(&BLOCK) {
            _ if self.is_batch => "FORCE and BLOCK",
            true => "PARTIAL, FORCE, MAXWAIT and BLOCK",
            false => "PARTIAL, FORCE and MAXWAIT",
        };
        let modes =
            [given.has(&PARTIAL), given.has(&FORCE), given.has(&MAXWAIT), given.has(&BLOCK)];
        ensure!(
            modes.iter().filter(|is_given| **is_given).count() <= 1,
            "give only one of {choices}"
        );
        if let Some(ms) = given.duration_ms(&MAXWAIT, 0)? {
            self.options.mode = Mode::MaxWaitMs(ms);
        } else if given.has(&PARTIAL) {
            self.options.mode = Mode::Partial;
        } else if given.has(&FORCE) {
            self.options.mode = Mode::Force;
        }
        Ok(())
    }
}

pub(in crate::command) fn read_form(given: &Options) -> Result<Form> {
    match (given.has(&DETAIL), given.has(&PACKED)) {
        (false, false) => Ok(Form::Plain),
        (true, false) => Ok(Form::Detail),
        (false, true) => Ok(Form::Packed),
        (true, true) => Err(invalid!("give only one of DETAIL and PACKED")),
    }
}

/// ID, and the options that need it.
fn read_id<'a>(given: &Options<'a>) -> Result<Option<IdOptions<'a>>> {
    let amends = given.has(&AMEND);
    let options = match given.get(&ID) {
        Some(id) => {
            let id = arguments::id(id)?;
            let hold_ms = given.duration_ms(&HOLD, 1)?;
            let keep = match given.get(&KEEP) {
                Some(word) if word.eq_ignore_ascii_case(b"order") => Some(Keep::ORDER),
                _ => given.duration_ms(&KEEP, 0)?.map(Keep::exactly),
            };
            Some(IdOptions { id, hold_ms, keep, amends })
        }
        None => {
            ensure!(!given.has(&HOLD) && !given.has(&KEEP), "HOLD and KEEP need an ID");
            None
        }
    };
    if amends {
        ensure!(given.has(&HOLD), "AMEND changes a hold, so give ID and HOLD with it");
        let may_wait_or_shrink = given.has(&PARTIAL) || given.has(&MAXWAIT) || given.has(&BLOCK);
        ensure!(!may_wait_or_shrink, "AMEND can't go with PARTIAL, MAXWAIT or BLOCK");
    }
    Ok(options)
}

#[inline(always)]
fn parse<'a>(given: &Arguments<'a>, limits: &mut Limits) -> Result<Action<'a>> {
    let (text, words) = given.rest.split_first().ok_or_else(|| invalid!("the limit is missing"))?;
    let mut take = Take::plain(given, false);
    let mut cost = 1;
    let hint = |error| arguments::hint_at_quotes(error, words);
    match words {
        [] => {}
        // Knowing the usual takes by sight saves 4% of their calls.
        [b"PACKED"] => take.options.form = Form::Packed,
        [b"DETAIL"] => take.options.form = Form::Detail,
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
