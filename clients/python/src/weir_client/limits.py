"""Weir as a storage for the `limits` package, and so for Flask-Limiter and slowapi.

Importing this registers the URL schemes and the strategies. It needs the extra `limits`.
"""

import time
from typing import Any, ClassVar

from limits import RateLimitItem, WindowStats
from limits.storage import MovingWindowSupport, SlidingWindowCounterSupport, Storage
from limits.strategies import STRATEGIES, MovingWindowRateLimiter, RateLimiter

from .client import Weir
from .errors import Unavailable, WeirError
from .keys import key_for
from .styles import run_blocking
from .transport.url import SCHEMES

PREFIX = "weir-limits"


def counter_key(key: str) -> str:
    return key_for(f"{PREFIX}:count", key)


def limit_key(key: str) -> str:
    return key_for(f"{PREFIX}:limit", key)


class WeirStorage(Storage, MovingWindowSupport, SlidingWindowCounterSupport):
    """Its URL is `weir://host`, or any of the client's URLs after `weir+`.

    An outage raises Unavailable, for the application's own fallback settings to deal with.
    """

    STORAGE_SCHEME = ["weir", *(f"weir+{scheme}" for scheme in SCHEMES)]

    def __init__(self, uri: str, wrap_exceptions: bool = False, **options: Any) -> None:
        super().__init__(uri, wrap_exceptions)
        if "on_error" in options:
            raise ValueError("use swallow_errors or in_memory_fallback_enabled, not on_error")
        url = uri.removeprefix("weir+") if uri.startswith("weir+") else f"redis{uri[4:]}"
        self.weir = Weir.from_url(url, **options)

    @property
    def base_exceptions(self) -> type[Exception]:
        return WeirError

    # The strategy fixed-window. It keeps the limit to itself, so refused hits are counted too.

    def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        return self.weir.incr(counter_key(key), amount, ttl=expiry).value

    def get(self, key: str) -> int:
        info = self.weir.info(counter_key(key))
        return (info and info.value) or 0

    def get_expiry(self, key: str) -> float:
        info = self.weir.info(counter_key(key))
        return time.time() + ((info and info.ttl) or 0)

    # The strategies moving-window and sliding-window-counter, both on Weir's `sliding`.

    def acquire_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        return self.weir.take(limit_key(key), f"sliding {limit}/{expiry}s", cost=amount).allowed

    def get_moving_window(self, key: str, limit: int, expiry: int) -> tuple[float, int]:
        """When the oldest hit in the window came, and how many there are."""
        [rule, *_] = self.weir.peek(limit_key(key), f"sliding {limit}/{expiry}s").rules
        return time.time() + (rule.next_after or expiry) - expiry, limit - rule.remaining

    def acquire_sliding_window_entry(
        self, key: str, limit: int, expiry: int, amount: int = 1
    ) -> bool:
        return self.acquire_entry(key, limit, expiry, amount)

    def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        """The count is exact, so all of it is given as the present window's."""
        info = self.weir.info(limit_key(key))
        # `limits` takes this time modulo the window, which would turn a whole window into none.
        ends_in = min((info and info.reset_after) or 0.0, expiry - 0.001)
        return 0, 0.0, (info and info.used) or 0, ends_in

    def clear_sliding_window(self, key: str, expiry: int) -> None:
        self.clear(key)

    def clear(self, key: str) -> None:
        self.weir.delete(counter_key(key))
        self.weir.delete(limit_key(key))

    def check(self) -> bool:
        try:
            self.weir.info(PREFIX)
        except Unavailable:
            return False
        return True

    def reset(self) -> int:
        """Deletes every key of this storage, and returns how many there were."""
        sender, deleted = self.weir._sender, 0
        for node in run_blocking(sender.topology.primaries(time.monotonic() + sender.timeout)):
            cursor = None
            while cursor != b"0":
                scan = ("SCAN", cursor or 0, "MATCH", f"{PREFIX}:*", "COUNT", 1000)
                cursor, keys = run_blocking(sender.call_node(node, scan))
                deleted += sum(map(self.weir.delete, keys))
        return deleted


class WeirStrategy(RateLimiter):
    """Tells the server the limit, so that a refused hit costs nothing."""

    rule: ClassVar[str]
    storage: WeirStorage

    def __new__(cls, storage: Storage) -> Any:
        # Flask-Limiter and slowapi build the same strategy on their fallback in memory.
        if not isinstance(storage, WeirStorage):
            return MovingWindowRateLimiter(storage)
        return super().__new__(cls)

    def _key_and_limit(self, item: RateLimitItem, identifiers: tuple[str, ...]) -> tuple[str, str]:
        limit = f"{self.rule} {item.amount}/{item.get_expiry()}s"
        return limit_key(item.key_for(*identifiers)), limit

    def hit(self, item: RateLimitItem, *identifiers: str, cost: int = 1) -> bool:
        return self.storage.weir.take(*self._key_and_limit(item, identifiers), cost=cost).allowed

    def test(self, item: RateLimitItem, *identifiers: str, cost: int = 1) -> bool:
        return self.storage.weir.peek(*self._key_and_limit(item, identifiers), cost=cost).allowed

    def get_window_stats(self, item: RateLimitItem, *identifiers: str) -> WindowStats:
        decision = self.storage.weir.peek(*self._key_and_limit(item, identifiers))
        # The frameworks make Retry-After from this time.
        wait = decision.reset_after if decision else decision.retry_after
        return WindowStats(time.time() + (wait or 0), decision.remaining)


class GcraStrategy(WeirStrategy):
    rule = "gcra"


class FixedStrategy(WeirStrategy):
    rule = "fixed"


strategies: dict[str, Any] = STRATEGIES
strategies |= {"weir-gcra": GcraStrategy, "weir-fixed": FixedStrategy}
