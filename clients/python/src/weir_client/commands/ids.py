"""Ids, holds that outlive a `with` block, and stock. In an outage these raise Unavailable."""

from collections.abc import Mapping

from ..arguments import (
    Cost,
    Costs,
    Keys,
    confirmation,
    costs_by_key,
    flag,
    keep_ms,
    key_list,
    milliseconds,
    option,
    signed_units,
)
from ..keys import Key
from ..results import HoldPage, IdStatus, Outcome, Stock, read_id_status, read_stock
from ..styles import operation
from .base import Commands


class IdCommands(Commands):
    @operation
    async def settle(
        self, keys: Keys, id: Key, actual: Costs, *, wait_for_replicas: int = 0
    ) -> Outcome:
        """Ends a hold at its real cost. One number is the whole cost of a chain."""
        return await self._end("settle", keys, id, actual, wait_for_replicas)

    @operation
    async def release(self, keys: Keys, id: Key, *, wait_for_replicas: int = 0) -> Outcome:
        """Ends a hold and gives its units back."""
        return await self._end("release", keys, id, 0, wait_for_replicas)

    @operation
    async def renew(self, keys: Keys, id: Key, ttl: float) -> Outcome:
        """Moves a hold's deadline to `ttl` seconds from now."""
        call = self._client.renew(key_list(keys), id, milliseconds("ttl", ttl))
        return Outcome(*await self._ask(call))

    @operation
    async def refund(
        self, keys: Keys, id: Key, actual: Costs = 0, *, wait_for_replicas: int = 0
    ) -> Outcome:
        """Lowers the cost of a settled id to `actual`."""
        return await self._end("refund", keys, id, actual, wait_for_replicas)

    async def _end(self, action: str, keys: Keys, id: Key, actual: Costs, replicas: int) -> Outcome:
        listed = key_list(keys)
        call = self._client.end(action, listed, actuals(listed, actual), confirmation(id, replicas))
        return Outcome(*await self._ask(call))

    @operation
    async def id_status(self, key: Key, id: Key) -> IdStatus | None:
        """What became of an id, or None if the key doesn't know it."""
        reply = await self._send("CL.HOLDS", key, "ID", id)
        return None if reply is None else read_id_status(reply)

    @operation
    async def holds(
        self, key: Key, *, after: bytes | None = None, count: int | None = None
    ) -> HoldPage:
        """A page of the live holds, by deadline. `after` is the previous page's cursor."""
        words = (*option("AFTER", after), *option("COUNT", count))
        cursor, rows = await self._send("CL.HOLDS", key, *words)
        return HoldPage(list(map(read_id_status, rows)), None if cursor == b"0" else cursor)

    @operation
    async def stock(self, key: Key) -> Stock:
        """The levels of a key's stock. It is false, as `missing`, if there is none."""
        return read_stock(await self._send("CL.STOCK", key, "ADD", 0))

    @operation
    async def set_stock(self, key: Key, unsold: int, *, only_if_new: bool = False) -> Stock:
        """Sets the unsold units, which are the available and the held ones."""
        words = ("SET", unsold, *flag("NX", only_if_new))
        return read_stock(await self._send("CL.STOCK", key, *words))

    @operation
    async def add_stock(
        self,
        key: Key,
        change: int,
        *,
        id: Key | None = None,
        keep: float | None = None,
        wait_for_replicas: int = 0,
    ) -> Stock:
        """Adds units, or removes them if `change` is negative.

        An `id` makes the call safe to repeat for `keep` seconds, or else for 30 days.
        """
        change, confirmed = signed_units("change", change), confirmation(id, wait_for_replicas)
        return Stock(
            *await self._ask(self._client.add_stock(key, change, keep_ms(keep), confirmed))
        )


def actuals(keys: list[Key], actual: Costs) -> list[Cost]:
    """One cost for all the keys, or one for each."""
    costs = costs_by_key("actual", actual, keys)
    if not isinstance(actual, Mapping):
        return [actual]
    for key in keys:
        if key not in costs:
            raise ValueError(f"actual has no cost for the key {key!r}")
    return list(costs.values())
