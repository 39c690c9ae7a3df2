//! What has rolled over into a window, through a change of limit. `limit/calendar.rs` has the rest.

use super::{Counts, Usage};
use crate::Time;
use crate::limit::Count;

/// For a key that was given its plan before its first call. Its idle windows count from `since`.
pub(super) fn begin(first: &mut [Usage], since: Time, now: Time) {
    for usage in first.iter_mut().filter(|usage| usage.count.rolls_over()) {
        usage.count = Count::new(&usage.count.rule());
        usage.count.charge(0, since);
        usage.count.advance(since, now);
    }
}

/// Each `new` calendar gets what the old one of its unit was given. What it leaves unused then rolls
/// over under its own terms.
pub(super) fn follow(new: &mut [Usage], old: &Counts, now: Time) {
    for heir in new.iter_mut().filter(|usage| matches!(usage.count, Count::Calendar(..))) {
        let rule = heir.count.rule();
        let giver = old.deciding().find(|giver| giver.count.rule().has_kind_and_period_of(&rule));
        let carried_before = heir.count.carried();
        if let (Count::Calendar(_, window), Some(giver)) = (&mut heir.count, giver) {
            window.carried = giver.count.carried();
        }
        if heir.forgiven.is_overflow {
            // A remembered rule stopped counting when it was full. What it missed comes out of its gain.
            let gained = heir.count.carried().saturating_sub(carried_before);
            let counted = heir.forgiven.units.min(gained).min(heir.available());
            if counted > 0 {
                heir.count.charge(counted, now);
                heir.forgiven.units -= counted;
            }
        }
        if heir.count.has_rollover() {
            // Idle windows count from the first that is open.
            heir.count.charge(0, now);
        }
    }
}
