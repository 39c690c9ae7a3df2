//! What the rest of the crate hands to the host.

use super::*;
use std::sync::OnceLock;
use weir_core::command::syntax::Syntax;

pub struct Module {
    pub name: &'static CStr,
    pub commands: &'static [Command],
    /// Takes the load arguments. An error fails the load.
    pub start: fn(&[&[u8]]) -> Result<()>,
    /// Frees everything that `start` and the commands allocated.
    pub stop: fn(),
    /// Runs when the module has loaded, and again whenever the server has loaded its data.
    pub data_loaded: fn(&mut Scope),
    /// Runs `hz` times a second.
    pub tick: fn(&mut Scope),
    /// Runs at the time given to [`Scope::set_alarm`].
    pub alarm: fn(&mut Scope),
    /// Takes a message from the cluster bus, with the id of its sender.
    pub receive: fn(String, &[u8]),
    /// Whether the command of the blocked client with this ticket is to be tried again.
    pub is_called: fn(u64) -> bool,
    /// Replies to a blocked client whose wait is over.
    pub time_out: fn(&Scope, u64, Reply) -> Result<()>,
    /// Hears that a client is no longer blocked, for whatever reason.
    pub waiter_gone: fn(&Scope, u64),
    /// The fields of the module's INFO section.
    pub info: fn() -> Vec<(&'static str, String)>,
    pub setting: Setting,
}

/// A text setting for CONFIG GET, SET and REWRITE.
pub struct Setting {
    pub name: &'static CStr,
    pub get: fn() -> String,
    /// Takes the config file's value, once, after `Module::start`.
    pub init: fn(&[u8]) -> Result<()>,
    pub set: fn(&[u8]) -> Result<()>,
    /// Runs after a CONFIG SET has changed it.
    pub changed: fn(&Scope),
}

#[derive(Clone, Copy)]
pub struct Command {
    /// Its name also names the command's keyspace event.
    pub syntax: &'static Syntax,
    pub access: Access,
    /// What COMMAND INFO tells clients about routing and caching, with spaces between.
    pub tips: &'static str,
    /// Registered as subcommands where the server has those. `run` serves them all.
    pub actions: &'static [Action],
    /// Replies, or returns an error having replied and written nothing.
    pub run: Handler,
}

pub type Handler = fn(&Call, DeclaredKeys) -> Result<()>;

impl Command {
    pub const fn new(syntax: &'static Syntax, access: Access, run: Handler) -> Self {
        Self { syntax, access, tips: "", actions: &[], run }
    }

    pub const fn with_tips(self, tips: &'static str) -> Self {
        Self { tips, ..self }
    }
}

/// The keyword that follows a keyless command.
pub struct Action {
    /// In lower case.
    pub name: &'static CStr,
    /// Whether it changes the node, which a read-only script must not do.
    pub changes: bool,
    pub tips: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Write,
    Read,
    /// Reads this node's figures and no key.
    Monitor,
    Admin,
    /// For administrators, and writes its key.
    AdminWrite,
}

/// The loaded module, for callbacks that are given no pointer of their own.
pub(super) static MODULE: OnceLock<&'static Module> = OnceLock::new();

pub(super) fn module() -> Result<&'static Module> {
    MODULE.get().copied().ok_or_else(|| super::failure("load the module"))
}

impl Access {
    pub(super) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::AdminWrite)
    }
}
