//! What each key's actual cost is, when a settle or a refund names one cost for several keys.

use super::PerKey;
use crate::key::{Key, Record, Role, Status, Usage};
use crate::{Quoted, Result, ensure};

/// Among actual costs, this stands for `rest`. No cost is as large.
pub const REST: u64 = u64::MAX;

/// Whether [`of_each_key`] has anything to do.
pub fn are_needed(actuals: &[u64], keys: &[Key]) -> bool {
    actuals.len() < keys.len() || actuals.contains(&REST)
}

/// A number for each key, from `actuals` that are one for all keys or have `rest` among them.
#[cold]
pub fn of_each_key(
    actuals: &[u64],
    id: &[u8],
    keys: &mut [Key],
    is_settle: bool,
) -> Result<PerKey<u64>> {
    let mut records = Vec::new();
    for (place, key) in keys.iter_mut().enumerate() {
        let record = key.holds().count_out_expired().and_then(|_| key.holds().recall(id));
        records.push(record.map_err(|error| error.at_key(place))?);
    }
    if records.contains(&None) {
        // The call will be refused for the key that doesn't know the id, whatever the costs are.
        let cost =
            |record: &Option<Record>| record.map_or(0, |known| unchanged_cost(&known, is_settle));
        return Ok(records.iter().map(cost).collect());
    }
    let records: Vec<_> = records.into_iter().flatten().collect();
    let actuals = match actuals {
        [only] => spelled_out(*only, id, &records)?,
        _ => actuals.into(),
    };
    let mut shares = PerKey::new();
    let mut first = 0;
    for chain in actuals.chunk_by(|_, next| *next == REST) {
        let places = first..first + chain.len();
        first = places.end;
        let records = records.get(places.clone()).unwrap_or_default();
        if chain.len() > 1 {
            ensure_order_of_take(records, id)?;
        }
        let keys = keys.get(places).unwrap_or_default().iter().zip(records);
        let standings: Vec<_> =
            keys.map(|(key, record)| standing(key, record, is_settle)).collect();
        share_out(chain.first().copied().unwrap_or(0), &standings, &mut shares);
    }
    Ok(shares)
}

/// One cost for several keys is that of their chain, or that of each if they all held the same.
fn spelled_out(actual: u64, id: &[u8], records: &[Record]) -> Result<PerKey<u64>> {
    let Some(first) = records.first() else { return Ok(PerKey::new()) };
    if records.iter().all(|record| record.link.is_in_chain_of(first.link)) {
        return Ok((0..records.len())
            .map(|place| if place == 0 { actual } else { REST })
            .collect());
    }
    let held_the_same = |record: &Record| {
        !record.link.is_in_chain()
            && record.granted == first.granted
            && record.cost == first.granted
    };
    ensure!(
        records.iter().all(held_the_same),
        "the keys of id {} are not one chain and didn't all hold the same; give an actual cost for each key",
        Quoted(id)
    );
    Ok(PerKey::from_elem(actual, records.len()))
}

/// The keys of a chain must all be there, in their order, or the wrong one would pay first.
fn ensure_order_of_take(chain: &[Record], id: &[u8]) -> Result<()> {
    let Some(link) = chain.iter().map(|record| record.link).find(|link| link.is_in_chain()) else {
        return Ok(());
    };
    let places =
        chain.iter().map(|record| record.link.is_in_chain_of(link).then_some(record.link.place));
    ensure!(
        places.eq((link.first..=link.last).map(Some)),
        "id {} was taken from other keys or in another order; name its chain as the take did",
        Quoted(id)
    );
    Ok(())
}

/// What a key has paid for an id, and how much more it could.
struct Standing {
    paid: u64,
    spare: u64,
}

fn standing(key: &Key, record: &Record, is_settle: bool) -> Standing {
    let available = key.counts.in_role(Role::Enforced).map(Usage::available).min();
    let available = available.filter(|_| record.era.is_some()).unwrap_or(u64::MAX);
    let is_stock = key.counts.stock().is_some();
    let (paid, spare) = match record.status {
        // A pool has taken an expired hold back, and others may have used its units.
        Status::Expired if key.counts.pool().is_some_and(|pool| record.is_in(pool)) => {
            (record.granted.min(available), available.saturating_sub(record.granted))
        }
        Status::Held | Status::Expired if !is_stock => (record.granted, available),
        _ => (unchanged_cost(record, is_settle), 0),
    };
    Standing { paid, spare }
}

/// The cost at which a settle or a refund would be a repeat, or would change nothing.
fn unchanged_cost(record: &Record, is_settle: bool) -> u64 {
    match record.status {
        Status::Settled(first) if is_settle => first,
        _ => record.present_cost(),
    }
}

/// Shares the cost of a chain among its keys. Less than they have paid comes off the last key first.
/// More is taken down the chain again, and the last key gets whatever is left.
fn share_out(cost: u64, chain: &[Standing], shares: &mut PerKey<u64>) {
    let mut unpaid = cost;
    let mut extra = chain.iter().fold(cost, |extra, key| extra.saturating_sub(key.paid));
    for key in chain.iter().take(chain.len().saturating_sub(1)) {
        let more = extra.min(key.spare);
        let share = unpaid.min(key.paid.saturating_add(more));
        extra -= more;
        unpaid -= share;
        shares.push(share);
    }
    shares.push(unpaid);
}
