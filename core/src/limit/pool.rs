//! `total`, `wallet`, `concurrent` and `stock`: units that time never gives back, but an expired hold
//! does.

use super::{Charge, Meter, add_used};
use crate::{Time, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum PoolKind {
    Total,
    Wallet,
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
    /// All that it has is credit.
    pub const WALLET: Self = Self { kind: PoolKind::Wallet, count: 0 };
    pub const TOTAL_OF_NOTHING: Self = Self { kind: PoolKind::Total, count: 0 };

    /// Whether this stored pool is the one that `asked` stands for, though the two differ. `stock`
    /// names no count, and `total 0` is another way to write `wallet`.
    pub(super) fn also_answers_to(&self, asked: &Self) -> bool {
        match self.kind {
            PoolKind::Stock => asked.kind == PoolKind::Stock,
            PoolKind::Wallet => *asked == Self::TOTAL_OF_NOTHING,
            PoolKind::Total | PoolKind::Concurrent => false,
        }
    }
}

impl Meter for Pool {
    type Used = u64;

    fn name(&self) -> &'static str {
        self.kind.name()
    }

    fn figures(&self) -> String {
        match self.kind {
            PoolKind::Stock | PoolKind::Wallet => String::new(),
            PoolKind::Total | PoolKind::Concurrent => self.count.to_string(),
        }
    }

    fn capacity_mut(&mut self) -> &mut u64 {
        &mut self.count
    }

    fn period_ms(&self) -> Option<u64> {
        None
    }

    fn used(&self, used: &u64) -> u64 {
        *used
    }

    fn advance(&self, _used: &mut u64, _from: Time, _now: Time) {}

    fn wait_until_used(&self, used: &u64, units: u64, _now: Time) -> Wait {
        if *used <= units { Wait::NONE } else { Wait::Never }
    }

    fn charge(&self, used: &mut u64, units: u64, _now: Time) {
        *used = add_used(*used, units);
    }

    fn refund(&self, used: &mut u64, units: u64, _charge: Charge, _now: Time) {
        *used = used.saturating_sub(units);
    }
}

impl PoolKind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it counts real things, which can be neither forced nor carried to another rule.
    pub fn counts_real_things(self) -> bool {
        matches!(self, Self::Concurrent | Self::Stock)
    }
}
