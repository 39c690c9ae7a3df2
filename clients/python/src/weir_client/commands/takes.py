"""The commands that decide. In an outage, `on_error` answers for them."""

from typing import cast

from .._native import Decision
from ..arguments import Costs, milliseconds, new_id, signed_units, units
from ..keys import Key
from ..styles import one_call, operation
from ..terms import Limits, Reserve, Tenant, Terms, claims_of, limit_text
from .base import Commands

NONE_GIVEN = (None,) * 7


class TakeCommands(Commands):
    @one_call
    def take(
        self,
        key: Limits,
        limit: str | None = None,
        *,
        cost: Costs = 1,
        partial: bool = False,
        force: bool = False,
        leave: Reserve | None = None,
        block: float = 0,
        priority: int | None = None,
        tenant: Tenant | None = None,
        weight: int | None = None,
        id: Key | None = None,
        hold: float | None = None,
        keep: float | None = None,
        amend: bool = False,
        wait_for_replicas: int = 0,
    ) -> Decision:
        """Charges `cost` to a key, or to all or none of a mapping of keys to limits.

        A key whose cost is REST pays what the key before it can't. With `leave`, the cost fits only
        if so much is left afterwards. `block` waits in line for up to that many seconds, in the
        order that `priority`, `tenant` and `weight` give. An `id` makes the call safe to repeat for
        `keep` seconds. `hold` makes it provisional for that long, until `settle` or `release`. With
        `amend`, the hold of that id gets these costs in place of the ones that it had.
        """
        claims, keys = claims_of(key, limit, cost)
        terms = None
        has_options = partial or force or block or amend or wait_for_replicas
        if has_options or (leave, priority, tenant, weight, id, hold, keep) != NONE_GIVEN:
            if amend and (id is None or hold is None):
                raise ValueError("amend needs the id of the hold, and its new length as hold")
            terms = Terms(bool(partial), bool(force), bool(amend)).leaving(leave)
            terms.in_line(block, priority, tenant, weight)
            add_id(terms, id, hold, keep, wait_for_replicas)
        decision: Decision = self._finish(self._client.take(claims, keys, terms))
        return decision

    @one_call
    def peek(
        self,
        key: Limits,
        limit: str | None = None,
        *,
        cost: Costs = 1,
        leave: Reserve | None = None,
    ) -> Decision:
        """The verdict that `take` would give, without charging anything."""
        call = self._client.peek(*claims_of(key, limit, cost), Terms().leaving(leave))
        return cast(Decision, self._finish(call))

    @operation
    async def give_back(self, key: Key, limit: str, count: int) -> Decision:
        """Returns up to `count` of the units in use, for a caller that has no id to refund.

        The decision's `granted` is what went back. In an outage this raises Unavailable.
        """
        call = self._client.give_back(key, limit_text(limit), units("count", count))
        return await self._ask(call)

    @operation
    async def book(
        self,
        key: Key,
        limit: str,
        max_wait: float,
        *,
        cost: int = 1,
        id: Key | None = None,
        hold: float | None = None,
        keep: float | None = None,
        wait_for_replicas: int = 0,
    ) -> Decision:
        """Books a `gcra` limit's next turn, if it comes within `max_wait` seconds.

        If the decision is true, sleep for its `retry_after`, and then go. The other options are
        those of `take`.
        """
        terms = Terms(max_wait_ms=milliseconds("max_wait", max_wait, may_be_zero=True))
        add_id(terms, id, hold, keep, wait_for_replicas)
        return await self._ask(self._client.take(*claims_of(key, limit, cost), terms))

    @operation
    async def throttle(
        self, key: Key, max_burst: int, count: int, period: int, quantity: int = 1
    ) -> Decision:
        """CL.THROTTLE: `count` every `period` seconds, and up to `max_burst + 1` at once."""
        rate = units("max_burst", max_burst), units("count", count), units("period", period)
        return await self._ask(self._client.throttle(key, rate, signed_units("quantity", quantity)))


def add_id(
    terms: Terms, id: Key | None, hold: float | None, keep: float | None, replicas: int
) -> None:
    """A hold needs an id, by which it is ended."""
    if hold is not None:
        terms.hold_ms = milliseconds("hold", hold)
    terms.with_id(new_id() if id is None and hold else id, keep, replicas)
