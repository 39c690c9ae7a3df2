"""Whom a request comes from: its address behind proxies, and the key for that address."""

from collections.abc import Iterable

from ._native import Addresses
from .arguments import in_range, units
from .keys import key_for

# One subscriber has a whole /64, and could take a fresh address for each request.
USUAL_IPV6_PREFIX = 64


def addresses_behind(
    proxies: Iterable[str], hops: int, header: str | None, ipv6_prefix: int
) -> Addresses:
    length = in_range("ipv6_prefix", ipv6_prefix, 0, 128)
    return Addresses(list(proxies), units("trusted_hops", hops), header, length)


def address_key(address: str, *, prefix: str = "http", ipv6_prefix: int = USUAL_IPV6_PREFIX) -> str:
    """The key under which middleware with these options counts an address, as for a ban."""
    caller = addresses_behind((), 0, None, ipv6_prefix).caller(address, {})
    if caller is None:
        raise ValueError(f"{address!r} is not an IP address")
    _, network = caller
    return key_for(prefix, "address", network)
