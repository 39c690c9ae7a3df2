"""Opens connections to a server a few at a time.

A server does TLS handshakes on its main thread. Twenty at once can keep it silent for a quarter
of a second, which would be an outage of the client's own making. Under TLS 1.3 the client is
done before the server is, so a turn lasts until the server has answered a PING, if only with an
error.
"""

from math import inf
from time import monotonic

from .failures import Silence
from .packing import pack
from .runtime import Runtime
from .turns import Turns

MOST_AT_ONCE = 3
PACKED_PING = pack([("PING",)])


class Handshakes:
    def __init__(self, runtime: Runtime) -> None:
        self._turns = Turns(runtime, MOST_AT_ONCE)
        self._silent_at = -inf

    async def begin(self) -> None:
        """Waits for a turn. If an earlier one meets silence, this fails with it and not after."""
        asked_at = monotonic()
        await self._turns.take()
        if self._silent_at > asked_at:
            self.end()
            raise Silence("the server did not accept a connection in time")

    def note_silence(self) -> None:
        self._silent_at = monotonic()

    def end(self) -> None:
        self._turns.give_back()
