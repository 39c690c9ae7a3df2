//! A command that comes as words, as a proxy or a console has it.

use crate::wire::call::{Call, Effect};
use crate::wire::engine;
use crate::{Error, Result, Weir};
use redis::Value;
use std::time::Duration;
use tokio::time::Instant;
use weir_core::command::COMMANDS;
use weir_core::command::arguments::{Arguments, Options};
use weir_core::command::syntax::{Keys, Param, Syntax, text};
use weir_core::limit::duration;
use weir_core::policy::Share;

const BLOCK: Param = text("d").after("BLOCK");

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
        if let Some((place, time)) = find_block(&given).map_err(engine::rejection)? {
            rest.drain(place..place + 2);
            call.block = Some(time);
        }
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

/// The place of `BLOCK` among the words after the keys, and its time. The transport must know of it,
/// since it would hold up every other call on a shared connection.
fn find_block(given: &Arguments) -> weir_core::Result<Option<(usize, Duration)>> {
    let before_options = match given.syntax.name.to_bytes() {
        b"cl.take" => 1,
        b"cl.mtake" => 2 * given.keys.len(),
        _ => return Ok(None),
    };
    let options = given.rest.get(before_options..).unwrap_or_default();
    if !options.iter().any(|word| word.eq_ignore_ascii_case(b"BLOCK")) {
        return Ok(None);
    }
    // The word may also be an id.
    let Some(time) = Options::of(options, given.syntax.params)?.get(&BLOCK) else {
        return Ok(None);
    };
    let time_ms = duration::argument("BLOCK", time, 1)?;
    let place = given
        .rest
        .windows(2)
        .position(|pair| pair[0].eq_ignore_ascii_case(b"BLOCK") && std::ptr::eq(pair[1], time));
    Ok(place.map(|place| (place, Duration::from_millis(time_ms))))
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
