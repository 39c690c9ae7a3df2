"""What one request has taken, from the decision until its response ends."""

from collections.abc import Callable
from typing import Any

from . import _native
from ._native import Decision, Ticket
from .client import BaseWeir
from .errors import HoldLost, WeirError, log
from .styles import Style
from .terms import Claim

IsFailure = Callable[[int], bool]


class Admission:
    """A request's decision, and its ticket if how the request ends matters."""

    def __init__(
        self, style: Style, decision: Decision, ticket: Ticket | None, is_failure: IsFailure | None
    ) -> None:
        self.decision = decision
        self._style = style
        self._ticket = ticket
        self._is_failure = is_failure
        self._is_forgiven = False

    @property
    def is_open(self) -> bool:
        return self._ticket is not None

    async def answered(self, status: int) -> None:
        """Call this before the status is sent, so that the caller's next request sees it."""
        if self._ticket is not None:
            self._is_forgiven = self._is_failure is not None and not self._is_failure(status)
            if not self._ticket.has_slot:
                await self.finished()

    async def finished(self) -> None:
        """A request that never got as far as a status has failed."""
        ticket, self._ticket = self._ticket, None
        try:
            if ticket is not None:
                await self._style._ask(ticket.end(self._is_forgiven))
        except HoldLost:
            pass  # It has ended by itself.
        except WeirError as failure:
            log.warning("A request's hold could not be ended: %s", failure)


class Admitter:
    def __init__(
        self, weir: BaseWeir[Any, Any], is_failure: IsFailure | None, limit_varies: bool
    ) -> None:
        self._weir = weir
        self._is_failure = is_failure
        self._limit_varies = limit_varies
        self._native: _native.Admitter | None = None

    async def admit(self, claims: list[Claim]) -> Admission:
        """The first claim is the caller's own."""
        if self._native is None or not self._native.is_of_this_process():
            self._native = self._weir._client.admitter()
        call = self._native.admit(claims, self._limit_varies, self._is_failure is not None)
        decision, ticket = await self._weir._ask(call)
        return Admission(self._weir, decision, ticket, self._is_failure)
