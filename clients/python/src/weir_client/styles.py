"""How one body of code serves blocking callers and asyncio.

All logic is written as coroutines, which wait only through a `Runtime`. The asyncio runtime
suspends them. The threaded one blocks instead, so there a coroutine runs to its end in one step
and needs no event loop.
"""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

P = ParamSpec("P")
T = TypeVar("T")
Result = TypeVar("Result", covariant=True)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    work.close()
    raise RuntimeError("blocking code awaited something that needs an event loop")


async def result_of(value: T | Awaitable[T]) -> T:
    """The result of a function that may or may not be an `async def`."""
    return cast(T, await value if inspect.isawaitable(value) else value)


async def value_for(setting: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A setting that is a value, or a function of these arguments."""
    return await result_of(setting(*args, **kwargs)) if callable(setting) else setting


class Blocking:
    """The operations of such a class return their results."""

    _run = staticmethod(run_blocking)


class Awaiting:
    """The operations of such a class return coroutines."""

    @staticmethod
    def _run(work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        return work


class Operation(Protocol[P, Result]):
    """Tells type checkers what an `operation` is in each kind of class."""

    @overload
    def __get__(self, instance: Blocking, owner: Any) -> Callable[P, Result]: ...
    @overload
    def __get__(
        self, instance: Awaiting, owner: Any
    ) -> Callable[P, Coroutine[Any, Any, Result]]: ...


def operation(body: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Operation[P, T]:
    """Makes a method that blocks in a `Blocking` class, and is awaited in an `Awaiting` one."""

    @wraps(body)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._run(body(self, *args, **kwargs))

    return cast(Operation[P, T], method)
