"""Reads the URL of a lone server, a Sentinel service or a cluster."""

import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.connection import parse_url

Address = tuple[str, int]
"""A host and a port, or the path of a Unix socket and 0."""

KINDS = {"redis": "tcp", "rediss": "tls", "unix": "unix"}
SCHEMES = [*KINDS, "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"]

# The client alone decides how long to wait, what to resend and how to read a reply.
OVERRULED = {
    "retry",
    "retry_on_error",
    "retry_on_timeout",
    "socket_timeout",
    "socket_connect_timeout",
    "health_check_interval",
    "decode_responses",
    "max_connections",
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


def read_address(text: str, usual_port: int) -> Address:
    try:
        parts = urlsplit(f"//{text}")
        return parts.hostname or "localhost", parts.port or usual_port
    except ValueError:
        raise ValueError(f"a host or a port in the URL is not valid. {ESCAPING}") from None


def check_certificates(options: dict[str, Any]) -> None:
    """redis-py reads them only as it connects, where a bad file would pass for an outage."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authorities = [options.get(f"ssl_{name}") for name in ("ca_certs", "ca_path", "ca_data")]
    own = [options.get(f"ssl_{name}") for name in ("certfile", "keyfile", "password")]
    try:
        if any(authorities):
            context.load_verify_locations(*authorities)
    except OSError as error:
        raise ValueError(f"ssl_ca_certs or ssl_ca_data can't be used: {error}") from error
    try:
        if own[0]:
            context.load_cert_chain(own[0], own[1], own[2])
    except OSError as error:
        raise ValueError(f"ssl_certfile and ssl_keyfile can't be used: {error}") from error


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
    if base != "unix" and path and not path.isdecimal():
        raise ValueError(f"the database in the URL must be a number. {ESCAPING}")
    if "#" in login:
        raise ValueError(f"the URL's login has a #. {ESCAPING}")

    options = given | parse_url(f"{base}://{login}{at}{slash}{path}{mark}{query}")
    options.pop("connection_class", None)
    options = {name: value for name, value in options.items() if name not in OVERRULED}
    options |= {"kind": KINDS[base], "protocol": 2}
    options.setdefault("driver_info", None)  # Saves a round trip on each new connection.

    if base == "unix":
        addresses = [(options.pop("path", ""), 0)]
    else:
        port = 26379 if layout == "sentinel" else 6379
        addresses = [read_address(host, port) for host in hosts.split(",")]
    if base == "rediss":
        check_certificates(options)

    login_of_sentinels = {
        name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")
    }
    sentinel_options = options | login_of_sentinels | {"db": 0, "credential_provider": None}
    return Target(layout, addresses, unquote(service), options, sentinel_options)
