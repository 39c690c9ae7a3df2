//! The lowest debt that a bucket has had since each of its takes.
//!
//! Here a bucket's debt is all that it has yet to refill, so a full bucket has none.
//!
//! Had a take cost less from the start, the bucket's debt would have been lower by that much ever
//! since, but never below nothing. So a refund gives back at most the lowest debt since the take.
//!
//! Debt only falls between charges, so its lows are the moments before them. A low that a later one
//! undercuts matters to no take. What is left is a staircase that rises towards the present.

use crate::Time;

/// With more steps than this, two are merged into the lower, so that a refund gives back less.
pub const MOST_STEPS: usize = 8;

/// For each take since the step before, and before `at`, the debt has been no lower than `debt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub at: Time,
    /// As [`crate::limit::Gcra::coarse`] gives it.
    pub debt: u64,
}

/// With no steps, nothing is known of the time before the key's last grant. That is also the whole
/// truth about a bucket that was full then, so most keys store none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lows {
    pub steps: Vec<Step>,
}

impl Lows {
    /// For a debt that has changed in some other way than by time, a charge or a refund. A booking
    /// does that until its turn, since an earlier take that had cost less would have moved the turn.
    pub fn forget_before(&mut self, at: Time) {
        let at = self.steps.last().map_or(at, |last| last.at.max(at));
        self.steps = vec![Step { at, debt: 0 }];
    }

    /// Notes the `debt` that a bucket has just before a grant.
    pub fn note(&mut self, debt: u64, last_grant: Time, now: Time) {
        if debt == 0 {
            return self.steps.clear();
        }
        // A further charge at one instant seldom begins lower than the first did.
        let last = self.steps.last().copied().unwrap_or(Step { at: last_grant, debt: 0 });
        if last.at >= now && last.debt <= debt {
            return;
        }
        if self.steps.is_empty() {
            self.steps.push(last);
        }
        while self.steps.pop_if(|last| last.debt >= debt).is_some() {}
        self.steps.push(Step { at: now, debt });
        if self.steps.len() > MOST_STEPS {
            self.merge_the_closest();
        }
    }

    /// A refund is small beside a high debt, so it is the ratio of two steps that counts.
    fn merge_the_closest(&mut self) {
        let (mut closest, mut highest_ratio) = (0, 0.0);
        for (place, (lower, higher)) in self.steps.iter().zip(self.steps.iter().skip(1)).enumerate()
        {
            let ratio = lower.debt as f32 / higher.debt as f32;
            if ratio > highest_ratio {
                closest = place;
                highest_ratio = ratio;
            }
        }
        let lower = self.steps.remove(closest);
        if let Some(merged) = self.steps.get_mut(closest) {
            merged.debt = lower.debt;
        }
    }

    /// The lowest debt before any grant that came after `at`, or `None` if none has.
    pub fn lowest_since(&self, at: Time, last_grant: Time) -> Option<u64> {
        match self.steps.is_empty() {
            true => (at < last_grant).then_some(0),
            false => self.steps.iter().find(|step| step.at > at).map(|step| step.debt),
        }
    }

    /// Rewrites the history as if the take at `at` had left `refund` less debt.
    pub fn lower(&mut self, at: Time, refund: u64) {
        let mut lowest_later = u64::MAX;
        for step in self.steps.iter_mut().rev() {
            if step.at > at {
                step.debt = step.debt.saturating_sub(refund);
            }
            step.debt = step.debt.min(lowest_later);
            lowest_later = step.debt;
        }
        // Of steps that are level, the latest says it all.
        self.steps.dedup_by(|later, earlier| {
            let is_level = later.debt == earlier.debt;
            if is_level {
                earlier.at = later.at;
            }
            is_level
        });
    }
}
