//! What each key's actual cost is, when a settle or a refund names one cost for several keys.

use super::PerKey;
use super::chain_ending::{ChainEnding, unchanged_cost};
use crate::key::{Key, Record};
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
        let ending = ChainEnding {
            cost: chain.first().copied().unwrap_or(0),
            is_settle,
            keys_in_call: keys.len(),
        };
        ending.share_out(keys.get(places).unwrap_or_default(), records, &mut shares)?;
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
