//! What a key stores besides its ids.

use crate::limit::{Lock, Meter};
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    /// The latest time that the key has seen. If the wall clock steps back, the key waits here.
    pub clock: Time,
    /// When the latest of the units in `meter` was granted.
    pub last_grant: Time,
    /// `off` if nothing was ever metered.
    pub meter: Meter,
    pub lock: Option<Lock>,
    pub residue: Option<Residue>,
}

/// What was used under the limit before this one. While it lasts, an idle key is not a fresh one,
/// or a short limit that alternates with a long one would reset the long one again and again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Residue {
    pub used: u64,
    pub dated: Time,
    pub ends_ms: u64,
}

impl State {
    /// A missing key.
    pub const EMPTY: Self =
        Self { clock: Time(0), last_grant: Time(0), meter: Meter::OFF, lock: None, residue: None };
}
