"""The runtime of the asyncio client: one shared connection to each server, and tasks."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import redis.asyncio

from .pipe import Pipe
from .runtime import MOST_IDLE_CONNECTIONS, Command, Job, in_background

KINDS: dict[str, Any] = {
    "tcp": redis.asyncio.Connection,
    "tls": redis.asyncio.SSLConnection,
    "unix": redis.asyncio.UnixDomainSocketConnection,
}


class PipedLink:
    def __init__(self, options: dict[str, Any], timeout: float, keep: Callable[..., None]) -> None:
        # The pipe watches the calls' deadlines, so reads and writes need no timeout of their own.
        self._options: dict[str, Any] = options | {
            "socket_timeout": None,
            "socket_connect_timeout": timeout,
        }
        self._kind = KINDS[self._options.pop("kind")]
        self._kind(**self._options)  # A bad option raises here, not in the first call.
        self._keep = keep
        self._shared: Pipe | None = None
        self._idle: list[Pipe] = []
        self._busy: set[Pipe] = set()

    async def exchange(self, commands: Sequence[Command], deadline: float, slow: bool) -> list[Any]:
        if slow:
            return await self._exchange_alone(commands, deadline)
        pipe = self._shared
        if pipe is None or not is_usable(pipe):
            pipe = self._shared = self._new_pipe()
        return await pipe.send(commands, deadline)

    async def _exchange_alone(self, commands: Sequence[Command], deadline: float) -> list[Any]:
        self._idle = [pipe for pipe in self._idle if is_usable(pipe)]
        pipe = self._idle.pop() if self._idle else self._new_pipe()
        self._busy.add(pipe)
        try:
            replies = await pipe.send(commands, deadline)
        except BaseException:
            pipe.close()  # This is how a cancelled caller leaves the server's line.
            raise
        finally:
            self._busy.discard(pipe)
        if len(self._idle) < MOST_IDLE_CONNECTIONS:
            self._idle.append(pipe)
        else:
            pipe.close()
        return replies

    def _new_pipe(self) -> Pipe:
        pipe = Pipe(self._kind(**self._options))
        self._keep(pipe.task)
        return pipe

    def disconnect(self) -> None:
        for pipe in [self._shared, *self._idle, *self._busy]:
            if pipe is not None:
                pipe.retire()


def is_usable(pipe: Pipe) -> bool:
    return pipe.is_open and pipe.loop is asyncio.get_running_loop()


class Tasks:
    def __init__(self) -> None:
        # An event loop keeps only weak references to its tasks.
        self._jobs: set[asyncio.Task[None]] = set()
        self._pipes: set[asyncio.Task[None]] = set()

    def link(self, options: dict[str, Any], timeout: float) -> PipedLink:
        return PipedLink(options, timeout, lambda task: keep(self._pipes, task))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def later(self, delay: float, job: Job) -> asyncio.TimerHandle:
        def start() -> None:
            keep(self._jobs, asyncio.create_task(in_background(job)))

        return asyncio.get_running_loop().call_later(delay, start)

    async def finish(self) -> None:
        await asyncio.sleep(0.001)  # Jobs that are due start, and retired connections close.
        loop = asyncio.get_running_loop()
        if jobs := [job for job in self._jobs if job.get_loop() is loop]:
            await asyncio.wait(jobs)


def keep(tasks: set[asyncio.Task[None]], task: asyncio.Task[None]) -> None:
    tasks.add(task)
    task.add_done_callback(tasks.discard)
