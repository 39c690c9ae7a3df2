//! `lockout`: spending the last unit shuts the key, for longer each time.

use crate::{Time, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lockout {
    pub min_ms: u64,
    pub max_ms: u64,
}

/// The length that the next lock doubles, and when that is forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doubling {
    pub length_ms: u64,
    pub forgotten_ms: u64,
}

/// A key's latest lock, kept for as long as the next one would double it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub ends_ms: u64,
    /// When its own length is over. It lasts longer only for want of a unit.
    pub served_ms: u64,
    pub doubling: Doubling,
    /// What this lock doubled, if a refund may yet lift it.
    pub previous: Option<Doubling>,
}

impl Lockout {
    /// `refill` is the wait until the limit has a unit again.
    pub fn lock(self, previous: Option<Doubling>, refill: Wait, now: Time) -> Lock {
        let doubled_ms = previous.map_or(0, |previous| previous.length_ms.saturating_mul(2));
        let length_ms = doubled_ms.min(self.max_ms).max(self.min_ms);
        // A limit that never refills refuses by itself, and a corrected one should not stay locked.
        let refill = if refill == Wait::Never { Wait::NONE } else { refill };
        let served_ms = Wait::Ms(length_ms).ends_ms(now);
        let ends_ms = served_ms.max(refill.ends_ms(now));
        let memory_ms = if self.max_ms > self.min_ms { self.max_ms } else { 0 };
        let doubling = Doubling { length_ms, forgotten_ms: ends_ms.saturating_add(memory_ms) };
        Lock { ends_ms, served_ms, doubling, previous }
    }
}

impl Lock {
    pub fn started_ms(&self) -> u64 {
        self.served_ms.saturating_sub(self.doubling.length_ms)
    }

    /// The lock as it stands if a refund or a raised limit has brought the next unit nearer.
    pub fn shortened(self, refill: Wait, now: Time) -> Self {
        let ends_ms = refill.ends_ms(now).max(self.served_ms).min(self.ends_ms);
        let spared_ms = self.ends_ms.saturating_sub(ends_ms);
        let forgotten_ms = self.doubling.forgotten_ms.saturating_sub(spared_ms);
        Self { ends_ms, doubling: Doubling { forgotten_ms, ..self.doubling }, ..self }
    }

    /// What the key would have if this lock had never started: the one before it, long over.
    pub fn lifted(self) -> Option<Self> {
        self.previous.map(|doubling| Self { ends_ms: 0, served_ms: 0, doubling, previous: None })
    }
}
