//! A limit: up to five rules, each with its options.

use super::{Calendar, Lockout, Pool, PoolKind, Rule, Spelled};
use std::fmt;

pub const MAX_RULES: usize = 5;
/// The most windows that a key's history has: two months of days. Every take checks and replicates
/// all of them, and 400 would make it a quarter dearer.
pub const MAX_HISTORY: u16 = 62;

/// A rule and the options that follow it. A key doesn't store these options with its counts: each
/// call brings its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clause {
    pub rule: Rule,
    pub shadow: bool,
    pub lockout: Option<Lockout>,
    pub warmup_ms: Option<u64>,
    /// How many windows of a `calendar` the key is to keep the use of.
    pub history: Option<u16>,
    /// Whether a `calendar` has `tz=`, `day=`, `at=` or `from=`, and yet only their defaults. It then keeps
    /// those in the place of a rule that has others.
    pub insists_on_utc: bool,
}

/// The clauses are in the order written. `off` has none, and a pool is always the only one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub clauses: Vec<Clause>,
    /// Whether it was written `off shadow`, which means the same as `off`.
    pub is_off_on_trial: bool,
}

impl Clause {
    /// With no options.
    pub fn plain(rule: Rule) -> Self {
        Self {
            rule,
            shadow: false,
            lockout: None,
            warmup_ms: None,
            history: None,
            insists_on_utc: false,
        }
    }

    /// As a part of an override or a policy, where it matters whether the defaults were written.
    fn spelled_in_full(&self) -> String {
        if self.insists_on_utc { format!("{self} tz=UTC") } else { self.to_string() }
    }
}

impl Limit {
    pub fn of_pool(pool: Pool) -> Self {
        Self { clauses: vec![Clause::plain(Rule::Pool(pool))], is_off_on_trial: false }
    }

    pub fn is_off(&self) -> bool {
        self.clauses.is_empty()
    }

    pub fn pool_kind(&self) -> Option<PoolKind> {
        self.clauses.first()?.rule.pool_kind()
    }

    pub fn is_stock(&self) -> bool {
        self.pool_kind() == Some(PoolKind::Stock)
    }

    pub fn is_wallet(&self) -> bool {
        self.pool_kind() == Some(PoolKind::Wallet)
    }

    /// Whether it is `wallet`, or `total 0`, which means the same on a key that has been credited.
    pub fn may_mean_wallet(&self) -> bool {
        let is_empty_total = |clause: &Clause| clause.rule.is_total_of_nothing() && !clause.shadow;
        self.is_wallet() || self.clauses.iter().any(is_empty_total)
    }

    /// Whether any rule may refuse a take.
    pub fn is_enforced(&self) -> bool {
        self.clauses.iter().any(|clause| !clause.shadow)
    }

    pub fn has_trial(&self) -> bool {
        self.clauses.iter().any(|clause| clause.shadow)
    }

    pub fn rolls_over(&self) -> bool {
        self.clauses
            .iter()
            .any(|clause| matches!(clause.rule, Rule::Calendar(own) if own.rolls_over()))
    }

    /// Where the windows of the history begin that it asks for, and how many that keeps.
    pub fn history(&self) -> Option<(Calendar, u16)> {
        self.clauses.iter().find_map(|clause| match (clause.history, &clause.rule) {
            (Some(windows), Rule::Calendar(rule)) => Some((rule.boundaries(), windows)),
            _ => None,
        })
    }

    /// Whether MAXWAIT can book a turn: one `gcra` decides, whatever is on trial beside it.
    pub fn can_book(&self) -> bool {
        let is_enforced = self.is_enforced();
        let mut deciding = self.clauses.iter().filter(|clause| clause.shadow != is_enforced);
        deciding.next().is_some_and(|clause| clause.rule.is_gcra()) && deciding.next().is_none()
    }

    /// Equal for limits that mean the same, in whatever order their rules were written.
    pub fn meaning(&self) -> String {
        let mut clauses: Vec<_> = self.clauses.iter().map(Clause::spelled_in_full).collect();
        clauses.sort();
        if self.is_off() { self.to_string() } else { clauses.join(" and ") }
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.rule.fmt(out)?;
        if let Some(windows) = self.history {
            write!(out, " history={windows}")?;
        }
        if let Some(Lockout { min_ms, max_ms }) = self.lockout {
            write!(out, " lockout={}..{}", Spelled(min_ms), Spelled(max_ms))?;
        }
        if let Some(warmup_ms) = self.warmup_ms {
            write!(out, " warmup={}", Spelled(warmup_ms))?;
        }
        out.write_str(if self.shadow { " shadow" } else { "" })
    }
}

/// The limit's one canonical spelling.
impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let off = if self.is_off_on_trial { "off shadow" } else { "off" };
        let clauses =
            Vec::from_iter(self.clauses.iter().map(Clause::spelled_in_full)).join(" and ");
        out.write_str(if self.is_off() { off } else { &clauses })
    }
}
