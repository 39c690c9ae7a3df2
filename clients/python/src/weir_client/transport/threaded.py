"""The runtime of the blocking client: a connection for each call under way, and timer threads."""

import ssl
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import redis
from redis.connection import AbstractConnection

from ..forks import start_in_each_process
from ..styles import run_blocking
from .failures import translate
from .resp import CHUNK, ReplyReader, pack
from .runtime import MOST_IDLE_CONNECTIONS, Command, Job, in_background

KINDS: dict[str, type[AbstractConnection]] = {
    "tcp": redis.Connection,
    "tls": redis.SSLConnection,
    "unix": redis.UnixDomainSocketConnection,
}
LONGEST_TIMEOUT = 2_000_000  # A socket counts milliseconds in 31 bits.


def time_until(deadline: float) -> float:
    return min(max(deadline - time.monotonic(), 0.001), LONGEST_TIMEOUT)


class ThreadedLink:
    def __init__(self, options: dict[str, Any], timeout: float) -> None:
        self._options: dict[str, Any] = options | {"socket_timeout": min(timeout, LONGEST_TIMEOUT)}
        self._kind = KINDS[self._options.pop("kind")]
        self._timeout = timeout
        self._kind(**self._options)  # A bad option raises here, not in the first call.
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        self._idle: list[AbstractConnection] = []

    async def exchange(self, commands: Sequence[Command], deadline: float, slow: bool) -> list[Any]:
        idle, packed = self._idle, pack(commands)
        connection = self._open_connection(deadline)
        replies: list[Any] = []
        try:
            socket, reader = connection._sock, ReplyReader()
            assert socket is not None
            socket.settimeout(time_until(deadline))
            # A server that turns the client away closes at once. Reading then tells why.
            with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                socket.sendall(packed)
            while len(replies) < len(commands):
                socket.settimeout(time_until(deadline))
                replies += reader.feed(socket.recv(CHUNK))
        except (redis.RedisError, OSError) as error:
            raise translate(error, was_sent=True) from error
        finally:
            is_reusable = len(replies) == len(commands) and idle is self._idle
            if is_reusable and len(idle) < MOST_IDLE_CONNECTIONS:
                idle.append(connection)
            else:
                connection.disconnect()
        return replies

    def _open_connection(self, deadline: float) -> AbstractConnection:
        # A call that can't be resent must not go out on a connection that the server has closed.
        while True:
            try:
                connection = self._idle.pop()
                if not connection.can_read():
                    return connection
            except IndexError:
                break
            except redis.RedisError:
                pass
            connection.disconnect()
        patience = min(time_until(deadline), self._timeout)
        connection = self._kind(**self._options, socket_connect_timeout=patience)
        try:
            connection.connect()
        except redis.RedisError as error:
            raise translate(error) from error
        return connection

    def disconnect(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.disconnect()


class Threads:
    link = ThreadedLink

    def __init__(self) -> None:
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._prompt_jobs: WeakSet[threading.Thread] = WeakSet()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def later(self, delay: float, job: Job) -> threading.Timer:
        timer = threading.Timer(delay, lambda: run_blocking(in_background(job)))
        timer.daemon = True
        timer.start()
        if delay == 0:
            with self._lock:
                self._prompt_jobs.add(timer)
        return timer

    async def finish(self) -> None:
        with self._lock:
            jobs = list(self._prompt_jobs)
        for job in jobs:
            job.join()
