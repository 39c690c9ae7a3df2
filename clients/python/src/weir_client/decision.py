"""The answer to a take or a peek."""

import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from math import inf
from typing import Any, NamedTuple

from .headers import HeaderStyle, headers_of
from .keys import Key

# The server spells a rule in one way, as in "gcra 10/1m burst=100".
COUNT = re.compile(r"\w+ (\d+)")
BURST = re.compile(r" burst=(\d+)")


def seconds(ms: int) -> float | None:
    """A time in a reply, where a negative number means that there is none."""
    return ms / 1000 if ms >= 0 else None


class Rule(NamedTuple):
    """One rule of the limit in force. Times are in seconds, and None where the rule has none."""

    text: str
    limit: int
    period: float | None
    remaining: int
    next_after: float | None
    """The time until `remaining` grows."""
    reset_after: float | None
    """The time until the rule is full."""

    @property
    def enforced(self) -> bool:
        """False for `off` and for a rule on trial."""
        return self.limit >= 0 and "shadow" not in self.text.split()

    @property
    def is_concurrent(self) -> bool:
        return self.text.startswith("concurrent ")

    @property
    def units(self) -> int:
        """What it gives in a period, or in all, without this key's credit."""
        found = COUNT.match(self.text)
        return int(found[1]) if found else self.limit

    @property
    def burst(self) -> int:
        """The units that it gives at once. Only a bucket's differ from its `units`."""
        found = BURST.search(self.text)
        return int(found[1]) if found else self.units

    @property
    def window(self) -> float | None:
        """The time in which it gives `burst` units."""
        return self.period * self.burst / self.units if self.period and self.units else self.period


class Decision(NamedTuple):
    """True if the caller may go ahead. Times are in seconds, and None means "never"."""

    allowed: bool
    reason: str
    limit: int
    """The capacity. Like `remaining`, it is -1 if the limit is off or an outage hides it."""
    remaining: int
    retry_after: float | None
    reset_after: float | None
    granted: int
    source: str | None = None
    """Where the limit came from: inline, node, shared or override."""
    rules: tuple[Rule, ...] = ()
    id: Key | None = None
    degraded: bool = False
    """`on_error` made this decision, because the server could not."""
    parts: "Mapping[Key, Decision] | None" = None
    """Each key's own decision, if the call named its keys in a mapping."""

    def __bool__(self) -> bool:
        return self.allowed

    @property
    def refused_by(self) -> Rule | None:
        """The rule that refused. None for a grant, and for a refusal such as a suspension."""
        if self.allowed:
            return None
        if self.parts is not None:
            return longest_refusal(self.parts.values()).refused_by
        rules = [rule for rule in self.rules if rule.enforced]
        if self.reason == "never":
            return min(rules, key=lambda rule: rule.limit, default=None)
        if self.reason == "locked":
            return next((rule for rule in rules if " lockout=" in rule.text), None)
        if self.reason != "limited":
            return None
        # Of several that are spent, the one that keeps the caller waiting longest.
        return min(rules, key=lambda it: (it.remaining, -(it.next_after or 0)), default=None)

    def crossed(self, share: float, key: Key | None = None) -> bool:
        """Whether this very call took the use of a quota from below `share` of it to that or more.

        A key's quota is its enforced rule with the longest period. Of several keys, it asks about
        `key`, or else about any. It is false if the call charged nothing on the server, as in a
        refusal, a peek, a replay or an outage, and if the reply can't tell.
        """
        if isinstance(share, bool) or not 0 < share <= 1:
            raise ValueError(f"share must be above 0 and at most 1, such as 0.8, not {share!r}")
        if not self.allowed:
            return False
        if key is not None:
            if self.parts is None or key not in self.parts:
                raise ValueError(f"{key!r} is not in this call's mapping of keys")
            return self.parts[key].crossed(share)
        if self.parts is not None:
            return any(part.crossed(share) for part in self.parts.values())
        rules = [rule for rule in self.rules if rule.enforced]
        if not rules or self.degraded or self.reason == "replayed":
            return False
        quota = max(rules, key=lambda rule: rule.period or inf)
        if self.reason in ("forced", "booked") and quota.remaining == 0:
            return False  # `remaining` hides a debt, so the use before this call is unknown.
        used = quota.limit - quota.remaining
        # As floats, 0.07 of 100 would be a little over 7.
        return used - self._charged() < Fraction(str(share)) * quota.limit <= used

    def _charged(self) -> int:
        return self.granted

    def headers(self, style: HeaderStyle = "draft-12", limit: str | None = None) -> dict[str, str]:
        """The HTTP response headers that describe this decision.

        `limit` is the call's text. The style "draft-8" names its items after the `@name` in that.
        """
        return headers_of(self, style, limit)

    def after(self, elapsed: float) -> "Decision":
        """This refusal as it stands `elapsed` seconds later."""
        if self.retry_after is None:
            return self
        return self._replace(retry_after=max(self.retry_after - elapsed, 0.001))


class IndirectDecision(Decision):
    """A decision whose `granted` is not what its call charged, as in an amendment or a prefetch.

    This is no field of Decision, because callers may unpack that tuple. A copy charged nothing.
    """

    charge = 0

    def _charged(self) -> int:
        return self.charge


def with_charge(decision: Decision, units: int) -> Decision:
    result = IndirectDecision(*decision)
    result.charge = units
    return result


def read_decision(reply: list[Any], id: Key | None) -> Decision:
    """Reads the reply to a take or a peek with DETAIL."""
    limited, limit, remaining, wait_ms, reset_ms, granted, reason, source, rows = reply
    rules = [
        Rule(text.decode(), capacity, seconds(period), left, seconds(next_ms), seconds(full_ms))
        for text, capacity, period, left, next_ms, full_ms in rows
    ]
    return Decision(
        not limited,
        reason.decode(),
        limit,
        remaining,
        seconds(wait_ms),
        seconds(reset_ms),
        granted,
        source.decode(),
        tuple(rules),
        id,
    )


def longest_refusal(parts: Iterable[Decision]) -> Decision:
    refusals = (part for part in parts if not part)
    return max(refusals, key=lambda it: inf if it.retry_after is None else it.retry_after)


def combine(parts: dict[Key, Decision]) -> Decision:
    """One decision for several keys: that of the longest refusal, or else of the tightest key."""
    each = parts.values()
    if not all(each):
        lead = longest_refusal(each)
    else:
        enforced = [part for part in each if any(rule.enforced for rule in part.rules)]
        lead = min(enforced or each, key=lambda it: it.remaining)
    return lead._replace(
        rules=tuple(rule for part in each for rule in part.rules),
        degraded=any(part.degraded for part in each),
        parts=parts,
    )
