"""A hold that lasts as long as a `with` block."""

from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from types import TracebackType
from typing import Any

from .arguments import REST, Cost, Costs, Units, duration, new_id, units
from .chains import costs_by_key, links
from .decision import Decision, combine, with_charge
from .ending import end, end_in_background
from .errors import CommandError, HoldLost, Refused, Unavailable
from .forks import start_in_each_process
from .keys import Key
from .request import Request
from .styles import Awaiting, Blocking, operation, run_blocking
from .taking import Taker
from .transport.runtime import Timer, log

RENEWALS_IN_A_TTL = 3
ENDINGS = ("expired", "released", "settled")


class BaseHold:
    """Units that are held and renewed while a block runs. Use `Weir.hold` to make one."""

    decision: Decision
    """The grant, once the block has begun."""

    def __init__(
        self, taker: Taker, request: Request, is_mapping: bool = False, block: float = 0
    ) -> None:
        """`request` has the hold's ttl. If it has no id, the hold makes one."""
        assert request.hold_ms is not None
        request.is_disposable = request.id is None
        if request.id is None:
            request.id = new_id()
        self.id: Any = request.id
        """A `str`, unless you gave `bytes`."""
        self._taker = taker
        self._sender = taker.sender
        self._request = request
        self._ttl = request.hold_ms / 1000
        self._block = duration("block", block, may_be_zero=True)
        self._is_mapping = is_mapping
        self._has_running_cost = False
        self._held = request.costs()
        self._so_far: dict[Key, Cost] = {}
        self._keys = list(self._held)
        self._has_begun = False
        self._held_until = 0.0
        self._refusal: str | None = None
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        """A hold is not under way in a forked child, which so can't end it for its parent."""
        self._is_active = False
        self._unconfirmed: dict[Key, Cost] | None = None
        self._timer: Timer | None = None

    @property
    def lost(self) -> bool:
        """True if a renewal was refused, or none has been confirmed for a whole `ttl`."""
        return self._refusal is not None or (self._is_active and monotonic() >= self._held_until)

    def check(self) -> None:
        """Raises HoldLost if the hold is `lost`. Call it between the steps of long work."""
        if self.lost:
            raise HoldLost(self._refusal or "it could not be renewed in time")

    def set_cost(self, so_far: Costs) -> None:
        """Notes the cost so far. However the block then ends, the hold is settled at that cost.

        It makes no call, so it is never awaited. A key that is left out keeps its cost.
        """
        if not self._is_active:
            raise RuntimeError("only a hold that is under way has a cost")
        self._so_far |= self._costs_in("so_far", so_far)
        self._has_running_cost = True

    @operation
    async def amend(self, cost: Units, *, force: bool = False) -> Decision:
        """Grows or shrinks the hold to `cost`. A key that is left out keeps what it holds.

        After a refusal, the decision is false and the hold is as it was. Raises HoldLost if the
        hold has ended. After Unavailable, it is safe to repeat.
        """
        if not self._is_active or self._unconfirmed is not None:
            raise RuntimeError("only a hold that is under way can be amended")
        costs = self._costs_in("cost", cost)
        if not costs:
            raise ValueError("cost must name at least one key")
        if any(key in costs for link in links(self._held) for key in link):
            raise ValueError("keys that share a cost by 'rest' can't be amended; make another hold")
        self.check()
        charges = [it for it in self._request.charges if it.key in costs]
        request = Request(
            [it._replace(cost=units("cost", costs[it.key])) for it in charges],
            force=force,
            id=self.id,
            hold_ms=self._request.hold_ms,
            keep_ms=self._request.keep_ms,
            amend=True,
            replicas=self._request.replicas,
        )
        decision = await self._taker.take(request, self._is_mapping)
        parts = decision.parts or {self._keys[0]: decision}
        if ending := next((it.reason for it in parts.values() if it.reason in ENDINGS), None):
            self._refusal = ending
            raise HoldLost(ending)
        if not decision:
            return decision
        grown = {
            key: with_charge(part, part.granted - int(self._held[key]))
            for key, part in parts.items()
        }
        self._held |= costs
        return combine(grown) if self._is_mapping else grown[self._keys[0]]

    @operation
    async def settle(self, actual: Costs | None = None) -> None:
        """Ends the hold at its real cost. A key that `actual` leaves out costs what was held,
        or what `set_cost` last said.

        Raises HoldLost if the hold had ended already. After Unavailable, it is safe to repeat.
        """
        await self._settle({} if actual is None else self._costs_in("actual", actual))

    @operation
    async def release(self) -> None:
        """Ends the hold and gives its units back."""
        await self._release()

    def _costs_in(self, name: str, given: Costs) -> dict[Key, Cost]:
        """One number is the cost of every key, and the whole cost of every chain."""
        costs = costs_by_key(name, given, self._keys)
        if isinstance(given, Mapping):
            return costs
        return {key: cost for key, cost in costs.items() if self._held[key] != REST}

    async def _begin(self) -> None:
        if self._has_begun:
            raise RuntimeError("a hold can be used once; call hold() again for another")
        self._has_begun = True
        asked_at = monotonic()
        if self._block:
            self._request.block_until = asked_at + self._block
        self.decision = await self._taker.take(self._request, self._is_mapping)
        if not self.decision:
            raise Refused(self.decision)
        if self.decision.degraded:
            return  # There is nothing on the server to renew or to end.
        if self._request.partial:
            self._held = dict.fromkeys(self._keys, self.decision.granted)
        self._is_active = True
        self._held_until = (monotonic() if self._block else asked_at) + self._ttl
        self._renew_in(self._ttl / RENEWALS_IN_A_TTL)

    async def _leave(self, error: BaseException | None) -> None:
        try:
            if self._unconfirmed is not None:
                # The work was done, so a settle whose reply is missing must not become a release.
                if error is None:
                    await self._settle(self._unconfirmed)
            elif self._is_active and error is None:
                await self._settle({})
            elif self._is_active:
                try:
                    await (self._settle({}) if self._has_running_cost else self._release())
                except HoldLost:
                    pass  # The block's own exception matters more.
                except (Unavailable, CommandError) as failure:
                    log.warning("A hold could not be ended: %s", failure)
        finally:
            if self._has_running_cost and self._unconfirmed is not None:
                # An outage or a second cancellation cut the settle short.
                end_in_background(self._sender, "CL.SETTLE", self._keys, self.id, self._unconfirmed)
            self._stop_renewing()

    async def _settle(self, actual: dict[Key, Cost]) -> None:
        if not self._is_active and self._unconfirmed is None:
            raise RuntimeError("only a hold that is under way can be settled")
        costs = self._held | self._so_far | (self._unconfirmed or {}) | actual
        self._unconfirmed = costs
        if self._refusal is None and self.lost:
            # A late settle succeeds on most rules, so only a renewal shows whether it was late.
            with suppress(Unavailable):
                await self._renew()
        try:
            outcome = await end(
                self._sender, "CL.SETTLE", self._keys, self.id, costs, self._request.replicas
            )
        except CommandError:
            self._unconfirmed = None
            raise
        self._stop_renewing()
        self._unconfirmed = None
        if not outcome:
            self._refusal = outcome.reason
        if self._refusal is not None:
            raise HoldLost(self._refusal, settled=outcome.ok)

    async def _release(self) -> None:
        if not self._is_active:
            raise RuntimeError("only a hold that is under way can be released")
        self._stop_renewing()
        self._unconfirmed = None
        await end(self._sender, "CL.RELEASE", self._keys, self.id)

    async def _renew(self) -> None:
        asked_at = monotonic()
        outcome = await end(self._sender, "CL.RENEW", self._keys, self.id, self._request.hold_ms)
        if outcome:
            self._held_until = asked_at + self._ttl
        elif self._unconfirmed and outcome.reason == "settled":
            pass  # This hold's own settle overtook the renewal.
        elif self._is_active:
            self._refusal = outcome.reason

    async def _keep_alive(self) -> None:
        if not self._is_active:
            return
        pause = self._ttl / RENEWALS_IN_A_TTL
        try:
            await self._renew()
        except Unavailable:
            pause = min(pause / 4, 1.0)
        if self._is_active and self._refusal is None:
            self._renew_in(pause)

    def _renew_in(self, seconds: float) -> None:
        self._timer = self._sender.runtime.later(seconds, self._keep_alive)

    def _stop_renewing(self) -> None:
        self._is_active = False
        if self._timer is not None:
            self._timer.cancel()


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
