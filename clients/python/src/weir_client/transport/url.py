"""Reads the URL of a lone server, a Sentinel service or a cluster."""

import inspect
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.connection import AbstractConnection, parse_url

from .tls import SharedContext

Address = tuple[str, int]
"""A host and a port, or the path of a Unix socket and 0."""

SCHEMES = ["redis", "rediss", "unix"]
SCHEMES += ["redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"]
USUAL_MAX_CONNECTIONS = 64
# Not telling the server the driver's name saves a round trip on each new connection.
NAMELESS = (
    {"driver_info": None}
    if "driver_info" in inspect.signature(AbstractConnection.__init__).parameters
    else {"lib_name": None, "lib_version": None}
)

# The client alone decides how long to wait, what to resend and how to read a reply.
OVERRULED = {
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
class Target:
    layout: str
    """Either "sentinel" or "cluster", or empty for a lone server."""
    addresses: list[Address]
    service: str
    options: dict[str, Any]
    """The arguments of a connection to a server, without the address."""
    sentinel_options: dict[str, Any]
    max_connections: int


def read_address(text: str, usual_port: int) -> Address:
    try:
        parts = urlsplit(f"//{text}")
        return parts.hostname or "localhost", parts.port or usual_port
    except ValueError:
        raise ValueError(f"a host or a port in the URL is not valid. {ESCAPING}") from None


def read_url(url: str, given: dict[str, Any]) -> Target:
    scheme, _, rest = url.partition("://")
    if scheme not in SCHEMES:
        raise ValueError(f"the URL must start with one of {'://, '.join(SCHEMES)}://")
    base, _, layout = scheme.partition("+")
    # With a list of hosts, urlsplit would reject the brackets of IPv6 addresses.
    location, mark, query = rest.partition("?")
    authority, slash, path = location.partition("/")
    login, at, hosts = authority.rpartition("@")
    service = ""
    if layout == "sentinel":
        service, _, path = path.partition("/")
        if not service:
            raise ValueError("a Sentinel URL needs the service's name: redis+sentinel://host/name")
    if "," in hosts and not layout:
        raise ValueError("several hosts need a redis+sentinel:// or redis+cluster:// URL")
    if base != "unix":
        path = path.rstrip("/")
        if path and not path.isdecimal():
            raise ValueError(f"the database in the URL must be a number. {ESCAPING}")
    if "#" in login:
        raise ValueError(f"the URL's login has a #. {ESCAPING}")

    options: dict[str, Any] = given | parse_url(f"{base}://{login}{at}{slash}{path}{mark}{query}")
    options.pop("connection_class", None)
    options = {name: value for name, value in options.items() if name not in OVERRULED}
    options = NAMELESS | options | {"protocol": 2, "shared_context": None}
    max_connections = options.pop("max_connections", None) or USUAL_MAX_CONNECTIONS
    if not str(max_connections).isdecimal() or int(max_connections) < 1:
        raise ValueError(f"max_connections must be a whole number above 0, not {max_connections!r}")

    if base == "unix":
        addresses = [(options.pop("path", ""), 0)]
    else:
        port = 26379 if layout == "sentinel" else 6379
        addresses = [read_address(host, port) for host in hosts.split(",")]
    if base == "rediss":
        # Before version 6, redis-py would accept a certificate for any host.
        is_verified = options.get("ssl_cert_reqs", "required") not in (None, "none", ssl.CERT_NONE)
        options.setdefault("ssl_check_hostname", is_verified)
        of_context = [name for name in options if name.startswith("ssl_") and "ocsp" not in name]
        options["shared_context"] = SharedContext({name: options[name] for name in of_context})

    login_of_sentinels = {
        name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")
    }
    sentinel_options = options | login_of_sentinels | {"db": 0, "credential_provider": None}
    return Target(
        layout, addresses, unquote(service), options, sentinel_options, int(max_connections)
    )
