"""The runtime of the asyncio client: one shared connection to each server, and tasks."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import redis.asyncio

from .handshakes import Handshakes
from .pipe import Pipe
from .runtime import Command, Job, in_background

# The pipe watches for silence. A timeout of redis-py's would count a busy event loop as well.
NO_TIMEOUTS = {"socket_timeout": None, "socket_connect_timeout": None}


class PipedLink:
    """Each event loop that uses it has pipes of its own."""

    shares_a_connection = True

    def __init__(self, options: dict[str, Any], timeout: float, handshakes: Handshakes) -> None:
        self._handshakes = handshakes
        self._options: dict[str, Any] = options | NO_TIMEOUTS
        self._tls = self._options.pop("shared_context")
        self._timeout = timeout
        self._new_connection()  # A bad option raises here, not in the first call.
        self._shared: dict[asyncio.AbstractEventLoop, Pipe] = {}
        self._idle: dict[Pipe, bool] = {}
        self._pipes: set[Pipe] = set()

    async def exchange(
        self, commands: Sequence[Command], patience: float, alone: bool
    ) -> list[Any]:
        loop = asyncio.get_running_loop()
        if alone:
            return await self._exchange_alone(commands, patience, loop)
        pipe = self._shared.get(loop)
        if pipe is None or not pipe.is_open:
            pipe = self._shared[loop] = self._new_pipe()
        return await pipe.send(commands, patience)

    async def _exchange_alone(
        self, commands: Sequence[Command], patience: float, loop: asyncio.AbstractEventLoop
    ) -> list[Any]:
        usable = (it for it in reversed(list(self._idle)) if it.is_open and it.loop is loop)
        pipe = next(usable, None) or self._new_pipe()
        self._idle.pop(pipe, None)
        try:
            replies = await pipe.send(commands, patience)
        except BaseException:
            pipe.close()  # This is how a cancelled caller leaves the server's line.
            raise
        if pipe.is_open:
            self._idle[pipe] = True
        return replies

    def _new_connection(self) -> redis.asyncio.connection.AbstractConnection:
        if "path" in self._options:
            return redis.asyncio.UnixDomainSocketConnection(**self._options)
        if self._tls is None:
            return redis.asyncio.Connection(**self._options)
        connection = redis.asyncio.SSLConnection(**self._options)
        connection.ssl_context.context = self._tls.get()
        return connection

    def _new_pipe(self) -> Pipe:
        pipe = Pipe(self._new_connection(), self._timeout, self._handshakes)
        self._pipes.add(pipe)
        pipe.task.add_done_callback(lambda _: self._forget(pipe))
        return pipe

    def _forget(self, pipe: Pipe) -> None:
        self._pipes.discard(pipe)
        self._idle.pop(pipe, None)
        if self._shared.get(pipe.loop) is pipe:
            del self._shared[pipe.loop]

    def disconnect(self) -> None:
        for pipe in list(self._pipes):
            if pipe.loop is asyncio.get_running_loop():
                pipe.retire()
            else:
                with suppress(RuntimeError):  # That loop has ended.
                    pipe.loop.call_soon_threadsafe(pipe.retire)


class TaskSignal:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._future: asyncio.Future[None] = self._loop.create_future()

    def set(self) -> None:
        with suppress(RuntimeError):  # The waiter's loop has ended.
            if self._loop is asyncio.get_running_loop():
                self._wake()
            else:
                self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        if not self._future.done():
            self._future.set_result(None)

    async def wait(self, seconds: float | None) -> None:
        timer = None if seconds is None else self._loop.call_later(seconds, self._wake)
        try:
            await self._future
        finally:
            if timer is not None:
                timer.cancel()


class Tasks:
    signal = TaskSignal

    def __init__(self) -> None:
        # An event loop keeps only weak references to its tasks.
        self._jobs: set[asyncio.Task[None]] = set()

    def link(self, options: dict[str, Any], timeout: float) -> PipedLink:
        return PipedLink(options, timeout, Handshakes(self))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def later(self, delay: float, job: Job) -> asyncio.TimerHandle:
        def start() -> None:
            task = asyncio.create_task(in_background(job))
            self._jobs.add(task)
            task.add_done_callback(self._jobs.discard)

        return asyncio.get_running_loop().call_later(delay, start)

    async def finish(self) -> None:
        await asyncio.sleep(0.001)  # Jobs that are due start, and retired connections close.
        loop = asyncio.get_running_loop()
        if jobs := [job for job in list(self._jobs) if job.get_loop() is loop]:
            await asyncio.wait(jobs)
