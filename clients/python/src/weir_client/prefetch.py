"""One busy limit, charged on the server in batches and spent inside the process."""

from . import _native
from ._native import Call, Decision
from .arguments import milliseconds, units
from .keys import Key, as_bytes
from .styles import Awaiting, Blocking, Style, operation
from .terms import limit_text
from .waiting import awaited, wait


class BasePrefetch(Style):
    """Use `Weir.prefetch` to make one."""

    def __init__(self, client: _native.Client, key: Key, limit: str, max_age: float) -> None:
        self._client = client
        self._arguments = as_bytes(key), limit_text(limit), milliseconds("max_age", max_age)
        self._supply: _native.Prefetch | None = None

    @operation
    async def close(self) -> None:
        """Gives back the unspent units now. They go back after `max_age` anyway."""
        await self._give_back(self)

    def _fetch(self, cost: int) -> Call[Decision]:
        # A forked child starts with no units.
        if self._supply is None or not self._supply.is_of_this_process():
            self._supply = self._client.prefetch(*self._arguments)
        return self._supply.take(units("cost", cost))

    async def _give_back(self, style: Style) -> None:
        supply, self._supply = self._supply, None
        if supply is not None and supply.is_of_this_process():
            await style._ask(supply.close())


# `take` is written out for each style, since starting a coroutine would double its usual cost.


class Prefetch(BasePrefetch, Blocking):
    def take(self, cost: int = 1) -> Decision:
        """Spends `cost` units. `remaining` is as it was at the start of the batch."""
        supply = self._supply
        decision = None if supply is None else supply.take_here(cost)
        return wait(self._fetch(cost)) if decision is None else decision


class AsyncPrefetch(BasePrefetch, Awaiting):
    async def take(self, cost: int = 1) -> Decision:
        """Spends `cost` units."""
        supply = self._supply
        decision = None if supply is None else supply.take_here(cost)
        return await awaited(self._fetch(cost)) if decision is None else decision
