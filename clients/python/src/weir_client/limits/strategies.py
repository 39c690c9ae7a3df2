"""Strategies for the rules that `limits` lacks."""

import time
from typing import Any, ClassVar

from limits import RateLimitItem, WindowStats
from limits.storage import Storage
from limits.strategies import STRATEGIES, MovingWindowRateLimiter, RateLimiter

from .storage import WeirStorage, limit_key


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
        return limit_key(item.key_for(*identifiers), self.storage.key_prefix), limit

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
