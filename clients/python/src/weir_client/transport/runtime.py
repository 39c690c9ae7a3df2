"""What the client's logic needs from threads or from asyncio."""

import logging
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol

from ..arguments import Word
from ..errors import WeirError

log = logging.getLogger("weir_client")

Command = Sequence[Word]
Job = Callable[[], Coroutine[Any, Any, object]]
MOST_IDLE_CONNECTIONS = 64


class Link(Protocol):
    """The connections to one server."""

    async def exchange(self, commands: Sequence[Command], deadline: float, slow: bool) -> list[Any]:
        """Sends the commands once, on one connection, and returns their replies.

        An error reply is returned as redis-py's ResponseError. `deadline` is on the monotonic
        clock. `slow` commands may block on the server, so nothing else may queue behind them.
        """

    def disconnect(self) -> None:
        """Closes the connections once they are idle. A later exchange opens a new one."""


class Timer(Protocol):
    def cancel(self) -> None: ...


class Runtime(Protocol):
    def link(self, options: dict[str, Any], timeout: float) -> Link:
        """`options` are the arguments of a redis-py connection."""

    async def sleep(self, seconds: float) -> None: ...

    def later(self, delay: float, job: Job) -> Timer:
        """Runs the job in the background."""

    async def finish(self) -> None:
        """Waits for the background work that is under way."""


async def in_background(job: Job) -> None:
    """Runs a job whose errors have no caller to go to."""
    try:
        await job()
    except WeirError as error:
        log.warning("A background call to Weir failed: %s", error)
