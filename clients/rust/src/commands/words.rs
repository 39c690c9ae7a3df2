//! A command that comes as words, as a proxy or a console has it.

use crate::wire::block::Block;
use crate::wire::call::{Call, Effect};
use crate::wire::engine;
use crate::{Charge, Error, Result, Weir};
use redis::Value;
use std::time::Duration;
use tokio::time::Instant;
use weir_core::command::COMMANDS;
use weir_core::command::arguments::{Arguments, Options};
use weir_core::command::syntax::{Keys, Param, Syntax, integer};
use weir_core::command::take::sharing::{BLOCK, PRIORITY, TENANT, WEIGHT};
use weir_core::command::take::{LEAVE, Reserve};
use weir_core::decimal;
use weir_core::limit::duration;
use weir_core::policy::Share;

const COST: Param = integer("n").after("COST");

/// Any of Weir's commands on keys, or `CL.SHARE`, for [`Weir::run`].
pub struct Command {
    syntax: &'static Syntax,
    call: Call,
}

impl Command {
    /// From the command's name, in any case, and its arguments. `None` if it is no such command.
    /// It finds the keys, and leaves most other faults to [`Weir::run`].
    pub fn parse(words: &[impl AsRef<[u8]>]) -> Result<Option<Self>> {
        let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
        let Some((name, arguments)) = words.split_first() else { return Ok(None) };
        let mut known = COMMANDS.iter().map(|command| &command.syntax).chain([&Share::SYNTAX]);
        let Some(syntax) = known.find(|syntax| syntax.is_named(name)) else { return Ok(None) };
        let given = syntax.split(arguments).map_err(engine::rejection)?;
        let name = syntax.name.to_string_lossy().to_ascii_uppercase();
        let effect = if syntax.is_read_only { Effect::Read } else { Effect::Once };
        let mut call = match syntax.keys {
            Keys::Counted => Call::on_keys(&name, given.keys.iter().copied(), effect),
            _ => Call::on_key(&name, given.keys[0], effect),
        };
        call.needs_database_0 = syntax.name == Share::SYNTAX.name;
        let mut rest = given.rest.to_vec();
        call.block = take_out_block(&given, &mut rest)?.map(Box::new);
        Ok(Some(Self { syntax, call: rest.into_iter().fold(call, Call::arg) }))
    }

    /// In lower case, such as `cl.take`.
    pub fn name(&self) -> &'static str {
        self.syntax.name.to_str().unwrap_or_default()
    }

    /// The keys that it acts on.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.call.keys()
    }

    /// Whether it has `BLOCK`, and so may wait in line.
    pub fn may_block(&self) -> bool {
        self.call.block.is_some()
    }
}

/// Takes `BLOCK` and its options out of the words after the keys, which `rest` has. The transport must
/// know of it, since it would hold up every other call on a shared connection.
fn take_out_block(given: &Arguments, rest: &mut Vec<&[u8]>) -> Result<Option<Block>> {
    let before_options = match given.syntax.name.to_bytes() {
        b"cl.take" => 1,
        b"cl.mtake" => 2 * given.keys.len(),
        _ => return Ok(None),
    };
    let Some((claims, words)) = given.rest.split_at_checked(before_options) else {
        return Ok(None);
    };
    if !words.iter().any(|word| word.eq_ignore_ascii_case(b"BLOCK")) {
        return Ok(None);
    }
    let options = Options::of(words, given.syntax.params).map_err(engine::rejection)?;
    // The word may also be an id.
    let Some(time) = options.get(&BLOCK) else { return Ok(None) };
    let time_ms = duration::argument("BLOCK", time, 1).map_err(engine::rejection)?;
    let mut block = Block::new(Duration::from_millis(time_ms), &options)?;
    block.leave = options.get(&LEAVE).and_then(|text| Reserve::parse(text).ok()?);
    for claim in claims.chunks(2) {
        let cost = claim.get(1).copied().or(options.get(&COST));
        block.costs.push(cost.and_then(decimal::unsigned).unwrap_or(1));
        block.can_grow |= Charge::new("", &String::from_utf8_lossy(claim[0])).can_grow();
    }
    for value in [BLOCK, PRIORITY, TENANT, WEIGHT].iter().filter_map(|option| options.get(option)) {
        if let Some(place) = rest.iter().position(|word| std::ptr::eq(*word, value)) {
            rest.drain(place - 1..=place);
        }
    }
    Ok(Some(block))
}

impl Weir {
    /// Gives the reply as the module does, whatever this client decides on.
    ///
    /// A write whose reply is lost is never sent again, even if it has an id. An outage is always an
    /// error, whatever `on_error` is. In a cluster, the keys must share a slot.
    ///
    /// ```
    /// # async fn example(weir: weir_client::Weir) -> weir_client::Result<()> {
    /// if let Some(command) = weir_client::Command::parse(&["CL.TAKE", "user:1", "100/m"])? {
    ///     println!("{:?}", weir.run(&command).await?);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn run(&self, command: &Command) -> Result<Value> {
        let (keys, started): (Vec<_>, _) = (command.keys().collect(), Instant::now());
        if keys.len() > 1 && self.store.groups(&keys, started).await?.len() > 1 {
            let fault = "the keys of one command need a common hash tag in a cluster";
            return Err(Error::Invalid(fault.into()));
        }
        self.send_since(&command.call, started).await
    }
}

impl std::fmt::Debug for Command {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Command").field("name", &self.name()).finish_non_exhaustive()
    }
}
