"""Whom a request comes from: its address behind proxies, and the key for that address."""

import re
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from .arguments import units
from .keys import key_for

Address = IPv4Address | IPv6Address
# One subscriber has a whole /64, and could take a fresh address for each request.
USUAL_IPV6_PREFIX = 64
NAT64 = ip_network("64:ff9b::/96")
# A site's own translator (RFC 8215) has the IPv4 address in a place of its choosing.
LOCAL_NAT64 = ip_network("64:ff9b:1::/48")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def parse_address(text: str) -> Address | None:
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


def check_ipv6_prefix(length: int) -> int:
    if units("ipv6_prefix", length) > 128:
        raise ValueError(f"ipv6_prefix must be at most 128, not {length}")
    return length


def grouped(address: Address | None, ipv6_prefix: int) -> str:
    """The addresses that count as one caller: an IPv4 address alone, or an IPv6 network."""
    if not isinstance(address, IPv6Address):
        return "" if address is None else str(address)
    # NAT64 and Teredo put unrelated IPv4 callers into one /64, each with its address at the end.
    if address in NAT64:
        return str(IPv4Address(address.packed[-4:]))
    if address.teredo:
        _server, client = address.teredo
        return str(client)
    length = 128 if address in LOCAL_NAT64 else ipv6_prefix
    return str(ip_network((address, length), strict=False))


def address_key(address: str, *, prefix: str = "http", ipv6_prefix: int = USUAL_IPV6_PREFIX) -> str:
    """The key under which middleware with these options counts an address, as for a ban."""
    parsed = parse_address(address)
    if parsed is None:
        raise ValueError(f"{address!r} is not an IP address")
    return key_for(prefix, "address", grouped(parsed, check_ipv6_prefix(ipv6_prefix)))


class Proxies:
    """What may be believed of the headers that name a caller."""

    def __init__(self, networks: Iterable[str], hops: int, header: str | None) -> None:
        names = set(networks)
        self._trusts_unix = "unix" in names
        self._networks = [ip_network(name.strip()) for name in names - {"unix"}]
        self._hops = units("trusted_hops", hops)
        self._header = header and header.strip().lower()
        if self._header is not None and not HEADER_NAME.fullmatch(self._header):
            raise ValueError(f"trusted_header must be the name of a header, not {header!r}")
        self._trusts_any_peer = hops > 0 or (bool(header) and not names)

    def caller(self, peer: str, headers: Mapping[str, str]) -> Address | None:
        """Walks back through the trusted proxies. What lies beyond them, the caller wrote."""
        caller = parse_address(peer)
        if not self._trusts_any_peer and not self._is_proxy(caller):
            return caller
        if self._header:
            return parse_address(headers.get(self._header, "").rpartition(",")[2]) or caller
        hops = reversed(headers.get("x-forwarded-for", "").split(","))
        for passed, hop in enumerate(map(parse_address, hops), 1):
            if hop is None:
                break
            caller = hop
            if passed >= self._hops and not self._is_proxy(hop):
                break
        return caller

    def _is_proxy(self, address: Address | None) -> bool:
        if address is None:
            return self._trusts_unix
        return any(address in network for network in self._networks)
