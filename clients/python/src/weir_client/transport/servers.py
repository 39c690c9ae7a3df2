"""All the servers that a client knows, and their layout."""

from typing import Any

from ..errors import CommandError
from .node import Node
from .runtime import Runtime
from .topology import Cluster, Sentinel, Topology
from .url import Address, Target

LAYOUTS: dict[str, type[Topology]] = {"": Topology, "sentinel": Sentinel, "cluster": Cluster}


class Servers:
    def __init__(self, target: Target, runtime: Runtime, timeout: float) -> None:
        self._target = target
        self._runtime = runtime
        self._timeout = timeout
        self._nodes: dict[Address, Node] = {}
        self.is_closed = False
        options = target.sentinel_options if target.layout == "sentinel" else target.options
        seeds = [self._node_at(address, options) for address in target.addresses]
        self.topology = LAYOUTS[target.layout](seeds, self._node_at, runtime, timeout)
        if isinstance(self.topology, Sentinel):
            self.topology.service = target.service

    async def primaries(self) -> list[Node]:
        await self.look_for_cluster(least_primaries=2)
        return await self.topology.primaries()

    async def look_for_cluster(self, least_primaries: int = 1) -> None:
        """Changes over if what the URL gave as a lone server is a node of a cluster.

        This waits for a reason, since a lone server's user may not be allowed to ask, and a
        cluster of one may not be reachable at the address that it gives.
        """
        if type(self.topology) is not Topology:
            return
        cluster = Cluster(self.topology.seeds, self._node_at, self._runtime, self._timeout)
        try:
            if len(await cluster.primaries()) >= least_primaries:
                self.topology = cluster
        except CommandError:
            pass  # It is a lone server, as far as this user can tell.

    def close(self) -> None:
        self.is_closed = True
        for node in list(self._nodes.values()):
            node.link.disconnect()

    def _node_at(self, address: Address, options: dict[str, Any] | None = None) -> Node:
        if address not in self._nodes:
            options, most = options or self._target.options, self._target.max_connections
            node = Node(address, options, self._runtime, self._timeout, most, self._is_wanted)
            self._nodes.setdefault(address, node)
        return self._nodes[address]

    async def _is_wanted(self, node: Node) -> bool:
        """Whether to go on probing a node that is down."""
        return not self.is_closed and await self.topology.still_has(node)
