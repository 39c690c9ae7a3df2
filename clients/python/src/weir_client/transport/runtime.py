"""What the client's logic needs from threads or from asyncio."""

import logging
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol

from ..arguments import Word
from ..errors import WeirError

log = logging.getLogger("weir_client")

Command = Sequence[Word]
Job = Callable[[], Coroutine[Any, Any, object]]


class Link(Protocol):
    """The connections to one server."""

    shares_a_connection: bool
    """Whether calls that need not be `alone` go out together on one."""

    async def exchange(
        self, commands: Sequence[Command], patience: float, alone: bool
    ) -> list[Any]:
        """Sends the commands once, on one connection, and returns their replies.

        An error reply is returned as redis-py's ResponseError. The server may be silent for
        `patience` seconds. Commands that may block go `alone`, so that nothing queues behind them.
        """

    def disconnect(self) -> None:
        """Closes the connections once they are idle. A later exchange opens a new one."""


class Timer(Protocol):
    def cancel(self) -> None: ...


class Signal(Protocol):
    """Wakes one waiter, once."""

    def set(self) -> None: ...

    async def wait(self, seconds: float | None) -> None:
        """Returns when it is set, or when the time is up."""


class Runtime(Protocol):
    def link(self, options: dict[str, Any], timeout: float) -> Link:
        """`options` are the arguments of a redis-py connection, and `shared_context`."""

    def signal(self) -> Signal: ...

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
