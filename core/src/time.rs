//! Instants, waits and their units.

pub const NS_PER_MS: u64 = 1_000_000;
pub const NS_PER_S: u64 = 1_000_000_000;

/// A reading of the wall clock, in Unix nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    pub const fn from_ms(ms: u64) -> Self {
        Self(ms.saturating_mul(NS_PER_MS))
    }

    pub const fn ns(self) -> u64 {
        self.0
    }

    /// The Unix millisecond that this instant falls in.
    pub const fn ms(self) -> u64 {
        self.0 / NS_PER_MS
    }

    /// Zero if `earlier` is in fact later.
    pub const fn ns_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A key's own clock. It never goes back: if the wall clock does, the key waits for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    now: Time,
    /// How far the wall clock is behind.
    lag_ms: u64,
}

impl Clock {
    pub const fn at(now: Time) -> Self {
        Self { now, lag_ms: 0 }
    }

    pub const fn now(self) -> Time {
        self.now
    }

    /// Follows the wall clock, and returns the time that it showed before.
    pub fn advance(&mut self, wall: Time) -> Time {
        if wall < self.now {
            self.lag_ms = self.now.ns_since(wall).div_ceil(NS_PER_MS);
            return self.now;
        }
        std::mem::replace(&mut self.now, wall)
    }

    /// A wait on this clock, as one on the caller's.
    pub fn for_caller(self, wait: Wait) -> Wait {
        match wait {
            Wait::Ms(ms @ 1..) => Wait::Ms(ms.saturating_add(self.lag_ms)),
            _ => wait,
        }
    }
}

/// How long until something happens. `Never` is longer than any number of milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Ms(u64),
    Never,
}

impl Wait {
    pub const NONE: Self = Self::Ms(0);

    /// Whether there is no need to wait.
    pub const fn is_none(self) -> bool {
        matches!(self, Self::NONE)
    }

    /// As [`Wait::until`], for a time that is `u64::MAX` if it never comes.
    pub const fn until_deadline(at_ms: u64, now: Time) -> Self {
        if at_ms == u64::MAX { Self::Never } else { Self::until(at_ms, now) }
    }

    pub const fn until(at_ms: u64, now: Time) -> Self {
        Self::Ms(at_ms.saturating_sub(now.ms()))
    }

    /// The Unix millisecond at which a wait that starts `now` is over.
    pub const fn ends_ms(self, now: Time) -> u64 {
        match self {
            Self::Ms(ms) => now.ms().saturating_add(ms),
            Self::Never => u64::MAX,
        }
    }

    /// As a reply gives it: -1 for never.
    pub fn as_reply(self) -> i64 {
        match self {
            Self::Ms(ms) => ms.try_into().unwrap_or(i64::MAX),
            Self::Never => -1,
        }
    }
}

/// What a write does to the key's expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Keep,
    AtMs(u64),
    Never,
}
