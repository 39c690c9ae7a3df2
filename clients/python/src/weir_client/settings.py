"""A URL and the options of `from_url`, checked and in the form that the Rust client reads."""

import os
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from ._native import TestClock
from .arguments import in_range

OnError = Literal["raise", "allow", "refuse", "local"]
Unseen = Literal["refuse", "allow"]
Login = tuple[str | None, str]

SCHEMES = ["redis", "rediss", "unix", "memory"]
SCHEMES += ["redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"]
# The client alone decides how long to wait, what to resend and how to read a reply.
IGNORED = {
    "retry",
    "retry_on_error",
    "retry_on_timeout",
    "socket_timeout",
    "socket_connect_timeout",
    "health_check_interval",
    "decode_responses",
}
# No message quotes a part of the URL, since that may be a piece of a password.
ESCAPING = "In a password, write / ? # as %2F %3F %23."


@dataclass(frozen=True)
class Tls:
    ca_certs: str | os.PathLike[str] | None
    ca_path: str | os.PathLike[str] | None
    ca_data: str | None
    certfile: str | os.PathLike[str] | None
    keyfile: str | os.PathLike[str] | None
    checks_hostname: bool


@dataclass
class Settings:
    timeout_ms: int
    on_error: OnError
    local_share: float
    allows_unknown_names: bool
    remembers_refusals: bool
    has_module: bool
    clock: TestClock | None
    urls: tuple[str, ...] = ()
    """As the Rust client reads them. With a `service`, they are Sentinels."""
    service: str | None = None
    username: str | None = None
    password: str | None = None
    credentials: Callable[[], Login] | None = None
    tls: Tls | None = None
    max_connections: int | None = None
    max_keys: int | None = None

    def connect_to(self, url: str, given: dict[str, Any]) -> None:
        """Options in the URL's query come before those that are `given`."""
        place = read_url(url)
        options = {name: value for name, value in given.items() if value is not None}
        if given.get("ssl_cert_reqs", True) is None:
            options["ssl_cert_reqs"] = "none"
        options |= place.options
        self.service = place.service
        self.username = text_option(options, "username")
        self.password = text_option(options, "password")
        if provider := options.pop("credential_provider", None):
            self.credentials = lambda: login_of(provider.get_credentials())
        self.max_connections = count_option(options, "max_connections", 1)
        self.max_keys = count_option(options, "max_keys", 1)
        ending = f"/{count_option(options, 'db', 0) or 0}"
        if place.scheme == "rediss":
            self.tls, is_verified = tls_of(options)
            ending += "" if is_verified else "#insecure"
        if place.scheme == "memory":
            self.urls = ("memory://",)
        elif place.scheme == "unix":
            self.urls = (f"unix://{place.hosts[0]}?db={ending[1:]}",)
        else:
            login = login_of_sentinels(options) if place.service else ""
            self.urls = tuple(f"{place.scheme}://{login}{host}{ending}" for host in place.hosts)
        if unknown := sorted(options.keys() - IGNORED):
            raise TypeError(f"Weir has no option {unknown[0]!r} for {place.scheme}:// URLs")


def one_of(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {get_args(choices)}, not {value!r}")


def text_option(options: dict[str, Any], name: str) -> str | None:
    value = options.pop(name, None)
    if not isinstance(value, str | bytes | None):
        raise TypeError(f"{name} must be text, not {type(value).__name__}")
    return value.decode() if isinstance(value, bytes) else value or None


def count_option(options: dict[str, Any], name: str, least: int) -> int | None:
    value = options.pop(name, None)
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    return None if value is None else in_range(name, value, least, 1_000_000_000)


def login_of(credentials: tuple[str] | tuple[str, str]) -> Login:
    *user, password = credentials
    return (user[0] or None if user else None), password


def login_of_sentinels(options: dict[str, Any]) -> str:
    user, password = (text_option(options, f"sentinel_{it}") for it in ("username", "password"))
    return f"{quote(user or '', safe='')}:{quote(password, safe='')}@" if password else ""


def tls_of(options: dict[str, Any]) -> tuple[Tls, bool]:
    """With whether the server's certificate is to be verified at all."""
    files = ["ca_certs", "ca_path", "ca_data", "certfile", "keyfile"]
    checks_hostname = str(options.pop("ssl_check_hostname", True)).lower() not in (
        "false",
        "0",
        "no",
    )
    tls = Tls(
        **{it: options.pop(f"ssl_{it}", None) for it in files}, checks_hostname=checks_hostname
    )
    return tls, options.pop("ssl_cert_reqs", "required") not in ("none", ssl.CERT_NONE)


@dataclass(frozen=True)
class Place:
    """What a URL says."""

    scheme: str
    """Without "+sentinel" or "+cluster"."""
    hosts: list[str]
    """Each with its port, or else the path of a Unix socket."""
    service: str | None
    options: dict[str, Any]


def read_url(url: str) -> Place:
    full_scheme, _, rest = url.strip().partition("://")
    if full_scheme not in SCHEMES:
        raise ValueError(f"the URL must start with one of {'://, '.join(SCHEMES)}://")
    scheme, _, layout = full_scheme.partition("+")
    if scheme == "memory" and rest:
        raise ValueError("write memory:// with nothing after it")
    # With a list of hosts, urlsplit would reject the brackets of IPv6 addresses.
    location, _, query = rest.partition("?")
    authority, _, path = location.partition("/")
    login, _, hosts = authority.rpartition("@")
    if "#" in login:
        raise ValueError(f"the URL's login has a #. {ESCAPING}")
    user, _, password = map(unquote, login.partition(":"))
    options = {name: value for name, value in [("username", user), ("password", password)] if value}
    if scheme == "unix":
        return Place(scheme, [f"/{path}"], None, options | dict(parse_qsl(query)))

    service = None
    if layout == "sentinel":
        service, _, path = path.partition("/")
        if not service:
            raise ValueError("a Sentinel URL needs the service's name: redis+sentinel://host/name")
    if "," in hosts and not layout:
        raise ValueError("several hosts need a redis+sentinel:// or redis+cluster:// URL")
    if database := path.rstrip("/"):
        if not database.isdecimal():
            raise ValueError(f"the database in the URL must be a number. {ESCAPING}")
        options["db"] = database
    with_ports = [with_port(host, 26379 if service else 6379) for host in hosts.split(",")]
    return Place(scheme, with_ports, service and unquote(service), options | dict(parse_qsl(query)))


def with_port(host: str, usual_port: int) -> str:
    try:
        parts = urlsplit(f"//{host}")
        name, port = parts.hostname or "localhost", parts.port or usual_port
    except ValueError:
        raise ValueError(f"a host or a port in the URL is not valid. {ESCAPING}") from None
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
