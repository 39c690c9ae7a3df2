"""Checks on callers' arguments, and their form on the wire."""

import secrets
from collections.abc import Collection, Iterable, Mapping
from math import ceil
from typing import Any, Final, Literal

from .keys import Key, as_bytes

Word = str | bytes | int
Keys = Key | Iterable[Key]
Units = int | Mapping[str, int] | Mapping[bytes, int] | Mapping[Key, int]
"""One number for every key, or a number for each."""
REST: Final = "rest"
"""The cost of a key that pays what the key before it can't."""
Cost = int | Literal["rest"]
# With a choice of mappings, mypy would take {"a": 1, "b": REST} for a mapping to any object.
Costs = int | Mapping[Any, Cost]
"""As `Units`, where a key's cost may also be `REST`."""
FOREVER: Final = "forever"
"""The length of a suspension that only `resume` ends."""
LONGEST = 3653 * 86_400  # Ten years, which is the server's bound.
MOST_UNITS = 2**63 - 1


def new_id() -> str:
    return secrets.token_hex(12)


def units(name: str, value: object) -> int:
    if type(value) is not int:
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    if value > MOST_UNITS:
        raise ValueError(f"{name} must be at most {MOST_UNITS}, not {value}")
    return value


def in_range(name: str, value: object, least: int, most: int) -> int:
    if type(value) is not int:
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")
    return value


def signed_units(name: str, value: object) -> int:
    return in_range(name, value, -MOST_UNITS, MOST_UNITS)


def duration(name: str, seconds: float, *, may_be_zero: bool = False) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"{name} must be a number of seconds, not {seconds!r}")
    if not 0 <= seconds <= LONGEST or (seconds == 0 and not may_be_zero):
        least = "0 or more" if may_be_zero else "above 0"
        raise ValueError(f"{name} must be {least} and at most ten years, in seconds, not {seconds}")
    return seconds


def milliseconds(name: str, seconds: float, *, may_be_zero: bool = False) -> int:
    # Rounding first keeps 1.1 s, which is 1100.0000000000002 ms as a float, at 1100 ms.
    return ceil(round(duration(name, seconds, may_be_zero=may_be_zero) * 1000, 6))


def keep_ms(keep: float | None) -> int | None:
    return None if keep is None else milliseconds("keep", keep, may_be_zero=True)


def key_list(keys: Keys) -> list[Key]:
    listed = [keys] if isinstance(keys, str | bytes) else list(keys)
    if not listed:
        raise ValueError("a call needs at least one key")
    if len(set(map(as_bytes, listed))) < len(listed):
        raise ValueError("a call can't name a key twice")
    return listed


def costs_by_key(name: str, given: Costs, keys: Collection[Key]) -> dict[Key, Cost]:
    """Spreads one number over the keys, or checks that a mapping names no other key.

    The result is in the order of `keys`, since that order makes the chains.
    """
    if not isinstance(given, Mapping):
        return dict.fromkeys(keys, cost_of(name, given, may_be_rest=False))
    costs: dict[Key, Cost] = {}
    first = next(iter(keys))
    for key, cost in given.items():
        if key not in keys:
            raise ValueError(f"{name} names {key!r}, which is not a key of this call")
        costs[key] = cost_of(name, cost, may_be_rest=key != first)
    return {key: costs[key] for key in keys if key in costs}


def cost_of(name: str, cost: Cost, may_be_rest: bool) -> Cost:
    if not isinstance(cost, str) or cost.strip().lower() != REST:
        return units(name, cost)
    if not may_be_rest:
        raise ValueError(f"{name} can be 'rest' only for a key that follows another in a mapping")
    return REST


def confirmation(id: Key | None, wait_for_replicas: int) -> tuple[Key | None, int]:
    """A write that replicas must confirm needs an id, by which it can be repeated."""
    replicas = in_range("wait_for_replicas", wait_for_replicas, 0, 1_000)
    return (new_id() if id is None and replicas else id), replicas


def as_words(words: Iterable[Word]) -> list[Key]:
    return [str(word) if type(word) is int else as_bytes(word) for word in words]


def option(name: str, value: Word | None) -> tuple[Word, ...]:
    return () if value is None else (name, value)


def flag(name: str, is_set: bool) -> tuple[Word, ...]:
    return (name,) if is_set else ()
