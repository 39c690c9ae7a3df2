"""Ids, holds that outlive a `with` block, and stock. In an outage these raise Unavailable."""

from ..arguments import Cost, Costs, Keys, flag, keep_ms, key_list, milliseconds, option
from ..chains import costs_by_key
from ..ending import end
from ..keys import Key
from ..results import HoldPage, IdStatus, Outcome, Stock, read_id_status, read_stock
from ..styles import operation
from .base import Commands


class IdCommands(Commands):
    @operation
    async def settle(
        self, keys: Keys, id: Key, actual: Costs, *, wait_for_replicas: int = 0
    ) -> Outcome:
        """Ends a hold at its real cost. A chain takes its whole cost, and then REST."""
        costs = cost_of_each(keys, actual)
        return await end(self._sender, "CL.SETTLE", list(costs), id, costs, wait_for_replicas)

    @operation
    async def release(self, keys: Keys, id: Key, *, wait_for_replicas: int = 0) -> Outcome:
        """Ends a hold and gives its units back."""
        return await end(self._sender, "CL.RELEASE", key_list(keys), id, None, wait_for_replicas)

    @operation
    async def renew(self, keys: Keys, id: Key, ttl: float) -> Outcome:
        """Moves a hold's deadline to `ttl` seconds from now."""
        return await end(self._sender, "CL.RENEW", key_list(keys), id, milliseconds("ttl", ttl))

    @operation
    async def refund(
        self, keys: Keys, id: Key, actual: Costs = 0, *, wait_for_replicas: int = 0
    ) -> Outcome:
        """Lowers the cost of a settled id to `actual`."""
        costs = cost_of_each(keys, actual)
        return await end(self._sender, "CL.REFUND", list(costs), id, costs, wait_for_replicas)

    @operation
    async def id_status(self, key: Key, id: Key) -> IdStatus | None:
        """What became of an id, or None if the key doesn't know it."""
        reply = await self._read("CL.HOLDS", key, "ID", id)
        return None if reply is None else read_id_status(reply)

    @operation
    async def holds(
        self, key: Key, *, after: bytes | None = None, count: int | None = None
    ) -> HoldPage:
        """A page of the live holds, by deadline. `after` is the previous page's cursor."""
        words = (*option("AFTER", after), *option("COUNT", count))
        cursor, rows = await self._read("CL.HOLDS", key, *words)
        return HoldPage(list(map(read_id_status, rows)), None if cursor == b"0" else cursor)

    @operation
    async def stock(self, key: Key) -> Stock:
        """The levels of a key's stock. It is false, as `missing`, if there is none."""
        return read_stock(await self._read("CL.STOCK", key, "ADD", 0))

    @operation
    async def set_stock(self, key: Key, unsold: int, *, only_if_new: bool = False) -> Stock:
        """Sets the unsold units, which are the available and the held ones."""
        words = ("SET", unsold, *flag("NX", only_if_new))
        return read_stock(await self._write("CL.STOCK", key, *words))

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
        reply = await self._write(
            "CL.STOCK", key, "ADD", change, id=id, keep_ms=keep_ms(keep), replicas=wait_for_replicas
        )
        return read_stock(reply)


def cost_of_each(keys: Keys, actual: Costs) -> dict[Key, Cost]:
    listed = key_list(keys)
    costs = costs_by_key("actual", actual, listed)
    for key in listed:
        if key not in costs:
            raise ValueError(f"actual has no cost for the key {key!r}")
    return costs
