"""What a client does when it is closed, or when Python exits."""

import atexit
from weakref import WeakKeyDictionary, WeakSet

from ._native import Client, stop_calling_python
from .errors import WeirError, log
from .prefetch import BasePrefetch
from .styles import Blocking, Style, run_blocking

prefetches_of: WeakKeyDictionary[Client, WeakSet[BasePrefetch]] = WeakKeyDictionary()
"""It has every client that is in use, if only by a hold or a prefetch."""


async def close(client: Client, style: Style) -> None:
    for prefetch in list(prefetches_of[client]):
        try:
            await prefetch._give_back(style)
        except WeirError as failure:
            log.warning("Prefetched units could not be given back: %s", failure)
    await style._ask(client.close())


@atexit.register
def close_all() -> None:
    """Blocks, whatever a client's style, since the event loops have ended by now."""
    for client in list(prefetches_of):
        run_blocking(close(client, Blocking()))
    stop_calling_python()
