"""The take that comes before each call of a limited function."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ._native import Decision
from .arguments import duration
from .errors import Refused
from .keys import key_for
from .styles import result_of, value_for

T = TypeVar("T")
FromCall = Callable[..., T | Awaitable[T]]


@dataclass(frozen=True)
class Gate:
    take: Callable[..., Decision | Awaitable[Decision]]
    function: Callable[..., object]
    limit: str | FromCall[str]
    key: FromCall[str | bytes | int] | None
    cost: int | FromCall[int]
    block: float
    prefix: str | None

    def __post_init__(self) -> None:
        duration("block", self.block, may_be_zero=True)
        if self.key is not None and not callable(self.key):
            raise TypeError("key must be a function of the call's arguments; a fixed key is prefix")
        awaits = any(map(inspect.iscoroutinefunction, (self.limit, self.key, self.cost)))
        if awaits and not inspect.iscoroutinefunction(self.function):
            raise TypeError("an async key, limit or cost needs AsyncWeir and an async def")

    async def admit(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        key = self.prefix or f"{self.function.__module__}.{self.function.__qualname__}"
        if self.key is not None:
            key = key_for(key, await value_for(self.key, *args, **kwargs))
        limit = await value_for(self.limit, *args, **kwargs)
        cost = await value_for(self.cost, *args, **kwargs)
        decision = await result_of(self.take(key, limit, cost=cost, block=self.block))
        if not decision:
            raise Refused(decision)
