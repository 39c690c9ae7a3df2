"""Limiting inside the process while the server is away."""

from dataclasses import dataclass
from itertools import zip_longest
from math import floor, inf
from threading import Lock
from time import monotonic

from .arguments import REST
from .decision import Decision, Rule
from .forks import start_in_each_process
from .recent import Recent
from .request import Charge, Request

UNAVAILABLE = Decision(False, "unavailable", -1, -1, 1.0, None, 0, degraded=True)
UNCHECKED = UNAVAILABLE._replace(allowed=True, retry_after=0.0)
NO_RULE = Decision(True, "ok", -1, -1, 0.0, 0.0, 0, degraded=True)


@dataclass(slots=True)
class Bucket:
    """One key's share of one rule. It refills evenly, if the rule has a period."""

    rule: Rule
    capacity: int
    rate: float
    level: float
    filled_at: float

    def refill(self, now: float) -> None:
        self.level = min(self.level + (now - self.filled_at) * self.rate, self.capacity)
        self.filled_at = now

    def wait_for(self, units: int) -> float | None:
        if units <= self.level:
            return 0.0
        return (units - self.level) / self.rate if self.rate and units <= self.capacity else None

    def as_rule(self) -> Rule:
        left = max(floor(self.level), 0)
        next_after = self.wait_for(min(left + 1, self.capacity))
        full_after = self.wait_for(self.capacity)
        return Rule(self.rule.text, self.capacity, self.rule.period, left, next_after, full_after)


class LocalLimiter:
    def __init__(self, share: float, allows_unseen: bool) -> None:
        self._allows_unseen = allows_unseen
        self._share = share
        self._rules: Recent[tuple[Rule, ...]] = Recent()
        self._own_rules: Recent[tuple[Rule, ...]] = Recent()
        self._buckets: Recent[Bucket] = Recent()
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        self._lock = Lock()

    def observe(self, charge: Charge, decision: Decision) -> None:
        """Notes what the server made of a limit's text: for every key, or for this one alone."""
        is_pool = any(rule.enforced and is_spent_for_good(rule) for rule in decision.rules)
        if decision.source == "override" or is_pool:
            self._own_rules.put((charge.key, charge.limit), decision.rules)
        else:
            self._own_rules.forget((charge.key, charge.limit))
            self._rules.put(charge.limit, decision.rules)

    def decide(self, request: Request) -> list[Decision]:
        """Charges every key or none, as the server would."""
        with self._lock:
            now = monotonic()
            plans = []
            unpaid = 0
            for charge, following in zip_longest(request.charges, request.charges[1:]):
                buckets = self._buckets_of(charge, now)
                cost = asked = unpaid if charge.cost == REST else charge.cost
                if request.partial and buckets:
                    cost = min(cost, max(units_in(buckets), 1))
                elif buckets and following is not None and following.cost == REST:
                    cost = min(cost, units_in(buckets))
                unpaid = asked - cost
                # A key of a chain that has nothing to pay doesn't refuse, even if it is in debt.
                is_spared = not cost and (unpaid or charge.cost == REST)
                passes = request.force or is_spared
                waits = [0.0 if passes else it.wait_for(cost) for it in buckets or ()]
                wait = max(waits, default=0.0, key=lambda it: inf if it is None else it)
                plans.append((buckets, cost, wait))
            may_judge = self._allows_unseen or all(plan[0] is not None for plan in plans)
            is_charged = may_judge and all(wait == 0 for *_, wait in plans) and not request.peek
            return [
                self._charged(buckets, cost if is_charged else 0, wait)
                for buckets, cost, wait in plans
            ]

    def _charged(self, buckets: list[Bucket] | None, units: int, wait: float | None) -> Decision:
        if buckets is None:
            return UNCHECKED._replace(granted=units) if self._allows_unseen else UNAVAILABLE
        return charged(buckets, units, wait)

    def give_back(self, charge: Charge, units: int) -> None:
        with self._lock:
            for bucket in self._buckets_of(charge, monotonic()) or ():
                bucket.level = min(bucket.level + units, bucket.capacity)

    def _buckets_of(self, charge: Charge, now: float) -> list[Bucket] | None:
        rules = self._own_rules.get((charge.key, charge.limit))
        if rules is None:
            rules = self._rules.get(charge.limit)
        if rules is None:
            return None
        buckets = []
        for rule in rules:
            if not rule.enforced:
                continue
            whole = rule.remaining if is_spent_for_good(rule) else rule.burst
            bucket = self._buckets.get((charge.key, rule.text, whole))
            if bucket is None:
                capacity = max(floor(whole * self._share), min(whole, 1))
                rate = rule.units * self._share / rule.period if rule.period else 0.0
                bucket = Bucket(rule, capacity, rate, capacity, now)
            bucket.refill(now)
            self._buckets.put((charge.key, rule.text, whole), bucket)
            buckets.append(bucket)
        return buckets


def units_in(buckets: list[Bucket]) -> int:
    return max(floor(min(bucket.level for bucket in buckets)), 0)


def is_spent_for_good(rule: Rule) -> bool:
    """Such a rule, as `total` is, has only what is left of it to share."""
    return rule.period is None and not rule.is_concurrent


def charged(buckets: list[Bucket], units: int, wait: float | None) -> Decision:
    """Takes the units out of one key's buckets, and describes what is left."""
    if not buckets:
        return NO_RULE._replace(granted=units)
    for bucket in buckets:
        bucket.level -= units
    rules = tuple(bucket.as_rule() for bucket in buckets)
    tightest = min(rules, key=lambda rule: rule.remaining)
    return Decision(
        allowed=wait == 0,
        reason="ok" if wait == 0 else "limited",
        limit=tightest.limit,
        remaining=tightest.remaining,
        retry_after=wait,
        reset_after=tightest.reset_after,
        granted=units,
        rules=rules,
        degraded=True,
    )
