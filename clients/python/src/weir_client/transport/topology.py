"""Which server has a key: the only one, the primary that Sentinel names, or a slot's owner."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any

from redis import ResponseError
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from ..errors import CommandError, Unavailable
from ..keys import Key, as_bytes
from .failures import translate
from .node import Node
from .runtime import Command, Runtime
from .url import Address, Target

SHORTEST_REFRESH_INTERVAL = 0.1


class Topology:
    """A lone server. The other layouts extend it."""

    def __init__(self, target: Target, runtime: Runtime, timeout: float) -> None:
        self._target = target
        self._runtime = runtime
        self._timeout = timeout
        self.is_closed = False
        self._nodes: dict[Address, Node] = {}
        options = target.sentinel_options if target.layout == "sentinel" else target.options
        self._seeds = [self.node_at(address, options) for address in target.addresses]

    def node_at(self, address: Address, options: dict[str, Any] | None = None) -> Node:
        if address not in self._nodes:
            options = options or self._target.options
            node = Node(address, options, self._runtime, self._timeout, self._is_wanted)
            self._nodes.setdefault(address, node)
        return self._nodes[address]

    def slot_of(self, key: Key) -> int:
        """Keys can go in one command if this is equal for them."""
        return 0

    async def locate(self, key: Key, deadline: float) -> Node:
        return self._seeds[0]

    async def primaries(self, deadline: float) -> list[Node]:
        return [await self.locate("", deadline)]

    async def refresh(self, deadline: float) -> None:
        """Looks for a new layout after a failure. It keeps the old one if nobody answers."""

    async def _is_wanted(self, node: Node) -> bool:
        """Whether to go on probing a node that is down."""
        return not self.is_closed

    def close(self) -> None:
        self.is_closed = True
        for node in list(self._nodes.values()):
            node.link.disconnect()


class Discovered(Topology, ABC):
    """A layout that servers report. While it is in use, it is read again in the background."""

    lifetime: float
    _asked_at = _finished_at = -inf
    _primaries: Sequence[Node] = ()

    @abstractmethod
    def _question(self) -> Command: ...

    @abstractmethod
    def _learn(self, reply: Any, source: Node) -> None: ...

    async def locate(self, key: Key, deadline: float) -> Node:
        if not self._primaries:
            await self._discover(deadline)
        elif monotonic() - self._asked_at > self.lifetime:
            self._asked_at = monotonic()
            self._runtime.later(0, lambda: self._discover(inf))
        return self._primaries[0]

    async def primaries(self, deadline: float) -> list[Node]:
        await self._discover(deadline)
        return list(self._primaries)

    async def refresh(self, deadline: float) -> None:
        if monotonic() - self._finished_at > SHORTEST_REFRESH_INTERVAL:
            with suppress(Unavailable):
                await self._discover(deadline)

    async def _discover(self, deadline: float) -> None:
        self._asked_at = monotonic()
        failures = []
        sources = list(self._seeds)
        for untried, source in zip(range(len(sources), 0, -1), sources, strict=True):
            # A source that hangs must leave time for another.
            now = monotonic()
            patience = min(deadline - now, self._timeout) / min(untried, 2)
            try:
                [reply] = await source.exchange([self._question()], now + patience)
                if isinstance(reply, ResponseError):
                    raise translate(reply)
                self._learn(reply, source)
                return
            except Unavailable as error:
                failures.append(f"{source.name}: {error}")
                self._seeds = [*(seed for seed in self._seeds if seed is not source), source]
            finally:
                self._finished_at = monotonic()
        raise Unavailable(f"no server said where the primary is ({'; '.join(failures)})")

    async def _is_wanted(self, node: Node) -> bool:
        if self.is_closed:
            return False
        await self.refresh(monotonic() + 2 * self._timeout)
        return node in self._primaries or node in self._seeds


class Sentinel(Discovered):
    # A primary that was failed over by hand takes writes for some seconds more, and loses them.
    lifetime = 1.0

    def _question(self) -> Command:
        return ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._target.service)

    def _learn(self, reply: Any, source: Node) -> None:
        if reply is None:
            raise CommandError(f"Sentinel {source.name} has no service {self._target.service!r}")
        self._primaries = [self.node_at((reply[0].decode(), int(reply[1])))]


class Cluster(Discovered):
    lifetime = 10.0
    _owners: list[Node | None]

    def slot_of(self, key: Key) -> int:
        return key_slot(as_bytes(key))

    async def locate(self, key: Key, deadline: float) -> Node:
        any_primary = await super().locate(key, deadline)
        return self._owners[self.slot_of(key)] or any_primary

    def node_named_by(self, source: Node, host: str, port: int) -> Node:
        """A node leaves out the host if it is its own."""
        return self.node_at((host or source.address[0], port))

    def move(self, slot: int, owner: Node) -> None:
        self._owners[slot] = owner

    def _question(self) -> Command:
        return ("CLUSTER", "SLOTS")

    def _learn(self, reply: Any, source: Node) -> None:
        if not reply:
            raise Unavailable("the cluster has no slots yet")
        owners: list[Node | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        primaries: list[Node] = []
        members = [source]
        for first, last, *servers in reply:
            nodes = [
                self.node_named_by(source, (host or b"").decode(), port)
                for host, port, *_ in servers
            ]
            owners[first : last + 1] = [nodes[0]] * (last + 1 - first)
            primaries.append(nodes[0])
            members += nodes
        members += map(self.node_at, self._target.addresses)
        self._owners = owners
        self._primaries = list(dict.fromkeys(primaries))
        self._seeds = list(dict.fromkeys(members))


def topology_of(target: Target, runtime: Runtime, timeout: float) -> Topology:
    layouts: dict[str, type[Topology]] = {"": Topology, "sentinel": Sentinel, "cluster": Cluster}
    return layouts[target.layout](target, runtime, timeout)
