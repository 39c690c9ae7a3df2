"""What the ASGI and WSGI middleware share: reading a request, and answering a refusal."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, ClassVar, Generic, TypeVar

from .client import BaseWeir
from .decision import Decision
from .errors import Unavailable
from .headers import LISTS
from .keys import key_for
from .request import Request as Take
from .taking import charges_of

T = TypeVar("T")
App = TypeVar("App")
Client = TypeVar("Client", bound=BaseWeir[Any, Any])
Header = tuple[str, str]


@dataclass(frozen=True)
class Request:
    """What the functions that choose a key, a limit or a cost are given."""

    method: str
    path: str
    headers: Mapping[str, str]
    """By lower-case name. The values of a repeated header are joined by commas."""
    address: str
    """The caller's, behind any trusted proxies. It is empty if the server doesn't say."""
    raw: Mapping[str, Any]
    """The ASGI scope or the WSGI environ."""


@dataclass(frozen=True)
class Rejection:
    """The response that is sent in place of the application's."""

    status: HTTPStatus
    headers: list[Header]
    body: bytes


def rejection(status: HTTPStatus, headers: Mapping[str, str]) -> Rejection:
    body = f"{status.phrase}\n".encode()
    about_body = [("Content-Type", "text/plain"), ("Content-Length", str(len(body)))]
    return Rejection(status, [*about_body, *headers.items()], body)


def too_many(decision: Decision) -> Rejection:
    return rejection(HTTPStatus.TOO_MANY_REQUESTS, decision.headers())


FromRequest = Callable[[Request], T | Awaitable[T]]


def parse_address(text: str) -> IPv4Address | IPv6Address | None:
    """Reads an address as proxies write it, which may be with a port."""
    text = text.strip()
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def by_address(request: Request) -> str:
    """The default key. One IPv6 subscriber has a whole /64, so that counts as one caller."""
    if isinstance(address := parse_address(request.address), IPv6Address):
        return str(ip_network((address, 64), strict=False))
    return request.address


class Middleware(Generic[App, Client]):
    _client_type: ClassVar[type]

    def __init__(
        self,
        app: App,
        weir: Client,
        limit: str | FromRequest[str],
        *,
        key: FromRequest[str | bytes | int | None] = by_address,
        cost: int | FromRequest[int] = 1,
        exempt: Iterable[str] | FromRequest[bool] = (),
        trusted_proxies: Iterable[str] = (),
        prefix: str = "http",
    ) -> None:
        """Takes from the key `prefix:key` for each request, and answers 429 if that is refused.

        Requests whose `key` is None count by address. `exempt` is exact paths, or a function.
        X-Forwarded-For is believed only from `trusted_proxies`, which are addresses, networks,
        or "unix" for a proxy on a Unix socket.
        """
        if not isinstance(weir, self._client_type):
            needed, given = self._client_type.__name__, type(weir).__name__
            raise TypeError(f"this middleware needs {needed}, not {given}")
        if isinstance(exempt, str) or isinstance(trusted_proxies, str):
            raise TypeError("exempt and trusted_proxies take a list, not one string")
        if not callable(key):
            raise TypeError("key must be a function of the request")
        self.app = app
        self._taker = weir._taker
        self._limit, self._key, self._cost, self._prefix = limit, key, cost, prefix
        self._exempt = exempt if callable(exempt) else frozenset(exempt)
        proxies = set(trusted_proxies)
        self._trusts_unix = "unix" in proxies
        self._proxies = [ip_network(proxy) for proxy in proxies - {"unix"}]

    def _caller(self, peer: str, headers: Mapping[str, str]) -> str:
        """Walks back through the trusted proxies. What lies beyond them, the caller wrote."""
        caller = parse_address(peer)
        is_trusted = self._trusts_unix if caller is None else self._is_proxy(caller)
        hops = headers.get("x-forwarded-for", "").split(",") if is_trusted else []
        while is_trusted and hops and (hop := parse_address(hops.pop())):
            caller, is_trusted = hop, self._is_proxy(hop)
        return "" if caller is None else str(caller)

    def _is_proxy(self, address: IPv4Address | IPv6Address) -> bool:
        return any(address in network for network in self._proxies)

    async def _decide(self, request: Request) -> Decision | Rejection | None:
        """A grant, or the response to send instead, or None if the request is exempt."""
        exempt = self._exempt
        if await value_for(request, exempt) if callable(exempt) else request.path in exempt:
            return None
        part = await value_for(request, self._key)
        # The extra part keeps a user's chosen name from spending some address's quota.
        is_address = part is None or self._key is by_address
        parts = ("address", by_address(request)) if is_address else (part,)
        limit, cost = await value_for(request, self._limit), await value_for(request, self._cost)
        take = Take(charges_of(key_for(self._prefix, *parts), limit, cost))
        try:
            decision = await self._taker.take(take)
        except Unavailable:
            return rejection(HTTPStatus.SERVICE_UNAVAILABLE, {})
        return decision or too_many(decision)


async def value_for(request: Request, setting: Any) -> Any:
    value = setting(request) if callable(setting) else setting
    return await value if inspect.isawaitable(value) else value


def added_headers(decision: Decision | None, present: Iterable[str]) -> list[Header]:
    """An inner limit's headers stand, apart from the draft's lists, which can grow."""
    if decision is None:
        return []
    taken = {name.lower() for name in present}
    headers = decision.headers().items()
    return [(name, value) for name, value in headers if name in LISTS or name.lower() not in taken]
