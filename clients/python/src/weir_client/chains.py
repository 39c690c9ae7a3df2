"""The cost `rest`, by which a key pays what the key before it can't. Such keys form a chain."""

from collections.abc import Collection, Mapping
from itertools import pairwise

from .arguments import REST, Cost, Costs, units
from .keys import Key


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


def links(costs: Mapping[Key, Cost]) -> list[tuple[Key, Key]]:
    """Each key whose cost is `rest`, after the key that it pays for."""
    return [(before, key) for before, key in pairwise(costs) if costs[key] == REST]


def check_slots(costs: Mapping[Key, Cost], groups: list[list[Key]]) -> None:
    """Only the server can share a cost out, so one call must reach the whole chain."""
    if len(groups) == 1:
        return
    slots = {key: number for number, group in enumerate(groups) for key in group}
    for before, key in links(costs):
        if slots[before] != slots[key]:
            raise ValueError(
                f"{key!r} pays the rest for {before!r}, so in a cluster they need a common hash tag"
            )
