"""One asyncio connection that many calls share."""

import asyncio
import ssl
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

import redis
from redis.asyncio.connection import AbstractConnection, SSLConnection

from ..errors import Unavailable
from .failures import translate
from .resp import CHUNK, ReplyReader, pack
from .runtime import Command

# A timer this late shows that the event loop was busy. The replies may be waiting in the socket,
# so they get a moment to be read before the server is blamed.
LATE = 0.005
GRACE = 0.02
WAIT_FOR_ALERT = 0.1


@dataclass(slots=True)
class Call:
    packed: bytes
    expected: int
    deadline: float
    replies: list[Any]
    result: asyncio.Future[list[Any]]


def for_caller(failure: Exception, was_sent: bool) -> Exception:
    """An error of the user's own code, such as a credential provider, is no outage."""
    is_of_connection = isinstance(failure, redis.RedisError | OSError)
    return translate(failure, was_sent=was_sent) if is_of_connection else failure


class Pipe:
    """Calls made in one turn of the event loop go out in one write, without waiting for replies.

    A call that is cancelled is still sent, so that a release by a cancelled task arrives.
    """

    def __init__(self, connection: AbstractConnection) -> None:
        self.loop = asyncio.get_running_loop()
        self.is_open = True
        self._connection = connection
        self._has_heard = False
        self._unsent: list[Call] = []
        self._sent: deque[Call] = deque()
        self._has_work = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = inf
        self.task = self.loop.create_task(self._connect_and_read())

    def send(self, commands: Sequence[Command], deadline: float) -> asyncio.Future[list[Any]]:
        result = self.loop.create_future()
        self._unsent.append(Call(pack(commands), len(commands), deadline, [], result))
        self._has_work.set()
        if deadline < self._alarm_at:
            self._set_alarm(deadline)
        return result

    def retire(self) -> None:
        """Takes no more calls, and closes when the present ones are answered or overdue."""
        self.is_open = False
        if not self._unsent and not self._sent:
            self.close()

    def close(self) -> None:
        self.is_open = False
        if not self.loop.is_closed():
            self.task.cancel()

    async def _connect_and_read(self) -> None:
        failure: Exception = ConnectionError("the connection was closed")
        writer = None
        try:
            await self._connection.connect()
            writer = self.loop.create_task(self._write())
            await self._read()
        except (ConnectionResetError, BrokenPipeError) as error:
            failure, self.is_open = error, False
            if writer and isinstance(self._connection, SSLConnection) and not self._has_heard:
                writer.cancel()
                failure = await self._listen_for_alert() or error
        except Exception as error:
            failure = error
        finally:
            self.is_open = False
            for pending in (writer, self._alarm):
                if pending is not None:
                    pending.cancel()
            for calls, was_sent in ((self._unsent, False), (self._sent, True)):
                for call in calls:
                    if not call.result.done():
                        call.result.set_exception(for_caller(failure, was_sent))
            await self._connection.disconnect(nowait=True)

    async def _listen_for_alert(self) -> ssl.SSLError | None:
        """Under TLS 1.3 a server rejects a certificate after the handshake, with an alert and a
        reset. If a write meets the reset, asyncio drops the alert unread, and the mistake would
        pass for an outage. A connection that only listens always gets it.
        """
        with suppress(redis.RedisError, OSError, asyncio.TimeoutError):
            await self._connection.disconnect(nowait=True)
            await self._connection.connect()
            assert self._connection._reader is not None
            try:
                await asyncio.wait_for(self._connection._reader.read(1), WAIT_FOR_ALERT)
            except ssl.SSLError as alert:
                return alert
        return None

    async def _write(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            calls, self._unsent = self._unsent, []
            self._sent.extend(calls)
            packed = b"".join([call.packed for call in calls])
            try:
                await self._connection.send_packed_command(packed, check_health=False)
            except redis.RedisError:
                self.is_open = False
                return  # The connection is gone, and reading tells why.

    async def _read(self) -> None:
        stream, reader = self._connection._reader, ReplyReader()
        assert stream is not None
        while self.is_open or self._sent or self._unsent:
            for reply in reader.feed(await stream.read(CHUNK)):
                self._has_heard = True
                if not self._sent:
                    raise redis.ConnectionError(f"the server said, unasked: {reply!r}")
                call = self._sent[0]
                call.replies.append(reply)
                if len(call.replies) == call.expected:
                    self._sent.popleft()
                    if not call.result.done():
                        call.result.set_result(call.replies)

    def _set_alarm(self, at: float, had_grace: bool = False) -> None:
        # One timer for the whole connection costs far less than one for each call.
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm_at = at
        self._alarm = self.loop.call_later(at - monotonic(), self._fail_overdue, had_grace)

    def _fail_overdue(self, had_grace: bool) -> None:
        now = monotonic()
        if now - self._alarm_at > LATE and not had_grace:
            self._set_alarm(now + GRACE, had_grace=True)
            return
        next_deadline = inf
        for calls, was_sent in ((self._unsent, False), (self._sent, True)):
            for call in calls:
                if call.deadline > now:
                    next_deadline = min(next_deadline, call.deadline)
                    continue
                self.is_open = False
                if not call.result.done():
                    call.result.set_exception(Unavailable("no reply in time", was_sent))
        self._unsent = [call for call in self._unsent if call.deadline > now]
        self._alarm_at = inf
        if next_deadline < inf:
            self._set_alarm(next_deadline)
        elif not self.is_open:
            self.close()
