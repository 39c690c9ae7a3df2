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
    /// When its own length is over. It lasts longer only for want of a unit.
    served_ms: u64,
}

impl Lockout {
    /// `refill` is the wait until the limit has a unit again.
    pub fn lock(self, previous: Option<Lock>, refill: Wait, now: Time) -> Lock {
        let doubled_ms = previous.map_or(0, |lock| lock.length_ms.saturating_mul(2));
        let length_ms = doubled_ms.min(self.max_ms).max(self.min_ms);
        // A limit that never refills refuses by itself, and a corrected one should not stay locked.
        let refill = if refill == Wait::Never { Wait::NONE } else { refill };
        let served_ms = Wait::Ms(length_ms).ends_ms(now);
        let ends_ms = served_ms.max(refill.ends_ms(now));
        let memory_ms = if self.max_ms > self.min_ms { self.max_ms } else { 0 };
        Lock { ends_ms, forgotten_ms: ends_ms.saturating_add(memory_ms), length_ms, served_ms }
    }
}

impl Lock {
    /// The lock as it stands if a refund or a raised limit has brought the next unit nearer.
    pub fn shortened(self, refill: Wait, now: Time) -> Self {
        let ends_ms = refill.ends_ms(now).max(self.served_ms).min(self.ends_ms);
        let spared_ms = self.ends_ms.saturating_sub(ends_ms);
        Self { ends_ms, forgotten_ms: self.forgotten_ms.saturating_sub(spared_ms), ..self }
    }

    pub fn encode(&self, out: &mut Writer) {
        out.instant(self.ends_ms).instant(self.forgotten_ms).varint(self.length_ms);
        out.instant(self.served_ms);
    }

    pub fn decode(input: &mut Reader) -> Option<Self> {
        Some(Self {
            ends_ms: input.instant()?,
            forgotten_ms: input.instant()?,
            length_ms: input.varint()?,
            served_ms: input.instant()?,
        })
    }
}
