//! Keeping a key's history and its expiring credits in step with what each take costs. The counts
//! have been charged or refunded by then, and are not touched here.

use super::{History, Key, Paid, Part, Record, Status};
use crate::Time;
use crate::limit::Calendar;

/// Starts the key's history if the call asks for one, or makes it follow the call's calendar.
pub fn keep_history(key: &mut Key, (calendar, windows): (Calendar, u16)) {
    let now = key.now();
    let history = key.history.get_or_insert_with(|| History::new(calendar, windows, now).into());
    history.follow(calendar, windows, now);
}

/// For a new take of `units`. Returns what its record must say of the credits that paid.
#[inline(always)]
pub fn note_take(key: &mut Key, units: u64, is_held: bool) -> Paid {
    if key.history.is_none() && key.counts.expiring().is_empty() {
        return Paid::default();
    }
    let now = key.now();
    correct_history(key, now, 0, units);
    if is_held {
        return key.counts.hold_expiring(units);
    }
    key.counts.change_expiring(now, |credits| credits.spend(units)).unwrap_or_default()
}

fn correct_history(key: &mut Key, charged_at: Time, from: u64, to: u64) {
    if let Some(history) = key.history.as_mut().filter(|_| from != to) {
        history.correct(charged_at, from, to);
        // The counts say whether the key is written, and under `off` nothing else has changed them.
        key.counts.change();
    }
}

/// For a take that is amended, settled, released or refunded. Returns the same as [`note_take`].
pub fn note_change(key: &mut Key, before: &Record, after: &Record) -> Paid {
    let now = key.now();
    let cost =
        |take: &Record| if take.status == Status::Released { 0 } else { take.present_cost() };
    correct_history(key, after.charged_at, cost(before), cost(after));
    let paid = key.counts.change_expiring(now, |credits| {
        let paid = match before.status {
            // The wallet took the units back when the hold expired.
            Status::Expired => credits.spend(cost(after)),
            Status::Held => {
                let held = credits.count_out_hold(&before.paid, now);
                credits.change_cost(&held, cost(before), cost(after), now)
            }
            _ => credits.change_cost(&before.paid, cost(before), cost(after), now),
        };
        match (before.status, after.status) {
            (_, Status::Held) => credits.count_in_hold(&paid),
            (Status::Held | Status::Expired, Status::Settled(actual)) => {
                return credits.trade_for_sooner(&paid, actual);
            }
            _ => {}
        }
        paid
    });
    paid.unwrap_or_default()
}

/// For `units` that come back with no id. They are taken for the latest use.
pub fn note_return(key: &mut Key, units: u64) {
    let now = key.now();
    if let Some(history) = &mut key.history {
        history.correct(now, units, 0);
    }
    key.counts.change_expiring(now, |credits| {
        if let Some(expires_ms) = credits.credits.first().map(|soonest| soonest.expires_ms) {
            credits.add(Part { expires_ms, units }, now);
        }
    });
}
