"""Prefetched units, and how many to ask for next."""

from dataclasses import dataclass
from math import inf
from time import monotonic

from .decision import Decision, Rule
from .keys import Key

# A batch is at most this fraction of the capacity, so that one process can't hoard the limit.
LARGEST_SHARE = 0.1
# Batches grow slowly, because a bucket takes back little of what a burst leaves unspent.
GROWTH = 1.25
# After a window has run dry, a process empties it at most this many times faster than it fills.
FASTEST_DRAIN = 5
LARGEST_COST = 10**15


@dataclass(slots=True, eq=False)
class Batch:
    """Units that the server has charged, and the decision that their spenders share."""

    decision: Decision
    id: Key | None = None
    asked: int = 0
    granted: int = 0
    left: int = 0
    asked_at: float = -inf
    arrived_at: float = -inf
    good_until: float = -inf

    def next_size(self, waiting: int, is_scarce: bool) -> int:
        """Enough for the `waiting` units, and for half of a batch's life at the recent pace.

        The pace leaves out the time that this batch took to arrive, since callers who wait for it
        ask for nothing more. That time also comes off the life of the next batch.
        """
        pace = (self.granted - self.left) / max(monotonic() - self.arrived_at, 1e-6)
        life = max(self.good_until - self.arrived_at, 0) if self.asked else 0
        size = min(waiting - 1 + pace * life / 2, self.asked * GROWTH + 1)
        if any(rule.enforced for rule in self.decision.rules):
            size = min(size, self.decision.limit * LARGEST_SHARE)
        if is_scarce:
            size = min(size, self._fair_size())
        return int(min(max(size, waiting), LARGEST_COST))

    def _fair_size(self) -> float:
        """A window frees its units as fast as they were taken, or all at once. Large batches
        would empty it again at once, and a process that asks seldom would never find a unit.
        """
        rates = [rule.limit / rule.period for rule in windows_of(self.decision) if rule.period]
        round_trip = self.arrived_at - self.asked_at
        return min(rates) * FASTEST_DRAIN * round_trip if rates else inf


def windows_of(decision: Decision) -> list[Rule]:
    """The enforced rules that count in a window, and not in a bucket or a pool."""
    kinds = ("sliding", "fixed", "calendar")
    return [rule for rule in decision.rules if rule.enforced and rule.text.startswith(kinds)]
