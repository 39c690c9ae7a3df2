"""`Weir` and `AsyncWeir`."""

import inspect
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ClassVar, Generic, ParamSpec, TypeVar
from weakref import WeakSet

from .arguments import Costs, duration, keep_ms, milliseconds, units
from .commands.controls import ControlCommands
from .commands.counters import CounterCommands
from .commands.ids import IdCommands
from .commands.operating import OperatingCommands
from .commands.takes import TakeCommands
from .decorator import FromCall, Gate
from .errors import Unavailable
from .holds import AsyncHold, BaseHold, Hold
from .keys import Key
from .outages import Fallback, OnError, Unseen
from .prefetch import AsyncPrefetch, BasePrefetch, Prefetch
from .request import Request
from .styles import Awaiting, Blocking, operation, run_blocking
from .taking import Limits, Taker, charges_of
from .transport.runtime import Runtime, log
from .transport.sender import Sender
from .transport.tasks import Tasks
from .transport.threaded import Threads
from .transport.url import read_url

P = ParamSpec("P")
T = TypeVar("T")
HoldType = TypeVar("HoldType", bound=BaseHold)
PrefetchType = TypeVar("PrefetchType", bound=BasePrefetch)
Client = TypeVar("Client", bound="BaseWeir[Any, Any]")


class BaseWeir(
    TakeCommands,
    IdCommands,
    CounterCommands,
    ControlCommands,
    OperatingCommands,
    Generic[HoldType, PrefetchType],
):
    _runtime_type: ClassVar[Callable[[], Runtime]]
    _hold_type: type[HoldType]
    _prefetch_type: type[PrefetchType]

    def __init__(self, taker: Taker) -> None:
        """Use `from_url`."""
        self._taker = taker
        self._sender = taker.sender
        self._sender_to_database_0 = taker.sender.for_database_0()
        self._prefetches: WeakSet[PrefetchType] = WeakSet()

    @classmethod
    def from_url(
        cls: type[Client],
        url: str,
        *,
        timeout: float = 1.0,
        on_error: OnError = "raise",
        local_share: float = 0.1,
        local_unseen: Unseen = "refuse",
        remember_refusals: bool = False,
        max_connections: int | None = None,
        **connection_options: Any,
    ) -> Client:
        """Makes a client, which connects at its first call.

        The URL is one of redis-py's, or `redis+sentinel://host,host/service`, or
        `redis+cluster://host,host`. If the server is silent for `timeout` seconds, `on_error`
        decides. Under "local", this process gets `local_share` of each limit that it has seen, and
        `local_unseen` decides for the others. Each server gets up to `max_connections`, or 64.
        `connection_options` go to redis-py's connections, such as `ssl_ca_certs`.
        """
        target = read_url(url, connection_options | {"max_connections": max_connections})
        sender = Sender(target, cls._runtime_type(), duration("timeout", timeout))
        return cls(Taker(sender, Fallback(on_error, local_share, local_unseen), remember_refusals))

    def hold(
        self,
        key: Limits,
        limit: str | None = None,
        *,
        cost: Costs = 1,
        ttl: float = 60,
        block: float = 0,
        partial: bool = False,
        force: bool = False,
        id: Key | None = None,
        keep: float | None = None,
        wait_for_replicas: int = 0,
    ) -> HoldType:
        """Holds units for a `with` block, which raises Refused if it can't have them.

        The hold is renewed while the block runs, so `ttl` only bounds how long a dead process
        keeps it. Leaving the block settles it, and an exception releases it unless `set_cost` was
        called. The other options are those of `take`.
        """
        request = Request(
            charges_of(key, limit, cost),
            partial=partial,
            force=force,
            id=id,
            hold_ms=milliseconds("ttl", ttl),
            keep_ms=keep_ms(keep),
            replicas=units("wait_for_replicas", wait_for_replicas),
        )
        return self._hold_type(self._taker, request, limit is None, block)

    def prefetch(self, key: Key, limit: str, *, max_age: float = 0.1) -> PrefetchType:
        """A limit whose units are charged in batches, and spent within `max_age` seconds."""
        prefetch = self._prefetch_type(self._taker, key, limit, max_age)
        self._prefetches.add(prefetch)
        return prefetch

    @operation
    async def close(self) -> None:
        """Gives back the prefetched units, and closes the connections."""
        for prefetch in list(self._prefetches):
            try:
                await prefetch._give_back(prefetch._batch)
            except Unavailable as outage:
                log.warning("Prefetched units could not be given back: %s", outage)
        await self._sender.runtime.finish()
        self._sender.servers.close()
        self._sender_to_database_0.servers.close()
        await self._sender.runtime.finish()


class Weir(BaseWeir[Hold, Prefetch], Blocking):
    """The blocking client. Threads can share one, and it survives a fork."""

    _runtime_type = Threads
    _hold_type = Hold
    _prefetch_type = Prefetch

    def limit(
        self,
        limit: str | Callable[..., str],
        *,
        key: Callable[..., str | bytes | int] | None = None,
        cost: int | Callable[..., int] = 1,
        block: float = 0,
        prefix: str | None = None,
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """A decorator that takes before each call of a function, or raises Refused.

        `key`, and a `limit` or `cost` that is a function, get the arguments of the call.
        """

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            if inspect.iscoroutinefunction(function):
                raise TypeError("Weir would block the event loop: use AsyncWeir for an async def")
            gate = Gate(self._taker, function, limit, key, cost, block, prefix)

            @wraps(function)
            def limited(*args: P.args, **kwargs: P.kwargs) -> T:
                run_blocking(gate.admit(args, kwargs))
                return function(*args, **kwargs)

            return limited

        return decorate

    def __enter__(self) -> "Weir":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncWeir(BaseWeir[AsyncHold, AsyncPrefetch], Awaiting):
    """The asyncio client. Tasks can share one, also on several event loops."""

    _runtime_type = Tasks
    _hold_type = AsyncHold
    _prefetch_type = AsyncPrefetch

    def limit(
        self,
        limit: str | FromCall[str],
        *,
        key: FromCall[str | bytes | int] | None = None,
        cost: int | FromCall[int] = 1,
        block: float = 0,
        prefix: str | None = None,
    ) -> Callable[[Callable[P, Coroutine[Any, Any, T]]], Callable[P, Coroutine[Any, Any, T]]]:
        """As `Weir.limit`, for an `async def`. The functions may be `async` too."""

        def decorate(
            function: Callable[P, Coroutine[Any, Any, T]],
        ) -> Callable[P, Coroutine[Any, Any, T]]:
            if not inspect.iscoroutinefunction(function):
                raise TypeError("AsyncWeir limits only an async def: use Weir for other functions")
            gate = Gate(self._taker, function, limit, key, cost, block, prefix)

            @wraps(function)
            async def limited(*args: P.args, **kwargs: P.kwargs) -> T:
                await gate.admit(args, kwargs)
                result: T = await function(*args, **kwargs)
                return result

            return limited

        return decorate

    async def __aenter__(self) -> "AsyncWeir":
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
