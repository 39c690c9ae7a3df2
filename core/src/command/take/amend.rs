//! AMEND: a hold's cost becomes another. `charge.rs` has already charged any increase. This counts
//! that as held, or refunds a decrease, and then replaces the hold's record.

use super::request::IdOptions;
use crate::key::{Counts, Key, Record, billing, refunds};
use crate::{Quoted, Result, invalid};

/// `added` is the record of the difference, with the hold's new cost, deadline and KEEP.
#[cold]
pub fn apply(key: &mut Key, options: &IdOptions, added: &Record) -> Result<()> {
    let Some(hold) = key.holds().recall(options.id)? else { return Ok(()) };
    let amended = match added.granted {
        0 => refunds::shrink_hold(key, &hold, added.cost),
        _ => {
            key.counts.count_in(added);
            let (id, advice) = (Quoted(options.id), "settle it, and take the rest under a new id");
            joined(&hold, added, &key.counts).ok_or_else(|| {
                invalid!("the limit has changed twice under id {id}, so it can't grow; {advice}")
            })?
        }
    };
    // A booked turn is for the units that were booked, and can't be given up in part.
    let booked_place = if amended.granted == hold.granted { hold.booked_place } else { 0 };
    let Record { ends_ms, keep, .. } = *added;
    let paid = billing::note_change(key, &hold, &amended);
    let renewed = Record { ends_ms, keep, booked_place, paid, ..amended };
    key.ids.replace(options.id, &hold, &renewed, key.clock.now());
    Ok(())
}

/// A record keeps its first charge and one top-up, each with a date. A further top-up therefore merges
/// two neighbouring parts under the earlier date, and the pair is chosen that loses least by that.
/// `None` if neither pair was charged to the same rules.
fn joined(hold: &Record, added: &Record, counts: &Counts) -> Option<Record> {
    let first = hold.first_part();
    let Some(top_up) = hold.top_up_part() else {
        // The date of a charge means nothing to a pool.
        let has_only_pools = counts.iter().all(|usage| usage.count.pool_kind().is_some());
        return Some(match first.merged_with(added) {
            _ if first.granted == 0 => added.with_top_up(None),
            Some(whole) if has_only_pools => whole.with_top_up(None),
            _ => first.with_top_up(Some(*added)),
        });
    };
    let earlier_two = first.merged_with(&top_up).map(|both| both.with_top_up(Some(*added)));
    let later_two = top_up.merged_with(added).map(|both| first.with_top_up(Some(both)));
    let between = first.charged_at.ms() + 1..=top_up.charged_at.ms();
    let mut windows = counts.iter().filter_map(|usage| usage.count.window());
    match windows.any(|window| between.contains(&window.opened_ms)) {
        true => later_two.or(earlier_two),
        false => earlier_two.or(later_two),
    }
}
