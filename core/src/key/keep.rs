//! How long a key remembers an id.

use crate::limit::Unit;

/// A payment's notice can come again for days, so an id that moves money or goods lasts that long
/// unless the call gives `KEEP`. That must not fill a key sooner than a short time would. So such an
/// id is sure of only the usual five minutes, and after those gives way if its key is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Keep {
    /// How long it lasts while there is room; 0 for no longer than `ms`.
    pub lasting_days: u8,
    /// How long it lasts whatever happens.
    pub ms: u64,
}

impl Keep {
    /// This covers a client's retries.
    pub const DEFAULT: Self = Self::exactly(300_000);
    /// For a take of stock, on all of its keys.
    pub const ORDER: Self = Self { lasting_days: 7, ..Self::DEFAULT };
    /// For `CL.CREDIT` and `CL.STOCK ADD`.
    pub const ADJUSTMENT: Self = Self { lasting_days: 30, ..Self::DEFAULT };

    pub const fn exactly(ms: u64) -> Self {
        Self { lasting_days: 0, ms }
    }

    /// Whether a call has asked for another time than the default.
    pub fn is_chosen(self) -> bool {
        self.ms != Self::DEFAULT.ms
    }

    pub fn lasting_ms(self) -> u64 {
        u64::from(self.lasting_days) * Unit::Day.longest_ms()
    }
}
