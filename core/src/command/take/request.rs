//! What a take or a peek asks for, once its words are read.

use super::sharing::Reserve;
use crate::command::PerKey;
use crate::key::Keep;
use crate::policy::CallLimit;
use crate::{Standing, Time};
use std::sync::Arc;

/// A take or a peek.
pub struct Take<'a> {
    pub keys: PerKey<KeyRequest>,
    pub options: TakeOptions<'a>,
    pub block_ms: Option<u64>,
    /// Its place among those who wait, for a store that keeps callers in line.
    pub standing: Standing,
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
    pub leave: Option<Reserve>,
    pub form: Form,
}

/// What the reply has, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    Detail,
    /// With the details, as one string.
    Packed,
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
        Self { mode, id: None, leave: None, form: Form::Plain }
    }

    pub fn amends(&self) -> bool {
        self.id.is_some_and(|id| id.amends)
    }
}
