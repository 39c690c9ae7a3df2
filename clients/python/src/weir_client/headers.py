"""A decision as HTTP headers.

`RateLimit` and `RateLimit-Policy` follow draft-ietf-httpapi-ratelimit-headers. Its drafts 8 to 11
called the parameters of `RateLimit` `r` and `t`, where draft 12 has `a` and `w`.
"""

import re
from math import ceil
from typing import TYPE_CHECKING, Literal, get_args
from urllib.parse import quote

if TYPE_CHECKING:
    from .decision import Decision, Rule

HeaderStyle = Literal["draft-12", "draft-8"]
NAME = re.compile(r"\s*@([\w.:-]+)", re.ASCII)
LISTS = ("RateLimit", "RateLimit-Policy")
LARGEST_INTEGER = 10**15 - 1  # Of a structured field, by RFC 9651.


def check_style(style: HeaderStyle) -> HeaderStyle:
    if style not in get_args(HeaderStyle):
        raise ValueError(f"the header style must be one of {get_args(HeaderStyle)}, not {style!r}")
    return style


def headers_of(decision: "Decision", style: HeaderStyle, limit: str | None) -> dict[str, str]:
    check_style(style)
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
    for number, rule in enumerate(reversed(rules.values()), 1):
        left, window = (0, decision.retry_after) if is_barred else (rule.remaining, rule.next_after)
        if style == "draft-12":
            name = quote(rule.text, safe=" /=:+")
            levels.append(item(name, "a", left, "w", window))
        else:
            name = plain_name(limit, number)
            levels.append(item(name, "r", left, "t", window or 0, may_be_zero=True))
        quota, seconds = quota_of(rule)
        policies.append(item(name, "q", quota, "w", seconds))
    headers["RateLimit-Policy"] = ", ".join(policies)
    headers["RateLimit"] = ", ".join(levels)
    return headers


def quota_of(rule: "Rule") -> tuple[int, int | None]:
    """A window is in whole seconds. If that makes it longer, the quota grows with it."""
    if not rule.window:
        return rule.limit, None
    seconds = ceil(round(rule.window, 9)) or 1
    if seconds == round(rule.window, 9) or not rule.period:
        return rule.limit, seconds
    return rule.units * seconds * 1000 // round(rule.period * 1000), seconds


def plain_name(limit: str | None, number: int) -> str:
    """Some readers of the older style accept only word characters."""
    found = NAME.match(limit or "")
    name = re.sub(r"\W", "_", found[1]) if found else "default"
    return name if number == 1 else f"{name}_{number}"


def item(
    name: str,
    of_units: str,
    units: int,
    of_time: str,
    seconds: float | None,
    may_be_zero: bool = False,
) -> str:
    text = f'"{name}";{of_units}={min(units, LARGEST_INTEGER)}'
    return f"{text};{of_time}={ceil(seconds or 0)}" if seconds or may_be_zero else text
