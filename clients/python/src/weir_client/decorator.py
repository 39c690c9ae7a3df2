"""The take that comes before each call of a limited function."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from .arguments import duration
from .errors import Refused
from .keys import key_for
from .request import Request
from .taking import Taker, charges_of


@dataclass(frozen=True)
class Gate:
    taker: Taker
    function: Callable[..., object]
    limit: str | Callable[..., str]
    key: Callable[..., str | bytes | int] | None
    cost: int | Callable[..., int]
    block: float
    prefix: str | None

    def __post_init__(self) -> None:
        duration("block", self.block, may_be_zero=True)
        if self.key is not None and not callable(self.key):
            raise TypeError("key must be a function of the call's arguments; a fixed key is prefix")

    async def admit(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        key = self.prefix or f"{self.function.__module__}.{self.function.__qualname__}"
        if self.key is not None:
            key = key_for(key, self.key(*args, **kwargs))
        limit = self.limit(*args, **kwargs) if callable(self.limit) else self.limit
        cost = self.cost(*args, **kwargs) if callable(self.cost) else self.cost
        request = Request(charges_of(key, limit, cost))
        if self.block:
            request.block_until = monotonic() + self.block
        decision = await self.taker.take(request)
        if not decision:
            raise Refused(decision)
