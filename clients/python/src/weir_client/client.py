"""`Weir` and `AsyncWeir`."""

import inspect
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar
from weakref import WeakSet

from . import _native
from ._native import TestClock
from .arguments import Costs, milliseconds
from .closing import close, prefetches_of
from .commands.controls import ControlCommands
from .commands.counters import CounterCommands
from .commands.ids import IdCommands
from .commands.operating import OperatingCommands
from .commands.suppliers import SupplierCommands
from .commands.takes import TakeCommands
from .decorator import FromCall, Gate
from .holds import AsyncHold, BaseHold, Hold
from .keys import Key
from .prefetch import AsyncPrefetch, BasePrefetch, Prefetch
from .settings import OnError, Settings, Unseen, one_of
from .styles import Awaiting, Blocking, operation, run_blocking
from .terms import Limits, Reserve, Tenant, Terms, claims_of
from .waiting import keep_a_spare_mailbox, may_block

P = ParamSpec("P")
T = TypeVar("T")
HoldType = TypeVar("HoldType", bound=BaseHold)
PrefetchType = TypeVar("PrefetchType", bound=BasePrefetch)
Client = TypeVar("Client", bound="BaseWeir[Any, Any]")

# Past this, a silent server is an outage whatever the caller's patience.
LONGEST_TIMEOUT_MS = 3_600_000


class BaseWeir(
    TakeCommands,
    IdCommands,
    SupplierCommands,
    CounterCommands,
    ControlCommands,
    OperatingCommands,
    Generic[HoldType, PrefetchType],
):
    _hold_type: type[HoldType]
    _prefetch_type: type[PrefetchType]

    def __init__(self, settings: Settings) -> None:
        """Use `from_url`."""
        self._client = _native.Client(settings, self._may_block)
        prefetches_of[self._client] = WeakSet()
        if not self._may_block():
            keep_a_spare_mailbox()

    @staticmethod
    def _may_block() -> bool:
        return False

    @classmethod
    def from_url(
        cls: type[Client],
        url: str,
        *,
        module: bool = True,
        timeout: float = 1.0,
        on_error: OnError = "raise",
        local_share: float = 0.1,
        local_unseen: Unseen = "refuse",
        remember_refusals: bool = False,
        max_connections: int | None = None,
        clock: TestClock | None = None,
        **connection_options: Any,
    ) -> Client:
        """Makes a client, which connects at its first call.

        The URL is redis://, rediss://, unix://, redis+sentinel://host,host/service,
        redis+cluster://host,host or memory://. For a server that can't load the module, say
        `module=False`. If the server is silent for `timeout` seconds, `on_error` decides. Under
        "local", this process gets `local_share` of each limit, and `local_unseen` decides for a
        bare @name that it has never seen. `connection_options` are `username`, `password`, `db`,
        `credential_provider`, and the `ssl_` options for certificates.
        """
        one_of("on_error", on_error, OnError)
        one_of("local_unseen", local_unseen, Unseen)
        if not 0 < local_share <= 1:
            raise ValueError(f"local_share must be above 0 and at most 1, not {local_share}")
        settings = Settings(
            timeout_ms=min(milliseconds("timeout", timeout), LONGEST_TIMEOUT_MS),
            on_error=on_error,
            local_share=local_share,
            allows_unknown_names=local_unseen == "allow",
            remembers_refusals=bool(remember_refusals),
            has_module=bool(module),
            clock=clock,
        )
        settings.connect_to(url, connection_options | {"max_connections": max_connections})
        return cls(settings)

    def hold(
        self,
        key: Limits,
        limit: str | None = None,
        *,
        cost: Costs = 1,
        ttl: float = 60,
        partial: bool = False,
        force: bool = False,
        leave: Reserve | None = None,
        block: float = 0,
        priority: int | None = None,
        tenant: Tenant | None = None,
        weight: int | None = None,
        id: Key | None = None,
        keep: float | None = None,
        wait_for_replicas: int = 0,
    ) -> HoldType:
        """Holds units for a `with` block, which raises Refused if it can't have them.

        The hold is renewed while the block runs, so `ttl` only bounds how long a dead process
        keeps it. Leaving the block settles it. An exception releases it, unless `set_cost` was
        called. Cancelled work stays charged. The other options are those of `take`.
        """
        terms = Terms(bool(partial), bool(force), hold_ms=milliseconds("ttl", ttl)).leaving(leave)
        terms.in_line(block, priority, tenant, weight).with_id(id, keep, wait_for_replicas)
        return self._hold_type(self._client, *claims_of(key, limit, cost), terms)

    def prefetch(self, key: Key, limit: str, *, max_age: float = 0.1) -> PrefetchType:
        """A limit whose units are charged in batches, and spent within `max_age` seconds."""
        prefetch = self._prefetch_type(self._client, key, limit, max_age)
        prefetches_of[self._client].add(prefetch)
        return prefetch

    @operation
    async def close(self) -> None:
        """Gives back the prefetched units, and closes the connections."""
        await close(self._client, self)


class Weir(BaseWeir[Hold, Prefetch], Blocking):
    """The blocking client. Threads can share one, and it survives a fork."""

    _may_block = staticmethod(may_block)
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
            gate = Gate(self.take, function, limit, key, cost, block, prefix)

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
            gate = Gate(self.take, function, limit, key, cost, block, prefix)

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
