//! `total`, `concurrent` and `stock`: units that time never gives back, but an expired hold does.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    Total,
    Concurrent,
    Stock,
}

/// For `stock`, `count` is available + held + sold, and the units in use are held + sold. A
/// shortfall is more in use than `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    pub kind: PoolKind,
    pub count: u64,
}

impl Pool {
    /// As a limit asks for it: only the key knows how much stock there is.
    pub const STOCK: Self = Self { kind: PoolKind::Stock, count: 0 };
}

impl PoolKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Total => "total",
            Self::Concurrent => "concurrent",
            Self::Stock => "stock",
        }
    }

    /// Whether it counts real things, which can be neither forced nor carried to another rule.
    pub fn is_strict(self) -> bool {
        matches!(self, Self::Concurrent | Self::Stock)
    }

    /// Whether the key's expiry is the user's business.
    pub fn is_lasting(self) -> bool {
        matches!(self, Self::Total | Self::Stock)
    }
}
