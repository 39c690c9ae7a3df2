//! What has rolled over into a window, through a change of limit. `limit/calendar.rs` has the rest.

use super::{Counts, IdlePlans, Key, Usage};
use crate::Time;
use crate::limit::{Count, Windowed};

/// An override has begun or ended, and no call has come since to bring the key its new rules. The
/// windows that ended meanwhile must roll over under those, and not under the stored ones.
pub struct PendingChange {
    since: Time,
    /// The key's counts as they stood then.
    counts: Vec<Count>,
    /// What stands in for those if it had none.
    idle_plans: IdlePlans,
}

impl PendingChange {
    /// For a key that was written at `written`, and has not been advanced yet.
    pub(super) fn of(key: &Key, written: Time, now: Time) -> Option<Box<Self>> {
        let overrides = &key.controls.overrides;
        let ends = overrides.iter().map(|own| own.until_ms).filter(|&ends_ms| ends_ms <= now.ms());
        let since = match (ends.max(), key.idle_plans.last_change()) {
            (Some(ends_ms), _) => Time::from_ms(ends_ms).max(written),
            (None, Some(changed)) => changed,
            (None, None) if overrides.is_empty() == key.controls.has_rules_of_override => written,
            (None, None) => return None,
        };
        let advanced = |usage: &Usage| {
            let mut count = usage.count.clone();
            count.advance(written, since);
            count
        };
        let calendars = key.counts.deciding().filter(|usage| is_calendar(usage));
        let counts: Vec<_> = calendars.map(advanced).collect();
        let has_something_to_roll = key.counts.is_empty() || !counts.is_empty();
        has_something_to_roll
            .then(|| Self { since, counts, idle_plans: key.idle_plans.clone() }.into())
    }

    /// What has rolled over into `heir`. `None` if the key's own count still says that.
    fn carried_into(&self, heir: &Count, now: Time) -> Option<u64> {
        let Count::Calendar(calendar, _) = heir else { return None };
        let rule = heir.rule();
        let mut count =
            match self.counts.iter().find(|old| old.rule().has_kind_and_period_of(&rule)) {
                Some(old) => old.clone(),
                None if self.counts.is_empty() => {
                    Count::Calendar(*calendar, self.idle_plans.window_at(calendar, self.since))
                }
                None => return None,
            };
        count.charge(0, self.since);
        match count.window()? {
            ended if ended.ends_ms <= now.ms() => Some(calendar.window_after(ended, now).carried),
            open => self.counts.is_empty().then_some(open.carried),
        }
    }
}

fn is_calendar(usage: &Usage) -> bool {
    matches!(usage.count, Count::Calendar(..))
}

/// Each `new` calendar gets what the old one of its unit was given. What it leaves unused then rolls
/// over under its own terms.
pub(super) fn follow(new: &mut [Usage], old: &Counts, pending: Option<&PendingChange>, now: Time) {
    for heir in new.iter_mut().filter(|usage| is_calendar(usage)) {
        let rule = heir.count.rule();
        let giver = old.deciding().find(|giver| giver.count.rule().has_kind_and_period_of(&rule));
        let carried = pending.and_then(|pending| pending.carried_into(&heir.count, now));
        let carried = carried.or(giver.map(|giver| giver.count.carried()));
        let carried_before = heir.count.carried();
        if let (Count::Calendar(_, window), Some(carried)) = (&mut heir.count, carried) {
            window.carried = carried;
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
