"""A table of bounded size."""

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar

from .forks import start_in_each_process

V = TypeVar("V")
MOST_ENTRIES = 10_000


class Recent(Generic[V]):
    """Keeps the values that were stored last.

    It holds only each key's 64-bit hash, so that users' long keys take no more room than short
    ones. Python seeds that hash anew in each process.
    """

    def __init__(self) -> None:
        self._values: OrderedDict[int, V] = OrderedDict()
        start_in_each_process(self)

    def _start_afresh(self) -> None:
        self._lock = Lock()

    def __len__(self) -> int:
        return len(self._values)

    def get(self, key: Hashable) -> V | None:
        return self._values.get(hash(key))

    def put(self, key: Hashable, value: V) -> None:
        with self._lock:
            self._values[hash(key)] = value
            self._values.move_to_end(hash(key))
            if len(self._values) > MOST_ENTRIES:
                self._values.popitem(last=False)

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._values.pop(hash(key), None)
