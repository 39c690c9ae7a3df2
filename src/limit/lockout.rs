//! `lockout`: spending the last unit shuts the key, for longer each time.

use crate::time::{Time, Wait};
use crate::wire::{Reader, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lockout {
    pub min_ms: u64,
    pub max_ms: u64,
}

/// A key's latest lock, kept for as long as the next one would double it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub ends_ms: u64,
    pub forgotten_ms: u64,
    length_ms: u64,
}

impl Lockout {
    /// `refill` is the wait until the limit has a unit again.
    pub fn lock(self, previous: Option<Lock>, refill: Wait, now: Time) -> Lock {
        let doubled_ms = previous.map_or(0, |lock| lock.length_ms.saturating_mul(2));
        let length_ms = doubled_ms.min(self.max_ms).max(self.min_ms);
        // A limit that never refills refuses by itself, and a corrected one should not stay locked.
        let refill = if refill == Wait::Never { Wait::NONE } else { refill };
        let ends_ms = Wait::Ms(length_ms).max(refill).ends_ms(now);
        let memory_ms = if self.max_ms > self.min_ms { self.max_ms } else { 0 };
        Lock { ends_ms, forgotten_ms: ends_ms.saturating_add(memory_ms), length_ms }
    }
}

impl Lock {
    pub fn encode(&self, out: &mut Writer) {
        out.instant(self.ends_ms).instant(self.forgotten_ms).varint(self.length_ms);
    }

    pub fn decode(input: &mut Reader) -> Option<Self> {
        Some(Self {
            ends_ms: input.instant()?,
            forgotten_ms: input.instant()?,
            length_ms: input.varint()?,
        })
    }
}
