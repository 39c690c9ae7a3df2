//! What a take asks for.

use crate::error::{Error, invalid};
use crate::rules::Limit;
use crate::spec::Name;

pub const DEFAULT_KEEP_MS: u64 = 300_000;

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

/// ID, HOLD and KEEP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdOptions<'a> {
    pub id: &'a [u8],
    pub hold_ms: Option<u64>,
    pub keep_ms: u64,
}

/// What holds for every key of a take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TakeOptions<'a> {
    pub mode: Mode,
    pub id: Option<IdOptions<'a>>,
    pub wants_detail: bool,
}

impl TakeOptions<'_> {
    pub const fn of(mode: Mode) -> Self {
        Self { mode, id: None, wants_detail: false }
    }
}

/// Where the limit in force came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Inline,
    Node,
    Shared,
    Override,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Inline => "inline",
            Self::Node => "node",
            Self::Shared => "shared",
            Self::Override => "override",
        }
    }
}

/// What a call's limit text means on this node. A key's override comes before it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallLimit {
    pub name: Option<Name>,
    /// `None` for a bare `@name` that has no policy.
    pub limit: Option<Limit>,
    pub source: Source,
}

impl CallLimit {
    #[cold]
    pub(super) fn no_policy(&self) -> Error {
        let name = self.name.as_ref().map_or("", Name::as_str);
        invalid!("this node has no policy {name}; set one, or add a default as in '@{name} 100/1m'")
    }
}

/// Callers who wait for this key, and came first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ahead {
    /// The units that are kept for them; `u64::MAX` while one of them is short.
    pub units: u64,
    /// With fewer units than this the key is short for one of them, who doesn't know it yet.
    pub largest_cost: u64,
    /// A hint at how long they will take.
    pub wait_ms: u64,
}

/// One key's part in a take.
#[derive(Clone, Copy)]
pub struct KeyRequest<'a> {
    pub asked: &'a CallLimit,
    pub cost: u64,
    pub ahead: Option<Ahead>,
    /// How long the node has been up. It is asked only by a rule that has a warm-up.
    pub uptime_ms: &'a dyn Fn() -> u64,
}
