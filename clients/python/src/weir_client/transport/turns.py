"""A semaphore that serves its callers in order, for threads and for tasks on any event loop."""

from collections import OrderedDict
from threading import RLock

from ..forks import start_in_each_process
from .runtime import Runtime, Signal


class Turns:
    def __init__(self, runtime: Runtime, count: int) -> None:
        self._runtime = runtime
        self._count = count
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        # The garbage collector may end an abandoned task's wait while this thread has the lock.
        self._lock = RLock()
        self._free = self._count
        self._queue: OrderedDict[Signal, bool] = OrderedDict()

    async def take(self, seconds: float | None = None) -> bool:
        """Waits for a turn, and says whether one came in time. If so, call `give_back`."""
        with self._lock:
            if self._free:
                self._free -= 1
                return True
            if seconds is not None and seconds <= 0:
                return False
            signal = self._runtime.signal()
            self._queue[signal] = True
        try:
            await signal.wait(seconds)
        except BaseException:
            if not self._leave_queue(signal):
                self.give_back()
            raise
        return not self._leave_queue(signal)

    def give_back(self) -> None:
        with self._lock:
            if self._queue:
                self._queue.popitem(last=False)[0].set()
            else:
                self._free += 1

    def _leave_queue(self, signal: Signal) -> bool:
        """False if the caller is no longer in the queue, because it was given a turn."""
        with self._lock:
            return self._queue.pop(signal, False)
