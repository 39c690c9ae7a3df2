"""The runtime of the blocking client: a connection for each call under way, and timer threads."""

import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import redis

from ..forks import start_in_each_process
from ..styles import run_blocking
from .failures import Silence, classified, translate, translate_connecting
from .handshakes import PACKED_PING, Handshakes
from .packing import pack
from .runtime import Command, Job, in_background
from .tls import SharedContext

LONGEST_TIMEOUT = 2_000_000  # A socket counts milliseconds in 31 bits.
LAST_LOOK = 0.001


class Connection(redis.connection.AbstractConnection):
    """Keeps the socket, because redis-py has no way to give each call its own timeout."""

    tls: SharedContext | None = None
    host: str
    patience: float
    connect: Callable[[], None]
    disconnect: Callable[..., None]

    def _connect(self) -> socket.socket:
        self.socket: socket.socket = super()._connect()  # type: ignore[safe-super, no-untyped-call]
        if self.tls is not None:
            self.socket = self.tls.wrap(self.socket, self.host, self.patience)
        return self.socket

    def exchange(self, packed: bytes, count: int, patience: float) -> list[Any]:
        if self.socket.gettimeout() != patience:
            self.socket.settimeout(patience)
        # A server that turns the client away closes at once. Reading then tells why.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            self.socket.sendall(packed)
        replies: list[Any] = []
        while len(replies) < count:
            try:
                replies.append(self._next_reply())
            except redis.TimeoutError:
                # Under TLS the time can run out while this thread waits for the CPU.
                self.socket.settimeout(LAST_LOOK)
                replies.append(self._next_reply())
                self.socket.settimeout(patience)
        return replies

    def _next_reply(self) -> Any:
        try:
            return self.read_response(disconnect_on_error=False)
        except redis.ResponseError as error:
            return classified(error)


class TcpConnection(Connection, redis.Connection):
    pass


class UnixConnection(Connection, redis.UnixDomainSocketConnection):
    pass


class OcspConnection(Connection, redis.SSLConnection):
    """Only redis-py's own handshake checks for revoked certificates."""


class ThreadedLink:
    shares_a_connection = False

    def __init__(self, options: dict[str, Any], timeout: float, handshakes: Handshakes) -> None:
        self._options = dict(options)
        self._handshakes = handshakes
        self._tls: SharedContext | None = self._options.pop("shared_context")
        self._kind: type[Connection] = UnixConnection if "path" in options else TcpConnection
        if any("ocsp" in name for name in options):
            self._kind, self._tls = OcspConnection, None
        elif self._tls is not None:
            self._options = {n: it for n, it in self._options.items() if not n.startswith("ssl_")}
        self._timeout = min(timeout, LONGEST_TIMEOUT)
        self._kind(**self._options)  # A bad option raises here, not in the first call.
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        self._idle: list[Connection] = []

    async def exchange(
        self, commands: Sequence[Command], patience: float, alone: bool
    ) -> list[Any]:
        idle, packed = self._idle, pack(commands)
        connection = self._idle_connection() or await self._connection_in_turn(patience)
        try:
            replies = connection.exchange(packed, len(commands), min(patience, LONGEST_TIMEOUT))
        except BaseException as error:
            connection.disconnect()
            if isinstance(error, redis.RedisError | OSError):
                raise translate(error, was_sent=True) from error
            raise
        if idle is self._idle:
            idle.append(connection)
        else:
            connection.disconnect()
        return replies

    def _idle_connection(self) -> Connection | None:
        # A call that can't be resent must not go out on a connection that the server has closed.
        with suppress(IndexError):
            while True:
                connection = self._idle.pop()
                with suppress(redis.RedisError):
                    if not connection.can_read():
                        return connection
                connection.disconnect()
        return None

    async def _connection_in_turn(self, patience: float) -> Connection:
        await self._handshakes.begin()
        try:
            # One may have come free meanwhile.
            return self._idle_connection() or self._new_connection(min(patience, self._timeout))
        except Silence:
            self._handshakes.note_silence()
            raise
        finally:
            self._handshakes.end()

    def _new_connection(self, patience: float) -> Connection:
        timeouts: dict[str, Any] = {"socket_timeout": patience, "socket_connect_timeout": patience}
        connection = self._kind(**self._options, **timeouts)
        connection.tls, connection.patience = self._tls, patience
        try:
            connection.connect()
            if isinstance(connection.socket, ssl.SSLSocket):
                connection.exchange(PACKED_PING, 1, patience)
        except (redis.RedisError, OSError) as error:
            connection.disconnect()
            raise translate_connecting(error) from error
        return connection

    def disconnect(self) -> None:
        idle, self._idle = self._idle, []
        with suppress(IndexError):
            while True:
                idle.pop().disconnect()


class ThreadSignal:
    def __init__(self) -> None:
        self._event = threading.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None) -> None:
        self._event.wait(seconds)


class Threads:
    signal = ThreadSignal

    def __init__(self) -> None:
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._prompt_jobs: WeakSet[threading.Thread] = WeakSet()

    def link(self, options: dict[str, Any], timeout: float) -> ThreadedLink:
        return ThreadedLink(options, timeout, Handshakes(self))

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
