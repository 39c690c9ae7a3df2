"""Commands as RESP2 bytes, and replies from them.

redis-py's packer and parser make several calls for each element, and a reply with DETAIL has
seventeen. They were three quarters of an asyncio take's time, so the links use these instead.
"""

from collections.abc import Callable, Sequence
from typing import Any

import redis
from redis.connection import DefaultParser

from .runtime import Command

CHUNK = 65536
END = b"\r\n"
INTEGER, ARRAY, BULK, STATUS, ERROR = b":*$+-"
error_from: Callable[[str], redis.RedisError] = DefaultParser.parse_error


def pack(commands: Sequence[Command]) -> bytes:
    pieces = []
    for command in commands:
        pieces.append(b"*%d\r\n" % len(command))
        for word in command:
            if isinstance(word, str):
                word = word.encode()
            elif type(word) is int:
                word = b"%d" % word
            elif not isinstance(word, bytes):
                raise TypeError(f"expected str, bytes or int, not {type(word).__name__}")
            pieces.append(b"$%d\r\n%b\r\n" % (len(word), word))
    return b"".join(pieces)


class ReplyReader:
    def __init__(self) -> None:
        self._unread = b""

    def feed(self, data: bytes) -> list[Any]:
        """Returns the replies that `data` completes. No data means that the stream has ended."""
        if not data:
            raise redis.ConnectionError("the server closed the connection")
        lines = (self._unread + data).split(END)
        unfinished = lines.pop()
        replies = []
        stack = lines[::-1]
        done = 0
        try:
            while stack:
                replies.append(read_reply(stack.pop))
                done = len(lines) - len(stack)
        except IndexError:
            pass  # The rest of this reply is still on its way.
        except ValueError:
            raise redis.ConnectionError("the server doesn't speak the Redis protocol") from None
        self._unread = END.join([*lines[done:], unfinished])
        return replies


def read_reply(next_line: Callable[[], bytes]) -> Any:
    line = next_line()
    kind = line[0] if line else None
    if kind == INTEGER:
        return int(line[1:])
    if kind == STATUS:
        return line[1:]
    if kind == ERROR:
        error = error_from(line[1:].decode(errors="replace"))
        if not isinstance(error, redis.ResponseError):
            raise error  # Such as LOADING or NOAUTH, which concern the whole connection.
        return error
    length = int(line[1:])
    if length < 0:
        return None
    if kind == ARRAY:
        return [read_reply(next_line) for _ in range(length)]
    if kind != BULK:
        raise ValueError(kind)
    text = next_line()
    while len(text) < length:
        text += END + next_line()
    return text
