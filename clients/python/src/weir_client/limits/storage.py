"""The storages: one body of code, for blocking callers and for asyncio."""

import time
from typing import Any, ClassVar

from limits import aio, storage

from .._native import Decision
from ..client import AsyncWeir, BaseWeir, Weir
from ..errors import Unavailable, WeirError
from ..keys import key_for
from ..results import Info
from ..settings import SCHEMES
from ..styles import Awaiting, Blocking, operation, result_of

PREFIX = "weir-limits"
WEIR_SCHEMES = ["weir", *(f"weir+{scheme}" for scheme in SCHEMES)]
LOWEST_COUNT = -(2**63)


def counter_key(key: str, prefix: str = PREFIX) -> str:
    return key_for(f"{prefix}:count", key)


def limit_key(key: str, prefix: str = PREFIX) -> str:
    return key_for(f"{prefix}:limit", key)


def refund_key(key: str, prefix: str) -> str:
    return key_for(f"{prefix}:refund", key)


class BaseStorage:
    """Its URL is `weir://host`, or any of the client's URLs after `weir+`.

    An outage raises Unavailable, for the application's own fallback settings to deal with.
    """

    _client_type: ClassVar[type[BaseWeir[Any, Any]]]
    weir: Any

    def __init__(
        self, uri: str, wrap_exceptions: bool = False, key_prefix: str = PREFIX, **options: Any
    ) -> None:
        super().__init__(uri, wrap_exceptions)  # type: ignore[call-arg]
        if "on_error" in options:
            raise ValueError("use swallow_errors or in_memory_fallback_enabled, not on_error")
        uri = uri.removeprefix("async+")
        url = uri.removeprefix("weir+") if uri.startswith("weir+") else f"redis{uri[4:]}"
        self.weir = self._client_type.from_url(url, **options)
        self.key_prefix = key_prefix

    @property
    def base_exceptions(self) -> type[Exception]:
        return WeirError

    # The strategy fixed-window. It keeps the limit to itself, so refused hits are counted too.

    @operation
    async def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        counter = counter_key(key, self.key_prefix)
        if amount < 0:
            step = self.weir.decr(counter, -amount, minimum=LOWEST_COUNT, ttl=expiry)
        else:
            step = self.weir.incr(counter, amount, ttl=expiry)
        return int((await result_of(step)).value)

    @operation
    async def get(self, key: str) -> int:
        return await self._count(counter_key(key, self.key_prefix))

    @operation
    async def get_expiry(self, key: str) -> float:
        info = await self._info(counter_key(key, self.key_prefix))
        return time.time() + ((info and info.ttl) or 0)

    # The strategies moving-window and sliding-window-counter, both on Weir's `sliding`.

    @operation
    async def acquire_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        """As on Redis, a negative cost is allowed and gives nothing back."""
        return amount < 0 or (await self._take(key, limit, expiry, amount)).allowed

    @operation
    async def get_moving_window(self, key: str, limit: int, expiry: int) -> tuple[float, int]:
        """When the oldest hit in the window came, and how many there are."""
        peek = self.weir.peek(limit_key(key, self.key_prefix), f"sliding {limit}/{expiry}s")
        [rule, *_] = (await result_of(peek)).rules
        return time.time() + (rule.next_after or expiry) - expiry, limit - rule.remaining

    @operation
    async def acquire_sliding_window_entry(
        self, key: str, limit: int, expiry: int, amount: int = 1
    ) -> bool:
        """A negative cost gives hits back. `sliding` can't, so a counter beside it keeps them."""
        refunds = refund_key(key, self.key_prefix)
        if amount < 0:
            info = await self._info(limit_key(key, self.key_prefix))
            if info is not None and info.used and info.reset_after:
                bounds = {"maximum": info.used, "saturate": True, "ttl": info.reset_after}
                await result_of(self.weir.incr(refunds, -amount, **bounds))
            return True
        decision = await self._take(key, limit, expiry, amount)
        if decision.reason != "limited":
            return decision.allowed
        lacking = max(amount - decision.remaining, 1)
        if not await result_of(self.weir.decr(refunds, lacking, must_exist=True)):
            return False
        return lacking >= amount or (await self._take(key, limit, expiry, amount - lacking)).allowed

    @operation
    async def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        """The count is exact, so all of it is given as the present window's."""
        info = await self._info(limit_key(key, self.key_prefix))
        used = (info and info.used) or 0
        refunded = used and await self._count(refund_key(key, self.key_prefix))
        # `limits` takes this time modulo the window, which would turn a whole window into none.
        ends_in = min((info and info.reset_after) or 0.0, expiry - 0.001)
        return 0, 0.0, max(used - refunded, 0), ends_in

    @operation
    async def clear_sliding_window(self, key: str, expiry: int) -> None:
        await self._clear(key)

    @operation
    async def clear(self, key: str) -> None:
        await self._clear(key)

    @operation
    async def check(self) -> bool:
        try:
            await self._info(self.key_prefix)
        except Unavailable:
            return False
        return True

    @operation
    async def reset(self) -> int:
        """Deletes every key of this storage, and returns how many there were."""
        # SCAN matches a pattern, in which the prefix must stand for itself.
        start = "".join(f"\\{character}" for character in self.key_prefix)
        own = tuple(name("", self.key_prefix).encode() for name in KINDS_OF_KEY)
        deleted = 0
        for key in await self.weir._ask(self.weir._client.keys_matching(f"{start}:*")):
            deleted += key.startswith(own) and await result_of(self.weir.delete(key))
        return deleted

    async def _clear(self, key: str) -> None:
        for name in KINDS_OF_KEY:
            await result_of(self.weir.delete(name(key, self.key_prefix)))

    async def _info(self, key: str) -> Info | None:
        info: Info | None = await result_of(self.weir.info(key))
        return info

    async def _count(self, key: str) -> int:
        info = await self._info(key)
        return (info and info.value) or 0

    async def _take(self, key: str, limit: int, expiry: int, cost: int) -> Decision:
        text = f"sliding {limit}/{expiry}s"
        take = self.weir.take(limit_key(key, self.key_prefix), text, cost=cost)
        decision: Decision = await result_of(take)
        return decision


KINDS_OF_KEY = (counter_key, limit_key, refund_key)


class WeirStorage(
    BaseStorage,
    Blocking,
    storage.Storage,
    storage.MovingWindowSupport,
    storage.SlidingWindowCounterSupport,
):
    STORAGE_SCHEME = WEIR_SCHEMES
    _client_type = Weir
    weir: Weir


class AsyncWeirStorage(
    BaseStorage,
    Awaiting,
    aio.storage.Storage,
    aio.storage.MovingWindowSupport,
    aio.storage.SlidingWindowCounterSupport,
):
    STORAGE_SCHEME = [f"async+{scheme}" for scheme in WEIR_SCHEMES]
    _client_type = AsyncWeir
    weir: AsyncWeir
