"""Callers that wait for units, over a bounded number of connections.

A call with BLOCK takes up a connection until it is answered. So only the first few callers for
each key wait in the server's line, and the others wait here, in order, for a place among them.
"""

from dataclasses import replace
from threading import Lock
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from .decision import read_decision
from .errors import Overloaded
from .forks import start_in_each_process
from .keys import Key
from .request import Request
from .transport.sender import Sender
from .transport.turns import Turns

PLACES_FOR_A_KEY = 16
# A caller that gets no connection asks again when its wait is over, but within these bounds.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
REASONS_THAT_MAY_PASS = ("limited", "locked", "suspended", "missing", "busy")


class Lines:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        # The other half stays free, for the releases and renewals that waiters depend on.
        connections = sender.target.max_connections // 2
        self._connections = Turns(sender.runtime, connections)
        self._places = max(min(PLACES_FOR_A_KEY, connections // 2), 1)
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        self._lock = Lock()
        self._lines: WeakValueDictionary[tuple[Key, ...], Turns] = WeakValueDictionary()

    async def send(self, request: Request) -> Any:
        """Sends the take now, whatever else is waiting, and returns the server's reply."""
        return await self._sender.call(
            request.charges[0].key,
            request.command(),
            repeatable=request.is_repeatable(self._sender.timeout),
            block_until=request.block_until,
            replicas=request.replicas,
        )

    async def wait(self, request: Request, until: float) -> Any:
        """Sends the take when its turn comes, or else without BLOCK when its time is up."""
        keys = tuple(charge.key for charge in request.charges)
        with self._lock:
            line = self._lines.get(keys)
            if line is None:
                line = self._lines[keys] = Turns(self._sender.runtime, self._places)
        at_once = replace(request, block_until=None)
        if not await line.take(0):
            if may_go_ahead(request) and is_final(reply := await self.send(at_once), request):
                return reply
            if not await line.take(until - monotonic()):
                return await self.send(at_once)
        try:
            return await self._wait_at_the_front(request, at_once, until)
        finally:
            line.give_back()

    async def _wait_at_the_front(self, request: Request, at_once: Request, until: float) -> Any:
        """Waiters for other keys may have every connection, and must not hold this one up."""
        pause = 0.0
        while True:
            if await self._connections.take(min(pause, until - monotonic())):
                try:
                    return await self.send(request)
                except Overloaded as error:
                    if error.may_have_run:
                        raise
                finally:
                    self._connections.give_back()
            reply = await self.send(at_once)
            if is_final(reply, request) or monotonic() >= until:
                return reply
            wait_ms = reply[3] if len(request.charges) == 1 else reply[1]
            pause = LONGEST_PAUSE if wait_ms < 0 else wait_ms / 1000
            pause = min(max(pause, SHORTEST_PAUSE), LONGEST_PAUSE)


def may_go_ahead(request: Request) -> bool:
    """The server lets a replay, and a cost of 0, pass those who wait."""
    may_be_replay = request.id is not None and not request.is_disposable
    return may_be_replay or not any(charge.cost for charge in request.charges)


def is_final(reply: list[Any], request: Request) -> bool:
    """Whether waiting could not change the server's answer."""
    decisions = [read_decision(row, None) for row in request.rows_of(reply)]
    reasons = {decision.reason for decision in decisions if not decision}
    return not reasons or not reasons.issubset(REASONS_THAT_MAY_PASS)
