"""Transports for httpx that wait for a turn before each request, and follow each response."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import httpx

from .client import AsyncWeir, Weir
from .errors import Refused, Unavailable, log
from .keys import Key
from .styles import run_blocking, value_for
from .terms import Reserve, Tenant

T = TypeVar("T")
Client = TypeVar("Client", Weir, AsyncWeir)
Inner = TypeVar("Inner")
FromRequest: TypeAlias = Callable[[httpx.Request], T] | T


@dataclass(eq=False)
class BaseLimitedTransport(Generic[Client, Inner]):
    """`requests` and `tokens` are each a key and its limit. A request takes one unit of the first,
    and `estimate` units of the second.

    It waits for up to `block` seconds, and then raises Refused. The other options are those of
    `take`, or functions of the request that give them. `transport` sends the requests.
    """

    weir: Client
    requests: tuple[Key, str] | None = None
    tokens: tuple[Key, str] | None = None
    estimate: FromRequest[int] | None = None
    block: FromRequest[float] = 60
    leave: FromRequest[Reserve | None] = None
    priority: FromRequest[int | None] = None
    tenant: FromRequest[Tenant | None] = None
    weight: FromRequest[int | None] = None
    transport: Inner | None = None

    def _check(self, client_type: type) -> None:
        if not isinstance(self.weir, client_type):
            given = type(self.weir).__name__
            raise TypeError(f"this transport needs {client_type.__name__}, not {given}")
        if self.requests is None and self.tokens is None:
            raise TypeError("give requests=(key, limit), tokens=(key, limit), or both")
        if (self.tokens is None) != (self.estimate is None):
            raise TypeError("tokens and estimate go together")

    async def _wait_for_a_turn(self, request: httpx.Request) -> None:
        limits: dict[Any, str] = dict(it for it in (self.requests, self.tokens) if it is not None)
        costs = {self.tokens[0]: await value_for(self.estimate, request)} if self.tokens else {}
        names = ("block", "leave", "priority", "tenant", "weight")
        options = {name: await value_for(getattr(self, name), request) for name in names}
        decision = await value_for(self.weir.take, limits, cost=costs, **options)
        if not decision:
            raise Refused(decision)

    async def _follow(self, response: httpx.Response) -> None:
        keys = {"requests": self.requests, "tokens": self.tokens}
        try:
            await value_for(self.weir.follow, response.status_code, response.headers, **keys)
        except Unavailable as outage:
            # The response has been paid for, so the caller gets it all the same.
            log.warning("A supplier's response could not be followed: %s", outage)


class LimitedTransport(BaseLimitedTransport[Weir, httpx.BaseTransport], httpx.BaseTransport):
    def __init__(self, weir: Weir, **options: Any) -> None:
        super().__init__(weir, **options)
        self._check(Weir)
        self._inner = self.transport or httpx.HTTPTransport()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        run_blocking(self._wait_for_a_turn(request))
        response = self._inner.handle_request(request)
        try:
            run_blocking(self._follow(response))
        except BaseException:
            response.close()
            raise
        return response

    def close(self) -> None:
        self._inner.close()


class AsyncLimitedTransport(
    BaseLimitedTransport[AsyncWeir, httpx.AsyncBaseTransport], httpx.AsyncBaseTransport
):
    def __init__(self, weir: AsyncWeir, **options: Any) -> None:
        super().__init__(weir, **options)
        self._check(AsyncWeir)
        self._inner = self.transport or httpx.AsyncHTTPTransport()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await self._wait_for_a_turn(request)
        response = await self._inner.handle_async_request(request)
        try:
            await self._follow(response)
        except BaseException:
            await response.aclose()
            raise
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()
