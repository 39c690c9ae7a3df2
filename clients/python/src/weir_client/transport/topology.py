"""Which server has a key: the only one, the primary that Sentinel names, or a slot's owner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any

from redis import ResponseError
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from ..errors import CommandError, Overloaded, Unavailable, WeirError
from ..keys import Key, as_bytes
from .failures import Silence, translate
from .node import Node
from .runtime import Command, Runtime
from .url import Address

SHORTEST_REFRESH_INTERVAL = 0.1
# A call waits for this many silent sources, and shares its timeout among them.
SILENT_SOURCES_IN_A_CALL = 2


class Topology:
    """A lone server. The other layouts extend it."""

    def __init__(
        self,
        seeds: list[Node],
        node_at: Callable[[Address], Node],
        runtime: Runtime,
        timeout: float,
    ) -> None:
        self.seeds = self._sources = seeds
        self._node_at = node_at
        self._runtime = runtime
        self._timeout = timeout

    def slot_of(self, key: Key) -> int:
        """Keys can go in one command if this is equal for them."""
        return 0

    async def locate(self, key: Key) -> Node:
        return self.seeds[0]

    async def primaries(self) -> list[Node]:
        return self.seeds[:1]

    async def refresh(self) -> None:
        """Looks for a new layout after a failure. It keeps the old one if nobody answers."""

    async def still_has(self, node: Node) -> bool:
        return True


class Discovered(Topology, ABC):
    """A layout that servers report. While it is in use, it is read again in the background."""

    lifetime: float
    _asked_at = _finished_at = -inf
    _primaries: Sequence[Node] = ()

    @abstractmethod
    async def _learn_from(self, source: Node, patience: float) -> None: ...

    async def locate(self, key: Key) -> Node:
        if not self._primaries:
            await self._discover()
        elif monotonic() - self._asked_at > self.lifetime:
            self._asked_at = monotonic()
            self._runtime.later(0, lambda: self._discover(most_silent=inf))
        return self._primaries[0]

    async def primaries(self) -> list[Node]:
        await self._discover()
        return list(self._primaries)

    async def refresh(self) -> None:
        if monotonic() - self._finished_at > SHORTEST_REFRESH_INTERVAL:
            with suppress(Unavailable):
                await self._discover()

    async def still_has(self, node: Node) -> bool:
        await self.refresh()
        return node in self._primaries or node in self._sources

    async def _discover(self, most_silent: float = SILENT_SOURCES_IN_A_CALL) -> None:
        """Asks one source after another. One that fails is asked last the next time."""
        self._asked_at = monotonic()
        failures: dict[Node, WeirError] = {}
        sources = list(self._sources)
        for source in sources:
            silent = sum(isinstance(failure, Silence) for failure in failures.values())
            if silent >= most_silent:
                break
            is_only_hope = source is sources[-1] and not silent
            patience = self._timeout / (1 if is_only_hope else SILENT_SOURCES_IN_A_CALL)
            try:
                return await self._learn_from(source, patience)
            except Overloaded:
                raise
            except (Unavailable, CommandError) as error:
                failures[source] = error
                self._sources = [*(it for it in self._sources if it is not source), source]
            finally:
                self._finished_at = monotonic()
        mistakes = [error for error in failures.values() if isinstance(error, CommandError)]
        # Once the settings have worked, a source that is away may be the one that knows.
        if mistakes and (not self._primaries or len(mistakes) == len(sources)):
            raise mistakes[0]
        reasons = "; ".join(f"{source.name}: {error}" for source, error in failures.items())
        raise Unavailable(f"no server said where the primary is ({reasons})")


class Sentinel(Discovered):
    # A primary that was failed over by hand takes writes for some seconds more, and loses them.
    lifetime = 1.0
    service: str

    async def _learn_from(self, source: Node, patience: float) -> None:
        reply = await ask(source, ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service), patience)
        if reply is None:
            raise CommandError(f"Sentinel {source.name} has no service {self.service!r}")
        named = self._node_at((reply[0].decode(), int(reply[1])))
        [role] = await named.exchange([("ROLE",)], self._timeout)
        # If the user may not ask for the role, Sentinel's word is all that there is.
        if not isinstance(role, ResponseError) and role[0] != b"master":
            raise Unavailable(f"it names {named.name}, which is not a primary")
        self._primaries = [named]


class Cluster(Discovered):
    lifetime = 10.0
    _owners: list[Node | None]

    def slot_of(self, key: Key) -> int:
        return key_slot(as_bytes(key))

    async def locate(self, key: Key) -> Node:
        any_primary = await super().locate(key)
        return self._owners[self.slot_of(key)] or any_primary

    def node_named_by(self, source: Node, host: str, port: int) -> Node:
        """A node leaves out the host if it is its own."""
        return self._node_at((host or source.address[0], port))

    def move(self, slot: int, owner: Node) -> None:
        self._owners[slot] = owner

    async def _learn_from(self, source: Node, patience: float) -> None:
        reply = await ask(source, ("CLUSTER", "SLOTS"), patience)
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
        members += self.seeds
        self._owners = owners
        self._primaries = list(dict.fromkeys(primaries))
        self._sources = list(dict.fromkeys(members))


async def ask(node: Node, command: Command, patience: float) -> Any:
    """The reply to one command, from this node and no other."""
    [reply] = await node.exchange([command], patience)
    if isinstance(reply, ResponseError):
        raise translate(reply) from reply
    return reply
