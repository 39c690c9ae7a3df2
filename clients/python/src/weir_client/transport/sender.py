"""One call from start to end: redirects, what may be resent, and waiting for replicas."""

from collections.abc import Iterable
from itertools import count
from math import ceil
from time import monotonic
from typing import Any

from redis.exceptions import AskError, MovedError, ReadOnlyError, ResponseError, TryAgainError

from ..errors import NotReplicated, Unavailable
from ..keys import Key, as_bytes
from .failures import translate
from .node import Node
from .runtime import Command, Runtime
from .topology import Cluster, topology_of
from .url import Target

MOST_FAILED_TRIES = 3
RESHARDING_PAUSE = 0.01


class Sender:
    def __init__(self, target: Target, runtime: Runtime, timeout: float) -> None:
        self.runtime = runtime
        self.timeout = timeout
        self.topology = topology_of(target, runtime, timeout)

    def by_slot(self, keys: Iterable[Key]) -> list[list[Key]]:
        """Groups the keys that can share a command. Every caller gets them in the same order."""
        groups: dict[int, list[Key]] = {}
        for key in keys:
            groups.setdefault(self.topology.slot_of(key), []).append(key)
        return [groups[slot] for slot in sorted(groups)]

    async def call(
        self,
        key: Key,
        command: Command,
        *,
        repeatable: bool = False,
        deadline: float | None = None,
        block_until: float | None = None,
        replicas: int = 0,
    ) -> Any:
        """Runs a command on the server that has `key`, and returns the reply.

        A command that may have run is sent again only if it is `repeatable`.
        """
        deadline = deadline or monotonic() + self.timeout
        if replicas:
            return await self._replicated(key, command, repeatable, deadline, block_until, replicas)
        return (await self._deliver(key, [command], repeatable, deadline, block_until))[0]

    async def call_primaries(self, command: Command) -> list[Any]:
        nodes = await self.topology.primaries(monotonic() + self.timeout)
        return [await self.call_node(node, command) for node in nodes]

    async def call_node(self, node: Node, command: Command) -> Any:
        [reply] = await node.exchange([command], monotonic() + self.timeout)
        if isinstance(reply, ResponseError):
            raise translate(reply) from reply
        return reply

    async def _replicated(
        self,
        key: Key,
        command: Command,
        repeatable: bool,
        deadline: float,
        block_until: float | None,
        replicas: int,
    ) -> Any:
        wait = ("WAIT", replicas, ceil(self.timeout * 1000))
        reply, confirmed = await self._deliver(
            key, [command, wait], repeatable, deadline + self.timeout, block_until
        )
        if is_replay(reply):
            # WAIT covers only this connection's writes, and a replay makes none. Whatever is
            # written next reaches a replica after the original did.
            write = ("SET", self._key_beside(key), "", "PX", 1000)
            reply, _, confirmed = await self._deliver(
                key, [command, write, wait], True, monotonic() + 2 * self.timeout, None
            )
        is_refusal = reply[0] == 1
        if confirmed < replicas and not is_refusal:
            message = f"{confirmed} of {replicas} replicas confirmed the call in time"
            raise NotReplicated(message, may_have_run=True)
        return reply

    def _key_beside(self, key: Key) -> bytes:
        """A spare key in the same slot, and with the same prefix for the sake of ACLs."""
        slot, stem = self.topology.slot_of(key), as_bytes(key)
        names = (b"%b:weir-wait:%d" % (stem, number) for number in count())
        return next(name for name in names if self.topology.slot_of(name) == slot)

    async def _deliver(
        self,
        key: Key,
        commands: list[Command],
        repeatable: bool,
        deadline: float,
        block_until: float | None,
    ) -> list[Any]:
        topology = self.topology
        node = await topology.locate(key, deadline)
        is_slow = block_until is not None or len(commands) > 1
        is_asking = may_have_run = False
        failed_tries = 0
        while True:
            sent, until = commands, deadline
            if block_until is not None:
                block = max(block_until - monotonic(), 0.001)
                sent = [(*commands[0], "BLOCK", ceil(block * 1000)), *commands[1:]]
                until += block
            try:
                if is_asking:
                    asked = [each for command in sent for each in (("ASKING",), command)]
                    replies = (await node.exchange(asked, until, is_slow))[1::2]
                else:
                    replies = await node.exchange(sent, until, is_slow)
                for error in replies:
                    if isinstance(error, ResponseError):
                        break
                else:
                    return replies
                may_have_run |= error is not replies[0]
                node, is_asking = await self._follow(error, node, key, until)
            except Unavailable as outage:
                may_have_run = outage.may_have_run = may_have_run or outage.may_have_run
                failed_tries += 1
                if (may_have_run and not repeatable) or failed_tries == MOST_FAILED_TRIES:
                    raise
                if node.is_down or monotonic() >= until:
                    raise
                await topology.refresh(min(until, monotonic() + self.timeout))
                failed, node, is_asking = node, await topology.locate(key, until), False
                if node is failed and isinstance(outage.__cause__, ResponseError):
                    raise  # The server said that it can't serve, and would say so again.
            if block_until is not None:
                # The time spent in the server's line doesn't count against the timeout.
                deadline += max(block - max(block_until - monotonic(), 0), 0)

    async def _follow(
        self, error: ResponseError, node: Node, key: Key, deadline: float
    ) -> tuple[Node, bool]:
        """Where to go after an error reply, and whether with ASKING. Raises if there is nowhere."""
        topology = self.topology
        if isinstance(topology, Cluster):
            if isinstance(error, AskError):
                other = topology.node_named_by(node, error.host, error.port)
                if isinstance(error, MovedError):
                    topology.move(error.slot_id, other)
                return other, not isinstance(error, MovedError)
            if isinstance(error, TryAgainError):
                if monotonic() + RESHARDING_PAUSE >= deadline:
                    raise Unavailable("the keys of the call are moving to another node")
                await self.runtime.sleep(RESHARDING_PAUSE)
                return await topology.locate(key, deadline), False
        if isinstance(error, ReadOnlyError):
            node.link.disconnect()  # The host's name may lead to a new primary by now.
        raise translate(error) from error


def is_replay(reply: list[Any]) -> bool:
    return any(
        is_replay(element) if isinstance(element, list) else element == b"replayed"
        for element in reply
    )
