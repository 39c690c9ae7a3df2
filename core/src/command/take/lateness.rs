//! A waiter's grant is dated at its turn, and not at the moment when the store got round to it.
//!
//! A timer fires a millisecond or two late. A bucket with a small burst would be full meanwhile, and
//! lose that time's refill at every grant: half of its rate at 700 a second.

use super::request::Take;
use super::route;
use crate::command::Reply;
use crate::key::{Key, Role, Snapshot, Transaction, Writes};
use crate::limit::Count;
use crate::{NS_PER_MS, Result, Time};

/// A turn that is longer ago is lost, so that waiters don't all go at once after a pause.
const MOST_LATE_NS: u64 = 5 * NS_PER_MS;

#[cold]
pub fn decide(take: &Take, since: Time, on: &mut Transaction<impl Snapshot>) -> Result<Reply> {
    let now = on.now;
    let earliest = since.max(Time(now.ns().saturating_sub(MOST_LATE_NS))).min(now);
    let writes = &mut Writes::default();
    let mut look = Transaction { now: earliest, is_read_only: true, writes, ..*on };
    if let Some(turn) = look.on_keys(|keys| Ok(turn_of(take, keys)))?.filter(|turn| *turn < now) {
        on.now = turn;
        let reply = route::decide(take, on)?;
        if !reply.decisions().iter().any(|decision| decision.reason.refuses()) {
            return Ok(reply);
        }
        on.now = now;
        *on.writes = Writes::default();
    }
    route::decide(take, on)
}

/// When every bucket came to have the cost. `None` if none was short of it, or if the grant can't be
/// dated back: a log is exact to the millisecond, and a missing key may have expired since.
fn turn_of(take: &Take, keys: &[Key]) -> Option<Time> {
    let mut turn = None;
    for (key, request) in keys.iter().zip(&take.keys) {
        key.stored_version?;
        for usage in key.counts.in_role(Role::Enforced) {
            match &usage.count {
                Count::Sliding(..) => return None,
                Count::Gcra(rule, debt) => {
                    if let wait_ns @ 1.. = rule.ns_until_it_has(request.cost, *debt)? {
                        turn = turn.max(Some(Time(key.now().ns().saturating_add(wait_ns))));
                    }
                }
                _ => {}
            }
        }
    }
    keys.iter().map(Key::now).chain([turn?]).max()
}
