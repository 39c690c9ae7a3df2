"""A decision as HTTP headers.

`RateLimit` and `RateLimit-Policy` follow draft-ietf-httpapi-ratelimit-headers-12. Drafts 8 to 11
called the parameters of `RateLimit` `r` and `t`, where this one has `a` and `w`.
"""

from math import ceil
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from .decision import Decision

LISTS = ("RateLimit", "RateLimit-Policy")
LARGEST_INTEGER = 10**15 - 1  # Of a structured field, by RFC 9651.


def headers_of(decision: "Decision") -> dict[str, str]:
    headers = {}
    if not decision and decision.retry_after is not None:
        headers["Retry-After"] = str(max(ceil(decision.retry_after), 1))

    # Two keys may have the same rule. The one with the fewest units left then speaks for both.
    by_room = sorted(decision.rules, key=lambda rule: -rule.remaining)
    rules = {rule.text: rule for rule in by_room if rule.enforced}
    if not rules:
        return headers

    is_barred = decision.reason in ("suspended", "locked")
    if decision.limit >= 0:
        headers["X-RateLimit-Limit"] = str(decision.limit)
        headers["X-RateLimit-Remaining"] = str(0 if is_barred else decision.remaining)
        if decision.reset_after is not None:
            headers["X-RateLimit-Reset"] = str(ceil(decision.reset_after))

    policies, levels = [], []
    for rule in reversed(rules.values()):
        name = quote(rule.text, safe=" /=:+")
        left, window = (0, decision.retry_after) if is_barred else (rule.remaining, rule.next_after)
        policies.append(item(name, "q", rule.limit, rule.window))
        levels.append(item(name, "a", left, window))
    headers["RateLimit-Policy"] = ", ".join(policies)
    headers["RateLimit"] = ", ".join(levels)
    return headers


def item(name: str, parameter: str, units: int, window: float | None) -> str:
    text = f'"{name}";{parameter}={min(units, LARGEST_INTEGER)}'
    return f"{text};w={ceil(window)}" if window else text
