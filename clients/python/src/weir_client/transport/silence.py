"""Tells a silent server from an event loop that was too busy to listen."""

import asyncio
from collections.abc import Callable
from time import monotonic

# A timer on an idle loop is late by up to this much.
USUAL_LATENESS = 0.002


class SilenceWatch:
    """Counts silence in steps of a timer. A step that comes late counts as if it were on time.

    So before it blames the server, the event loop has looked at the socket once for each step,
    however long it was blocked in between. One timer serves all the calls of a connection.
    """

    def __init__(self, is_expected: Callable[[], bool], on_silence: Callable[[], None]) -> None:
        self.has_news = False
        """Set this to start the count again. It is cheap enough for every reply."""
        self.patience = 0.0
        self._is_expected = is_expected
        self._on_silence = on_silence
        self._timer: asyncio.TimerHandle | None = None

    def start(self, patience: float, steps: int) -> None:
        self.stop()
        self.has_news = False
        self.patience, self._step, self._silence = patience, patience / steps, 0.0
        self._set_timer()

    def stop(self) -> None:
        self.patience = 0.0
        if self._timer is not None:
            self._timer.cancel()

    def _set_timer(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._step, self._count, monotonic())

    def _count(self, since: float) -> None:
        if not self._is_expected():
            return self.stop()
        listened = min(monotonic() - since, self._step + USUAL_LATENESS)
        self._silence = 0.0 if self.has_news else self._silence + listened
        self.has_news = False
        if self._silence < self.patience:
            self._set_timer()
        else:
            self._on_silence()
