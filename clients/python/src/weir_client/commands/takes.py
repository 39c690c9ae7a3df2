"""The commands that decide. In an outage, `on_error` answers for them."""

from time import monotonic

from ..arguments import Costs, duration, keep_ms, milliseconds, new_id, units
from ..decision import Decision, Rule, read_decision, with_charge
from ..errors import Unavailable
from ..keys import Key
from ..request import Charge, Request
from ..styles import operation
from ..taking import Limits, charges_of
from .base import Commands


class TakeCommands(Commands):
    @operation
    async def take(
        self,
        key: Limits,
        limit: str | None = None,
        *,
        cost: Costs = 1,
        partial: bool = False,
        force: bool = False,
        block: float = 0,
        id: Key | None = None,
        hold: float | None = None,
        keep: float | None = None,
        amend: bool = False,
        wait_for_replicas: int = 0,
    ) -> Decision:
        """Charges `cost` to a key, or to all or none of a mapping of keys to limits.

        `block` waits in line for up to that many seconds. An `id` makes the call safe to repeat
        for `keep` seconds. `hold` makes it provisional for that long, until `settle` or `release`.
        With `amend`, the hold of that id gets these costs in place of the ones that it had.
        A key whose cost is REST pays what the key before it can't.
        """
        if amend and (id is None or hold is None):
            raise ValueError("amend needs the id of the hold, and its new length as hold")
        charges = charges_of(key, limit, cost)
        request = Request(charges, partial=partial, force=force, id=id, amend=amend)
        if block:
            request.block_until = monotonic() + duration("block", block)
        add_id_options(request, hold, keep, wait_for_replicas)
        return await self._taker.take(request, is_mapping=limit is None)

    @operation
    async def peek(self, key: Limits, limit: str | None = None, *, cost: Costs = 1) -> Decision:
        """The verdict that `take` would give, without charging anything."""
        request = Request(charges_of(key, limit, cost), peek=True)
        return await self._taker.take(request, is_mapping=limit is None)

    @operation
    async def give_back(self, key: Key, limit: str, count: int) -> Decision:
        """Returns up to `count` of the units in use, for a caller that has no id to refund.

        The decision's `granted` is what went back. In an outage this raises Unavailable.
        """
        reply = await self._write("CL.GIVEBACK", key, limit, units("count", count), "DETAIL")
        return with_charge(read_decision(reply, None), 0)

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
        max_wait_ms = milliseconds("max_wait", max_wait, may_be_zero=True)
        request = Request(charges_of(key, limit, cost), max_wait_ms=max_wait_ms, id=id)
        add_id_options(request, hold, keep, wait_for_replicas)
        return await self._taker.take(request)

    @operation
    async def throttle(
        self, key: Key, max_burst: int, count: int, period: int, quantity: int = 1
    ) -> Decision:
        """CL.THROTTLE: `count` every `period` seconds, and up to `max_burst + 1` at once."""
        text = f"gcra {count}/{period}s burst={max_burst + 1}"
        request = Request([Charge(key, text, max(quantity, 0))])
        try:
            reply = await self._write("CL.THROTTLE", key, max_burst, count, period, quantity)
        except Unavailable as outage:
            return self._taker.fallback.decide(request, outage)[0]
        limited, limit, remaining, wait, reset = reply
        reason = "ok" if not limited else "limited" if wait >= 0 else "never"
        decision = Decision(
            allowed=not limited,
            reason=reason,
            limit=limit,
            remaining=remaining,
            retry_after={"ok": 0, "limited": wait, "never": None}[reason],
            reset_after=reset,
            granted=0 if limited else max(quantity, 0),
            rules=(Rule(text, limit, period, remaining, None, reset),),
        )
        self._taker.fallback.observe(request, [decision])
        return decision


def add_id_options(request: Request, hold: float | None, keep: float | None, replicas: int) -> None:
    if hold is not None:
        request.hold_ms = milliseconds("hold", hold)
    request.keep_ms = keep_ms(keep)
    if replicas:
        request.replicas = units("wait_for_replicas", replicas)
    if request.id is None and (hold or replicas):
        request.id = new_id()
