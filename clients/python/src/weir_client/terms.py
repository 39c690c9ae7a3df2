"""The arguments of a take or a hold, checked and in the form that the Rust client reads."""

from collections.abc import Mapping
from dataclasses import dataclass

from .arguments import (
    MOST_UNITS,
    Cost,
    Costs,
    confirmation,
    costs_by_key,
    in_range,
    keep_ms,
    key_list,
    milliseconds,
    units,
)
from .keys import Key, bytes_of

Limits = Key | Mapping[str, str] | Mapping[bytes, str]
"""One key, whose limit is the next argument, or several keys with a limit for each."""
Claim = tuple[Key, str, Cost | None]
"""A key, its limit, and its cost if the caller gave one."""
Reserve = int | str
"""Units, or a percentage such as "10%"."""
Tenant = str | bytes | int


def claims_of(
    key: Limits, limit: str | None, cost: Costs
) -> tuple[list[Claim], tuple[Key, ...] | None]:
    """The claims, and the keys if they came in a mapping."""
    if type(key) is str and type(limit) is str and type(cost) is int and 0 <= cost <= MOST_UNITS:
        return [(key, limit, cost)], None
    if isinstance(key, str | bytes):
        return [(key, limit_text(limit), costs_by_key("cost", cost, [key]).get(key))], None
    if not isinstance(key, Mapping):
        kind = type(key).__name__
        raise TypeError(f"a key must be str, bytes, or a mapping of keys to limits, not {kind}")
    if limit is not None:
        raise TypeError("a mapping of keys to limits takes no other limit")
    costs = costs_by_key("cost", cost, key_list(key))
    return [(each, limit_text(text), costs.get(each)) for each, text in key.items()], tuple(key)


def limit_text(limit: object) -> str:
    if not isinstance(limit, str):
        raise TypeError(f"a limit must be text such as '100/1m', not {limit!r}")
    return limit


@dataclass(slots=True)
class Terms:
    """A take's options. The methods check their arguments, and return the terms."""

    partial: bool = False
    force: bool = False
    amend: bool = False
    block_ms: int | None = None
    max_wait_ms: int | None = None
    hold_ms: int | None = None
    keep_ms: int | None = None
    id: Key | None = None
    replicas: int = 0
    leave_units: int | None = None
    leave_percent: int | None = None
    priority: int | None = None
    tenant: bytes | None = None
    weight: int | None = None

    def with_id(self, id: Key | None, keep: float | None, wait_for_replicas: int) -> "Terms":
        self.id, self.replicas = confirmation(id, wait_for_replicas)
        self.keep_ms = keep_ms(keep)
        return self

    def leaving(self, leave: Reserve | None) -> "Terms":
        if isinstance(leave, str):
            number = leave.strip().removesuffix("%").rstrip()
            if not leave.strip().endswith("%") or not number.isdecimal():
                raise ValueError(
                    f"leave must be units, or a whole percentage as in '10%': {leave!r}"
                )
            self.leave_percent = in_range("the percentage of leave", int(number), 0, 100)
        elif leave is not None:
            self.leave_units = units("leave", leave)
        return self

    def in_line(
        self, block: float, priority: int | None, tenant: Tenant | None, weight: int | None
    ) -> "Terms":
        self.block_ms = milliseconds("block", block, may_be_zero=True) or None
        self.priority = None if priority is None else in_range("priority", priority, 1, 5)
        self.tenant = None if tenant is None else bytes_of(tenant)
        self.weight = None if weight is None else in_range("weight", weight, 1, 1_000)
        return self
