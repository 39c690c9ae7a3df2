"""Objects that must not carry their sockets, locks or units into a forked child."""

import os
from typing import Protocol
from weakref import WeakSet


class Restartable(Protocol):
    def _start_afresh(self) -> None: ...


watched: WeakSet[Restartable] = WeakSet()


def start_in_each_process(thing: Restartable) -> None:
    """Calls `_start_afresh` now, and again in every forked child."""
    thing._start_afresh()
    watched.add(thing)


def restart_all() -> None:
    for thing in list(watched):
        thing._start_afresh()


if hasattr(os, "register_at_fork"):  # Windows doesn't fork.
    os.register_at_fork(after_in_child=restart_all)
