"""One server: how many calls it gets at once, and whether it is worth waiting for."""

from collections.abc import Callable, Coroutine, Sequence
from time import monotonic
from typing import Any

from ..errors import CommandError, Overloaded, Unavailable
from .runtime import Command, Runtime, log
from .turns import Turns
from .url import Address

FAILURES_TO_GIVE_UP = 3
PROBE_INTERVAL = 0.2
TRIES_FOR_A_FILE = 10


class Node:
    """After a few failures in a row, calls fail at once until a background probe gets a reply."""

    def __init__(
        self,
        address: Address,
        options: dict[str, Any],
        runtime: Runtime,
        timeout: float,
        max_connections: int,
        is_wanted: Callable[["Node"], Coroutine[Any, Any, bool]],
    ) -> None:
        host, port = self.address = address
        place = {"host": host, "port": port} if port else {"path": host}
        self.name = f"{host}:{port}" if port else host
        self.link = runtime.link(options | place, timeout)
        self._connections = Turns(runtime, max(max_connections - self.link.shares_a_connection, 1))
        self._runtime = runtime
        self._timeout = timeout
        self._is_wanted = is_wanted
        self._failures = 0
        self._failed_at = 0.0
        self._down_until = 0.0

    @property
    def is_down(self) -> bool:
        return monotonic() < self._down_until

    async def exchange(
        self, commands: Sequence[Command], patience: float, alone: bool = False
    ) -> list[Any]:
        """As `Link.exchange`. The wait for a free connection takes nothing from `patience`."""
        needs_connection = alone or not self.link.shares_a_connection
        if needs_connection:
            await self._connections.take()
        try:
            tries = 0
            while True:
                started = monotonic()
                if started < self._down_until:
                    raise Unavailable(f"{self.name} is down, and calls don't wait for it")
                try:
                    replies = await self.link.exchange(commands, patience, alone)
                    self._failures = 0
                    return replies
                except Overloaded:
                    # Another call's connection, or some other file, may soon be free.
                    if (tries := tries + 1) == TRIES_FOR_A_FILE:
                        raise
                    await self._runtime.sleep(min(self._timeout, 1) / TRIES_FOR_A_FILE)
                except Unavailable as error:
                    self._count_failure(started, error)
                    raise
                except CommandError:
                    self._failures = 0  # A server that turns the client away is up.
                    raise
        finally:
            if needs_connection:
                self._connections.give_back()

    def _count_failure(self, started: float, error: Unavailable) -> None:
        if started < self._failed_at:
            return  # Calls that fail together count once.
        # Whatever cut this connection, such as a NAT, has probably cut the idle ones too.
        self.link.disconnect()
        self._failed_at = monotonic()
        self._failures += 1
        if self._failures >= FAILURES_TO_GIVE_UP:
            log.warning("Weir at %s is down: %s", self.name, error)
            self._probe_soon()

    def _probe_soon(self) -> None:
        # The state lapses unless the next probe extends it, since a fork or the end of an event
        # loop takes the probe away.
        self._down_until = monotonic() + PROBE_INTERVAL + 4 * self._timeout + 1
        self._runtime.later(PROBE_INTERVAL, self._probe)

    async def _probe(self) -> None:
        try:
            if await self._is_wanted(self):
                await self.link.exchange([("PING",)], self._timeout, False)
                log.warning("Weir at %s is back", self.name)
        except Overloaded:
            pass  # The server may well be back, so this must not pass for an outage any longer.
        except Unavailable:
            self._probe_soon()
            return
        except CommandError:
            pass  # The server answers, and callers must see what it says.
        self._failures = FAILURES_TO_GIVE_UP - 1
        self._down_until = 0.0
