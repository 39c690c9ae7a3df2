//! Controls, mixed with changes of limit, holds and refunds, on a quota whose figures are exact.

use super::World;
use super::auditor::{held, limit};
use super::world::inline;
use crate::command::take::{Form, Mode, TakeOptions};
use crate::policy::Source;
use crate::reason::Reason;
use crate::simulation::Ending;
use crate::simulation::testing::{NOW, each_seed};
use crate::time::{NS_PER_MS, Wait};
use std::collections::BTreeSet;

const QUOTA: u64 = 20;

/// What the quota must show, and until when each control lasts.
#[derive(Default)]
struct Books {
    credit: u64,
    used: u64,
    /// Granted under another limit while the quota was spent.
    beyond: u64,
    /// The cost of each hold whose charge is still in the count.
    holds: Vec<([u8; 1], u64)>,
    suspended_until_ms: u64,
    overridden_until_ms: u64,
}

impl Books {
    fn left(&self) -> u64 {
        QUOTA + self.credit - self.used
    }

    fn charge(&mut self, units: u64) {
        let fitting = units.min(self.left());
        (self.used, self.beyond) = (self.used + fitting, self.beyond + units - fitting);
    }

    fn refund(&mut self, units: u64) {
        let beyond = units.min(self.beyond);
        (self.used, self.beyond) = (self.used - (units - beyond), self.beyond - beyond);
    }
}

#[test]
fn a_credit_is_spent_once_and_each_control_ends_on_time() {
    let mut seen = BTreeSet::new();
    each_seed(600, |random| {
        let quota = limit(
            random.choice(["total 20", "calendar 20/year", "fixed 20/9h and 999/1s"]).unwrap(),
        );
        let (other, asked) = (limit("sliding 99999/1s"), inline(&quota));
        let mut world = World::new(1, NOW).with_most_inline(random.choice([0, 4, 16]).unwrap());
        let mut books = Books::default();
        for step in 0..150 {
            world.pass_ns(random.u64(..400) * NS_PER_MS);
            let (now_ms, length_ms, id) = (world.now.ms(), random.u64(1..2_000), [step]);
            let (is_suspended, is_overridden) =
                (now_ms < books.suspended_until_ms, now_ms < books.overridden_until_ms);
            // A quota that counts nothing is not remembered, so it stays in force until it does.
            let may_leave =
                books.used > 0 && books.holds.iter().map(|hold| hold.1).sum::<u64>() < books.used;
            match random.u8(..24) {
                0 => {
                    books.suspended_until_ms = books.suspended_until_ms.max(now_ms + length_ms);
                    let left = world.change(|keys| Ok(keys[0].suspend(Wait::Ms(length_ms))));
                    assert_eq!(left, Ok((books.suspended_until_ms - now_ms).into()));
                }
                1 => {
                    assert_eq!(
                        world.change(|keys| Ok(keys[0].controls.resume())),
                        Ok(is_suspended)
                    );
                    books.suspended_until_ms = 0;
                }
                2 if may_leave => {
                    world
                        .change(|keys| keys[0].set_override(other.clone(), Wait::Ms(length_ms)))
                        .unwrap();
                    books.overridden_until_ms = now_ms + length_ms;
                }
                3 if !is_overridden => {
                    world.take(&[(&quota, 0)], &TakeOptions::of(Mode::Refuse)).unwrap();
                    world.change(|keys| keys[0].reset()).unwrap();
                    let held = books.holds.iter().map(|hold| hold.1).sum::<u64>();
                    let credit = books.credit.min((books.left() + held).min(QUOTA + books.credit));
                    books = Books {
                        credit,
                        suspended_until_ms: books.suspended_until_ms,
                        ..Books::default()
                    };
                }
                4..8 if !is_overridden => {
                    let delta = random.i64(-6..9);
                    let fits = delta >= 0 || delta.unsigned_abs() <= books.credit.min(books.left());
                    books.credit = books.credit.saturating_add_signed(if fits { delta } else { 0 });
                    let reasons =
                        if fits { [Reason::Ok, Reason::Replayed] } else { [Reason::Limited; 2] };
                    for reason in reasons {
                        let said = world
                            .change(|keys| keys[0].credit(&asked, delta, Some(&id), 300_000))
                            .unwrap();
                        let (is_refused, limit, left) =
                            (u8::from(reason.refuses()), QUOTA + books.credit, books.left());
                        assert_eq!(
                            said.to_string(),
                            format!("[{is_refused}, {limit}, {left}, {}]", reason.name())
                        );
                    }
                }
                8..11 if !books.holds.is_empty() => {
                    let (id, cost) = books.holds.swap_remove(random.usize(..books.holds.len()));
                    assert_eq!(
                        world.end(&id, Ending::Settle([cost - 1][..].into())),
                        Ok(Reason::Ok)
                    );
                    assert!(!world.end(&id, Ending::Refund([0][..].into())).unwrap().refuses());
                    books.refund(cost);
                }
                _ => {
                    let (cost, is_held, is_elsewhere) =
                        (random.u64(1..4), random.bool(), may_leave && random.u8(..4) == 0);
                    let terms = if is_held {
                        held(&id, 3_600_000, 3_600_000)
                    } else {
                        TakeOptions::of(Mode::Refuse)
                    };
                    let terms = TakeOptions { form: Form::Detail, ..terms };
                    let said = world
                        .take(&[(if is_elsewhere { &other } else { &quota }, cost)], &terms)
                        .unwrap()
                        .remove(0);
                    let expected = match () {
                        () if is_suspended => Reason::Suspended,
                        () if is_overridden || is_elsewhere || cost <= books.left() => Reason::Ok,
                        () => Reason::Limited,
                    };
                    assert_eq!(said.reason, expected, "{quota} at step {step}");
                    assert_eq!(said.detail.unwrap().source == Source::Override, is_overridden);
                    assert!(
                        !is_suspended || said.wait >= Wait::Ms(books.suspended_until_ms - now_ms)
                    );
                    books.charge(said.granted);
                    books.holds.extend((is_held && said.granted > 0).then_some((id, cost)));
                    seen.insert((said.reason, is_overridden));
                }
            }
        }
    });
    assert_eq!(seen.len(), 5, "{seen:?}");
}
