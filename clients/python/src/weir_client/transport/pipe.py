"""One asyncio connection that many calls share."""

import asyncio
import ssl
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

import redis
from redis.asyncio.connection import AbstractConnection, Connection, SSLConnection

from ..errors import WeirError
from .failures import Silence, causes_of, classified, is_from_tls, translate, translate_connecting
from .handshakes import PACKED_PING, Handshakes
from .packing import pack
from .runtime import Command
from .silence import SilenceWatch

# Well over the turns of the event loop that each takes with a healthy server. Connecting may
# have a name lookup, a TLS handshake, a login and a SELECT.
TURNS_TO_CONNECT = 64
TURNS_TO_ANSWER = 12
WAIT_FOR_ALERT = 0.1


@dataclass(slots=True)
class Call:
    packed: bytes
    expected: int
    replies: list[Any]
    result: asyncio.Future[list[Any]]


class Pipe:
    """Calls made in one turn of the event loop go out in one write, without waiting for replies.

    A call that is cancelled is still sent, so that a release by a cancelled task arrives.
    """

    def __init__(
        self, connection: AbstractConnection, timeout: float, handshakes: Handshakes
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self.is_open = True
        self._connection = connection
        self._timeout = timeout
        self._handshakes = handshakes
        self._is_connected = False
        self._unsent: list[Call] = []
        self._sent: deque[Call] = deque()
        self._has_work = asyncio.Event()
        self._patience = 0.0
        self._watch = SilenceWatch(self._has_calls, self._give_up)
        self.task = self.loop.create_task(self._connect_and_read())

    def send(self, commands: Sequence[Command], patience: float) -> asyncio.Future[list[Any]]:
        """All calls fail together, when the server's silence outlasts the most patient one."""
        call = Call(pack(commands), len(commands), [], self.loop.create_future())
        if not self._has_calls() or patience > self._patience:
            self._patience = patience
            if patience == self._watch.patience:
                self._watch.has_news = True
            elif self._is_connected:
                self._watch.start(patience, TURNS_TO_ANSWER)
        self._unsent.append(call)
        self._has_work.set()
        return call.result

    def retire(self) -> None:
        """Takes no more calls, and closes when the present ones are answered or overdue."""
        self.is_open = False
        if not self._has_calls():
            self.close()

    def close(self) -> None:
        self.is_open = False
        with suppress(RuntimeError):  # The loop has ended, and the task with it.
            self.loop.call_soon_threadsafe(self.task.cancel)

    def _has_calls(self) -> bool:
        return bool(self._sent or self._unsent)

    def _give_up(self) -> None:
        if not self._is_connected:
            self._handshakes.note_silence()
        self._fail_calls(Silence("no reply in time"))
        self.close()

    def _fail_calls(self, failure: Exception) -> None:
        self.is_open = False
        for calls, was_sent in ((self._unsent, False), (self._sent, True)):
            for call in calls:
                if not call.result.done():
                    call.result.set_exception(for_caller(failure, was_sent))
            calls.clear()

    async def _connect_and_read(self) -> None:
        failure: Exception = ConnectionError("the connection was closed")
        writer = None
        try:
            await self._connect()
            writer = self.loop.create_task(self._write())
            await self._read()
        except Exception as error:
            failure, self.is_open = error, False
            if self._may_hide_an_alert(error):
                failure = await self._listen_for_alert() or error
        finally:
            self._watch.stop()
            if writer is not None:
                writer.cancel()
            self._fail_calls(failure)
            await self._connection.disconnect(nowait=True)

    async def _connect(self) -> None:
        await self._handshakes.begin()
        try:
            await self._open_connection()
            if isinstance(self._connection, SSLConnection):
                await self._connection.send_packed_command(PACKED_PING, check_health=False)
                with suppress(redis.ResponseError):
                    await self._connection.read_response()
        finally:
            self._handshakes.end()
        self._is_connected = True
        self._watch.start(self._patience, TURNS_TO_ANSWER)

    async def _open_connection(self) -> None:
        try:
            if needs_lookup(self._connection):
                # The lookup runs on the loop's threads, and a wait for a free one is no outage.
                await self.loop.run_in_executor(None, lambda: None)
            self._watch.start(min(self._patience or self._timeout, self._timeout), TURNS_TO_CONNECT)
            await self._connection.connect()
        except (redis.RedisError, OSError) as error:
            raise translate_connecting(error) from error

    def _may_hide_an_alert(self, error: Exception) -> bool:
        """Under TLS 1.3 a server rejects a certificate after the handshake, with an alert and a
        reset. If a write meets the reset, asyncio drops the alert unread, and the mistake would
        pass for an outage.
        """
        is_new_tls = isinstance(self._connection, SSLConnection) and not self._is_connected
        is_reset = any(isinstance(it, ConnectionError) for it in causes_of(error))
        return is_new_tls and is_reset and not is_from_tls(error)

    async def _listen_for_alert(self) -> Exception | None:
        """A connection that only listens always gets it."""
        self._watch.start(self._timeout + WAIT_FOR_ALERT, TURNS_TO_CONNECT)
        try:
            await self._connection.disconnect(nowait=True)
            await self._connection.connect()
            await self._connection.read_response(timeout=WAIT_FOR_ALERT)
        except (redis.RedisError, ssl.SSLError) as error:
            return error if is_from_tls(error) else None
        return None

    async def _write(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            if not self._connection.is_connected:
                return  # redis-py would connect again, and nobody would read the replies.
            calls, self._unsent = self._unsent, []
            self._sent.extend(calls)
            packed = b"".join([call.packed for call in calls])
            try:
                await self._connection.send_packed_command(packed, check_health=False)
            except redis.RedisError:
                self.is_open = False
                return  # The connection is gone, and reading tells why.

    async def _read(self) -> None:
        while self.is_open or self._has_calls():
            try:
                reply = await self._connection.read_response(disconnect_on_error=False)
            except redis.ResponseError as error:
                reply = classified(error)
            self._watch.has_news = True
            if not self._sent:
                raise redis.ConnectionError(f"the server said, unasked: {reply!r}")
            call = self._sent[0]
            call.replies.append(reply)
            if len(call.replies) == call.expected:
                self._sent.popleft()
                if not call.result.done():
                    call.result.set_result(call.replies)


def for_caller(failure: Exception, was_sent: bool) -> Exception:
    """Each caller gets its own error, since it may write its id into it.

    An error of the user's own code, such as a credential provider, is no outage.
    """
    if isinstance(failure, redis.RedisError | OSError):
        return translate(failure, was_sent=was_sent)
    if isinstance(failure, Silence):
        return Silence(str(failure), was_sent)
    return type(failure)(str(failure)) if isinstance(failure, WeirError) else failure


def needs_lookup(connection: AbstractConnection) -> bool:
    try:
        return isinstance(connection, Connection) and not ip_address(connection.host)
    except ValueError:
        return True
