"""How one body of code serves blocking callers and asyncio.

A method is written as a coroutine that waits only through `_ask`. Under asyncio, that suspends it.
For a blocking caller, `_ask` blocks instead, so the coroutine runs to its end in one step and needs
no event loop.
"""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from ._native import Call
from .waiting import awaited, wait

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


class Style:
    """The base of a class whose operations exist in both styles."""

    _finish: Callable[[Call[Any]], Any]
    """Gives what an operation of one call returns: the result, or a coroutine."""

    async def _ask(self, call: Call[T]) -> T:
        result = self._finish(call)
        return cast(T, await result if isinstance(self, Awaiting) else result)


class Blocking(Style):
    """The operations of such a class return their results."""

    _run = staticmethod(run_blocking)
    _finish = staticmethod(wait)


class Awaiting(Style):
    """The operations of such a class return coroutines."""

    _finish = staticmethod(awaited)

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


def one_call(method: Callable[Concatenate[Any, P], T]) -> Operation[P, T]:
    """Marks an operation that returns `self._finish(call)`, and so is spared a coroutine's cost."""
    return cast(Operation[P, T], method)
