"""A hold that lasts as long as a `with` block."""

from collections.abc import Mapping
from types import TracebackType
from typing import Any

from . import _native
from ._native import Decision
from .arguments import REST, Costs, Units, costs_by_key, units
from .errors import HoldLost, WeirError, log
from .keys import Key
from .styles import Awaiting, Blocking, Style, operation, run_blocking
from .terms import Claim, Terms


class BaseHold(Style):
    """Units that are held and renewed while a block runs. Use `Weir.hold` to make one."""

    decision: Decision
    """The grant, once the block has begun."""
    id: Any
    """Once the block has begun. It is a `str`, unless you gave `bytes`."""

    def __init__(
        self,
        client: _native.Client,
        claims: list[Claim],
        mapped_keys: tuple[Key, ...] | None,
        terms: Terms,
    ) -> None:
        self.id = terms.id
        self._client = client
        self._request = claims, mapped_keys, terms
        self._keys = [key for key, _, _ in claims]
        self._is_mapping = mapped_keys is not None
        self._chains: list[list[Key]] = []
        """Each key that has a cost of its own, followed by those that pay its rest."""
        for key, _, cost in claims:
            if cost != REST:
                self._chains.append([])
            self._chains[-1].append(key)
        self._given_a_cost: set[Key] = set()
        self._has_begun = False
        self._guard: _native.Hold | None = None
        self._loss: str | None = None

    @property
    def lost(self) -> bool:
        """True if a renewal was refused, or none has been confirmed for a whole `ttl`."""
        guard = self._guard_if_under_way()
        return self._loss is not None or (guard is not None and guard.is_lost())

    def check(self) -> None:
        """Raises HoldLost if the hold is `lost`. Call it between the steps of long work."""
        if self.lost:
            raise HoldLost(self._loss or "it could not be renewed")

    def set_cost(self, so_far: Costs) -> None:
        """Notes the cost so far. However the block then ends, the hold is settled at that cost.

        It makes no call, so it is never awaited. A key that is left out keeps its cost.
        """
        guard = self._under_way("given a cost")
        guard.set_costs(self._cost_of_each_chain("so_far", so_far, guard))
        self._given_a_cost.update(so_far if isinstance(so_far, Mapping) else self._keys)

    @operation
    async def amend(self, cost: Units, *, force: bool = False) -> Decision:
        """Grows or shrinks the hold to `cost`. A key that is left out keeps what it holds.

        After a refusal, the decision is false and the hold is as it was. Raises HoldLost if the
        hold has ended. After Unavailable, it is safe to repeat.
        """
        guard = self._under_way("amended")
        if isinstance(cost, Mapping):
            costs = costs_by_key("cost", cost, self._keys)
        else:
            spread = guard.spread(units("cost", cost))
            costs = {chain[0]: each for chain, each in zip(self._chains, spread, strict=True)}
        places = [(self._keys.index(key), units("cost", each)) for key, each in costs.items()]
        keys = tuple(costs) if self._is_mapping else None
        try:
            decision = await self._ask(guard.amend(places, bool(force), keys, self.id))
        except HoldLost as loss:
            self._loss = loss.reason
            raise
        if decision and self._given_a_cost and self._guard is guard:
            # The other keys settle at what they hold, which has just changed.
            held = {key: each for key, each in costs.items() if key not in self._given_a_cost}
            guard.set_costs(self._cost_of_each_chain("cost", held, guard))
        return decision

    @operation
    async def settle(self, actual: Costs | None = None) -> None:
        """Ends the hold at its real cost. A key that `actual` leaves out costs what was held,
        or what `set_cost` last said.

        Raises HoldLost if the hold had ended already. After Unavailable, the client goes on trying.
        """
        guard = self._under_way("settled")
        if actual is not None:
            guard.set_costs(self._cost_of_each_chain("actual", actual, guard))
        await self._end(guard, "finish")

    @operation
    async def release(self) -> None:
        """Ends the hold and gives its units back."""
        await self._end(self._under_way("released"), "release")

    def _guard_if_under_way(self) -> _native.Hold | None:
        """A hold is not under way in a forked child, which so can't end it for its parent."""
        guard = self._guard
        return guard if guard is not None and guard.is_of_this_process() else None

    def _under_way(self, what_is_done: str) -> _native.Hold:
        guard = self._guard_if_under_way()
        if guard is None:
            raise RuntimeError(f"only a hold that is under way can be {what_is_done}")
        return guard

    def _cost_of_each_chain(self, name: str, given: Costs, guard: _native.Hold) -> list[int]:
        if not isinstance(given, Mapping):
            return guard.spread(units(name, given))
        named = costs_by_key(name, given, self._keys)
        costs = []
        for chain, so_far in zip(self._chains, guard.costs(), strict=True):
            shares = [share for key in chain if isinstance(share := named.get(key), int)]
            if shares and chain[0] not in named:
                raise ValueError(
                    f"{name} needs the whole cost of a chain, for its key {chain[0]!r}"
                )
            costs.append(sum(shares) if shares else so_far)
        return costs

    async def _begin(self) -> None:
        if self._has_begun:
            raise RuntimeError("a hold can be used once; call hold() again for another")
        self._has_begun = True
        self._guard, self.decision = await self._ask(self._client.hold(*self._request))
        self.id = self.decision.id

    async def _leave(self, error: BaseException | None) -> None:
        guard = self._guard_if_under_way()
        if guard is None:
            return
        if error is None:
            return await self._end(guard, "finish")
        # A cancellation and Ctrl-C are no Exception: they cut short work that was going well.
        try:
            await self._end(guard, "fail" if isinstance(error, Exception) else "abandon")
        except HoldLost:
            pass  # The block's own exception matters more.
        except WeirError as failure:
            log.warning("A hold could not be ended: %s", failure)

    async def _end(self, guard: _native.Hold, how: str) -> None:
        self._guard = None
        try:
            await self._ask(guard.end(how, self.id))
        except HoldLost as loss:
            self._loss = loss.reason
            raise


class Hold(BaseHold, Blocking):
    def __enter__(self) -> "Hold":
        run_blocking(self._begin())
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run_blocking(self._leave(error))


class AsyncHold(BaseHold, Awaiting):
    async def __aenter__(self) -> "AsyncHold":
        await self._begin()
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._leave(error)
