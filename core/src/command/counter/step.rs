//! One step of a bounded counter.

use super::Number;
use crate::reason::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

#[derive(Clone, Debug)]
pub struct Step<N> {
    pub direction: Direction,
    /// Never negative.
    pub size: N,
    /// The ceiling of a step up, or the floor of a step down.
    pub bound: Option<N>,
    pub saturate: bool,
    /// Where a missing key starts. `None` refuses one.
    pub init: Option<N>,
    pub if_equal: Option<N>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Moved<N> {
    pub reason: Reason,
    /// Whether the key did.
    pub existed: bool,
    pub before: N,
    pub after: N,
    /// How far the value moves. Never negative.
    pub applied: N,
}

impl<N: Number> Moved<N> {
    /// What is left of a step when another key of its batch refuses.
    pub fn withdrawn(self) -> Self {
        Self { after: self.before.clone(), applied: N::ZERO, ..self }
    }
}

impl<N: Number> Step<N> {
    #[inline(always)]
    pub fn apply(&self, stored: Option<N>) -> Moved<N> {
        let existed = stored.is_some();
        let unmoved = |reason, value: N| Moved {
            reason,
            existed,
            before: value.clone(),
            after: value,
            applied: N::ZERO,
        };
        let Some(before) = stored.or_else(|| self.init.clone()) else {
            return unmoved(Reason::Missing, N::ZERO);
        };
        if self.if_equal.as_ref().is_some_and(|expected| *expected != before) {
            return unmoved(Reason::Mismatch, before);
        }
        // A value that is past the bound has no room, and is not pulled back.
        let room = self.bound.as_ref().map(|bound| match self.direction {
            Direction::Up => bound.minus(&before).max(N::ZERO),
            Direction::Down => before.minus(bound).max(N::ZERO),
        });
        let (reason, applied) = match room.filter(|room| *room < self.size) {
            None => (Reason::Ok, self.size.clone()),
            Some(room) if self.saturate && room != N::ZERO => (Reason::Partial, room),
            Some(_) => return unmoved(Reason::Limited, before),
        };
        let after = match self.direction {
            Direction::Up => before.plus(&applied),
            Direction::Down => before.minus(&applied),
        };
        Moved { reason, existed, before, after, applied }
    }
}
