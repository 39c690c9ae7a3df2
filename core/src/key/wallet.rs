//! How a key becomes a wallet. From then on it has that one rule, and no override.
//!
//! `total 0` is another way to write `wallet`, on a key that has been credited. On any other key it
//! is a total like the rest, with which an operator can shut a key for a while.

use super::{Forgiven, Key, Role, Usage, change};
use crate::Result;
use crate::limit::{Count, Limit, Pool, PoolKind};
use crate::policy::CallLimit;

fn is_total(usage: &&Usage) -> bool {
    usage.count.pool_kind() == Some(PoolKind::Total)
}

/// Whether the call's own text stands for this key's wallet.
pub fn is_meant(asked: &CallLimit, key: &Key) -> bool {
    let is_credited = || key.counts.iter().any(|usage| is_total(&usage) && usage.credit > 0);
    asked.may_mean_wallet
        && (asked.written.as_deref().is_some_and(Limit::is_wallet)
            || key.counts.is_wallet()
            || is_credited())
}

/// Makes a wallet of the key, unless it is one. It is an error if the key is in use for another
/// purpose, since the wallet would wipe those counts out and refuse those calls.
pub fn open(key: &mut Key, asked: &CallLimit) -> Result<()> {
    if key.counts.is_wallet() {
        return Ok(());
    }
    // These are the signs that the key's rules are only standing in for the wallet.
    let was_meant = key.controls.has_rules_of_override
        || asked.name.is_some()
        || key.counts.iter().any(|usage| is_total(&usage));
    if !was_meant || key.counts.pool_kind().is_some_and(PoolKind::counts_real_things) {
        change::ensure_can_become(key, &Limit::of_pool(Pool::WALLET))?;
    }
    key.counts.is_changed |= !key.counts.is_idle();
    convert(key);
    Ok(())
}

/// A key that was stored with credit for `total 0`, and has no other total, is a wallet, whatever
/// rules are in force beside that.
#[inline(always)]
pub(super) fn recognize(key: &mut Key) {
    let is_wallet = |usage: &Usage| {
        usage.credit > 0 && usage.role != Role::Trial && usage.count.rule().is_total_of_nothing()
    };
    if key.counts.iter().any(is_wallet) && key.counts.iter().filter(is_total).count() == 1 {
        convert(key);
    }
}

/// The wallet goes on from the key's total, if it has one, with the same unspent credit or debt.
#[cold]
fn convert(key: &mut Key) {
    let totals = key.counts.iter().filter(is_total);
    let total = totals
        .filter(|total| total.credit > 0 || total.role != Role::Trial)
        .max_by_key(|total| (total.credit > 0, total.count.capacity() == 0, total.is_in_force()));
    let mut wallet = total.cloned().unwrap_or_default();
    let used = wallet.count.used();
    let free_units = wallet.count.capacity();
    wallet.count = Count::Pool(Pool::WALLET, used);
    // A wallet has no units of its own, so those that were used count as paid in.
    wallet.credit += used.min(free_units);
    wallet.role = Role::Enforced;
    wallet.was_trial = false;
    wallet.incomplete_until_ms = 0;

    // Refunding a take that the wallet never paid for would make money.
    let has_unpaid_takes = total.is_none() || wallet.forgiven.is_overflow;
    if has_unpaid_takes && !key.ids.is_empty() {
        key.counts.era = key.counts.era.saturating_add(1);
        wallet.since_era = key.counts.era;
        wallet.held = 0;
        wallet.copied = None;
    }
    wallet.forgiven = Forgiven::default();
    key.counts.keep_only(wallet);
    (key.locks, key.bookings) = Default::default();
    key.idle_plans.0.clear();
    key.controls.overrides.clear();
    key.controls.has_rules_of_override = false;
    key.controls.factor_in_rules = None;
}
