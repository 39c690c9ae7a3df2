"""What one request has taken, from the decision until its response ends."""

from collections.abc import Callable
from contextlib import suppress
from weakref import ref

from .decision import Decision
from .errors import CommandError, HoldLost, Refused, Unavailable
from .holds import BaseHold
from .recent import Recent
from .request import Charge, Request
from .taking import Taker
from .transport.runtime import log

NEEDS_A_HOLD = "needs ID and HOLD"
# How long a dead process keeps a request's slot. A live one renews it.
HOLD_MS = 30_000
IsFailure = Callable[[int], bool]


class RequestHold(BaseHold):
    response: ref[object] | None = None

    async def _keep_alive(self) -> None:
        if self.response is not None and self.response() is None:
            await self.end(is_charged=True)
        else:
            await super()._keep_alive()

    async def end(self, is_charged: bool) -> None:
        """The response goes out whether or not this works."""
        if not self._is_active:
            return
        try:
            if is_charged:
                self.set_cost(self._held)
                with suppress(HoldLost):
                    await self._leave(None)
            else:
                await self._release()
        except (Unavailable, CommandError) as failure:
            log.warning("A request's hold could not be ended: %s", failure)


class Admission:
    """A request's decision, and its hold if it has one."""

    def __init__(
        self,
        decision: Decision,
        charge: Charge,
        hold: RequestHold | None = None,
        is_failure: IsFailure | None = None,
    ) -> None:
        self.decision = decision
        self.charge = charge
        self.hold = hold
        self._is_failure = is_failure
        self.is_concurrent = any(rule.is_concurrent for rule in decision.rules)

    def end_with(self, response: object) -> None:
        """If the response is dropped without being closed, its slot must not be kept for ever."""
        if self.hold is not None:
            self.hold.response = ref(response)

    async def answered(self, status: int) -> None:
        """Call this before the status is sent, so that the caller's next request sees it."""
        if self.hold is not None and not self.is_concurrent:
            await self._end(self._is_failure is None or self._is_failure(status))

    async def finished(self) -> None:
        """A request that never got as far as a status has failed."""
        await self._end(is_charged=not self.is_concurrent)

    async def _end(self, is_charged: bool) -> None:
        hold, self.hold = self.hold, None
        if hold is not None and not self.decision.degraded:
            await hold.end(is_charged)
        elif hold is not None and not is_charged:
            hold._taker.fallback.give_back(self.charge, self.decision.granted)


class Admitter:
    """Takes for a request, or holds if the limit in force or `is_failure` calls for that."""

    def __init__(self, taker: Taker, is_failure: IsFailure | None) -> None:
        self._taker = taker
        self._is_failure = is_failure
        # Only the server knows, since a policy or an override may bring the rule.
        self._was_concurrent: Recent[bool] = Recent()

    async def admit(self, charge: Charge) -> Admission:
        if self._is_failure is None and not self._was_concurrent.get(charge.limit):
            try:
                return Admission(await self._taker.take(Request([charge])), charge)
            except CommandError as error:
                if NEEDS_A_HOLD not in str(error):
                    raise
        request = Request([charge], hold_ms=HOLD_MS, keep_ms=0, follows_on_error=True)
        hold = RequestHold(self._taker, request)
        with suppress(Refused):
            await hold._begin()
        decision = hold.decision
        admission = Admission(decision, charge, hold if decision else None, self._is_failure)
        if not decision.degraded and decision.source != "override":
            self._was_concurrent.put(charge.limit, admission.is_concurrent)
        return admission
