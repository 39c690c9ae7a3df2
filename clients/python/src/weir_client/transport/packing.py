"""Commands as bytes.

redis-py's asyncio packer makes several calls for each word, and turns a float into text where a
caller should get a TypeError.
"""

from collections.abc import Sequence

from .runtime import Command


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
