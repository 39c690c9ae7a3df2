"""What the middleware for every framework shares: its options, and deciding on a request."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, ClassVar, Generic, Literal, TypeVar

from ._native import Decision, nested_prefix
from .addresses import USUAL_IPV6_PREFIX, addresses_behind
from .admission import Admission, Admitter, IsFailure
from .client import BaseWeir
from .keys import hashed, key_for
from .settings import one_of
from .styles import value_for
from .terms import claims_of

T = TypeVar("T")
App = TypeVar("App")
Client = TypeVar("Client", bound=BaseWeir[Any, Any])
Header = tuple[str, str]
HeaderStyle = Literal["draft-12", "draft-8"]

DECISION = "weir.decision"
"""Where the application finds the Decision: in the ASGI scope, or the WSGI environ."""
PASSED = "weir.passed"
"""In the same place: how many middlewares with the default prefix the request has passed."""
LISTS = ("RateLimit", "RateLimit-Policy")


class Headers(Mapping[str, str]):
    """A request's headers, whose names may be spelled in any case."""

    def __init__(self, by_lower_case_name: Mapping[str, str]) -> None:
        self._values = by_lower_case_name

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Headers({self._values!r})"


@dataclass(frozen=True)
class Request:
    """What the functions that choose a key, a limit or a cost are given."""

    method: str
    path: str
    headers: Mapping[str, str]
    """By name, in any case. The values of a repeated header are joined by commas."""
    address: str
    """The caller's, behind any trusted proxies. It is empty if the server doesn't say."""
    network: str
    """The address as a key should have it: for IPv6, the subscriber's whole network."""
    raw: Any
    """The ASGI scope, the WSGI environ, or Django's request."""

    @property
    def is_preflight(self) -> bool:
        """Whether a browser is asking if it may send a request from another origin."""
        names = ("origin", "access-control-request-method")
        return self.method == "OPTIONS" and all(name in self.headers for name in names)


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


OUTAGE = rejection(HTTPStatus.SERVICE_UNAVAILABLE, {})
TOO_MANY = rejection(HTTPStatus.TOO_MANY_REQUESTS, {})

FromRequest = Callable[[Request], T | Awaitable[T]]


def by_address(request: Request) -> str:
    """The default key."""
    return request.network


class Middleware(Generic[App, Client]):
    _client_type: ClassVar[type]

    def __init__(
        self,
        app: App,
        weir: Client,
        limit: str | FromRequest[str],
        *,
        key: FromRequest[str | bytes | int | None] = by_address,
        hash_key: bool = False,
        cost: int | FromRequest[int] = 1,
        also: Mapping[str, str] | FromRequest[Mapping[str, str] | None] | None = None,
        exempt: Iterable[str] | FromRequest[bool] | None = (),
        exempt_preflights: bool = False,
        only_failures: bool | IsFailure = False,
        trusted_proxies: Iterable[str] | None = (),
        trusted_hops: int = 0,
        trusted_header: str | None = None,
        ipv6_prefix: int = USUAL_IPV6_PREFIX,
        prefix: str | None = None,
        header_style: HeaderStyle = "draft-12",
        on_refusal: Callable[[Request, Decision], Any] | None = None,
    ) -> None:
        """Takes from the key `prefix:key` for each request, and answers 429 if that is refused.

        Requests whose `key` is None count by address. `also` has further keys with their limits,
        which are charged together with that one. `exempt` is exact paths, or a function.
        `only_failures` counts only responses with a status of 400 or more, or those that its
        function of the status picks. `on_refusal` returns the framework's response to send.

        X-Forwarded-For is believed only from `trusted_proxies`, which are addresses, networks,
        or "unix" for a proxy on a Unix socket, and from the nearest `trusted_hops` proxies.
        `trusted_header` names a header to believe in its place.
        """
        if not isinstance(weir, self._client_type):
            needed, given = self._client_type.__name__, type(weir).__name__
            raise TypeError(f"this middleware needs {needed}, not {given}")
        if isinstance(exempt, str) or isinstance(trusted_proxies, str):
            raise TypeError("exempt and trusted_proxies take a list, not one string")
        if not callable(key):
            raise TypeError("key must be a function of the request")
        if on_refusal is not None and not callable(on_refusal):
            raise TypeError("on_refusal must be a function of the request and the decision")
        if not callable(only_failures) and not isinstance(only_failures, bool):
            raise TypeError("only_failures must be True, False or a function of the status")
        self.app = app
        is_failure = (lambda status: status >= 400) if only_failures is True else only_failures
        self._admitter = Admitter(weir, is_failure or None, limit_varies=callable(limit))
        self._limit, self._cost, self._also = limit, cost, also
        self._key, self._hashes_key, self._prefix = key, hash_key, prefix
        self._exempt = exempt if callable(exempt) else frozenset(exempt or ())
        self._exempts_preflights = exempt_preflights
        self._addresses = addresses_behind(
            trusted_proxies or (), trusted_hops, trusted_header, ipv6_prefix
        )
        one_of("header_style", header_style, HeaderStyle)
        self._header_style = header_style
        self._on_refusal = on_refusal

    def _request(
        self, method: str, path: str, headers: Mapping[str, str], peer: str, raw: Any
    ) -> Request:
        address, network = self._addresses.caller(peer, headers) or ("", "")
        return Request(method, path, Headers(headers), address, network, raw)

    async def _admit(
        self, request: Request, root_path: str, notes: MutableMapping[str, Any]
    ) -> Admission | None:
        """None if the request is exempt. `root_path` is where the application is mounted."""
        prefix = self._prefix
        if prefix is None:
            passed = notes.get(PASSED, 0)
            prefix, notes[PASSED] = nested_prefix(passed), passed + 1
        if self._exempts_preflights and request.is_preflight:
            return None
        if callable(self._exempt):
            if await value_for(self._exempt, request):
                return None
        elif not self._exempt.isdisjoint((request.path, within(request.path, root_path))):
            return None
        part = None if self._key is by_address else await value_for(self._key, request)
        if part is None:
            # The extra part keeps a user's chosen name from spending some address's quota.
            key = key_for(prefix, "address", request.network)
        else:
            key = key_for(prefix, hashed(part) if self._hashes_key else part)
        limit, cost = await value_for(self._limit, request), await value_for(self._cost, request)
        also = await value_for(self._also, request)
        if also:
            others = {other: text for other, text in also.items() if other != key}
            claims, _ = claims_of({key: limit, **others}, None, cost)
        else:
            claims, _ = claims_of(key, limit, cost)
        return await self._admitter.admit(claims)

    def _headers_of(self, decision: Decision) -> dict[str, str]:
        return decision.headers(self._header_style)

    def _headers_for(self, admission: Admission | None) -> dict[str, str]:
        return {} if admission is None else self._headers_of(admission.decision)


def within(path: str, root_path: str) -> str:
    """The path as the application's routes have it."""
    root = root_path.rstrip("/")
    return (path.removeprefix(root) or "/") if f"{path}/".startswith(f"{root}/") else path


def added_headers(headers: Mapping[str, str], present: Iterable[str]) -> list[Header]:
    """An inner limit's headers stand, apart from the draft's lists, which can grow."""
    taken = {name.lower() for name in present}
    return [it for it in headers.items() if it[0] in LISTS or it[0].lower() not in taken]
