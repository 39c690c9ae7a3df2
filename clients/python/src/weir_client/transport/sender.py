"""One call from start to end: redirects, what may be resent, and waiting for replicas."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from math import ceil
from time import monotonic
from typing import Any

from redis.exceptions import (
    AskError,
    ClusterCrossSlotError,
    MovedError,
    ReadOnlyError,
    ResponseError,
    TryAgainError,
)

from ..errors import CommandError, NotReplicated, Overloaded, Unavailable
from ..keys import Key, as_bytes
from .failures import Silence, translate
from .node import Node
from .runtime import Command, Runtime
from .servers import Servers
from .topology import Cluster, ask
from .url import Target

MOST_FAILED_TRIES = 3
REDIRECTS_WITHOUT_PAUSE = 5
RESHARDING_PAUSE = 0.01
PING = ("PING",)


class SeveralSlots(CommandError):
    """The keys were grouped before the server proved to be a cluster's. Nothing ran."""


class Sender:
    def __init__(self, target: Target, runtime: Runtime, timeout: float) -> None:
        self.target = target
        self.runtime = runtime
        self.timeout = timeout
        self.servers = Servers(target, runtime, timeout)

    def for_database_0(self) -> "Sender":
        if not self.target.options.get("db"):
            return self
        target = replace(self.target, options=self.target.options | {"db": 0})
        return Sender(target, self.runtime, self.timeout)

    def by_slot(self, keys: Iterable[Key]) -> list[list[Key]]:
        """Groups the keys that can share a command. Every caller gets them in the same order."""
        groups: dict[int, list[Key]] = {}
        for key in keys:
            groups.setdefault(self.servers.topology.slot_of(key), []).append(key)
        return [groups[slot] for slot in sorted(groups)]

    async def call(
        self,
        key: Key,
        command: Command,
        *,
        repeatable: bool = False,
        block_until: float | None = None,
        replicas: int = 0,
    ) -> Any:
        """Runs a command on the server that has `key`, and returns the reply.

        A command that may have run is sent again only if it is `repeatable`.
        """
        if replicas:
            return await self._replicated(key, command, repeatable, block_until, replicas)
        return (await self._deliver(key, [command], repeatable, self.timeout, block_until))[0]

    async def call_primaries(self, command: Command) -> list[Any]:
        return [await ask(node, command, self.timeout) for node in await self.servers.primaries()]

    async def _replicated(
        self, key: Key, command: Command, repeatable: bool, block_until: float | None, replicas: int
    ) -> Any:
        wait, patience = ("WAIT", replicas, ceil(self.timeout * 1000)), 2 * self.timeout
        # Redis 6.2 notes how far WAIT must reach only at the end of a command that didn't block.
        commands = [command, wait] if block_until is None else [command, PING, wait]
        reply, *pong, confirmed = await self._deliver(
            key, commands, repeatable, patience, block_until
        )
        if reply[0] == 1 and not is_replay(reply):
            return reply  # A refusal has nothing to confirm.
        if is_replay(reply) or any(isinstance(it, ResponseError) for it in pong):
            # WAIT covers only this connection's writes, and a replay makes none. Whatever is
            # written next reaches a replica after the original did. That also serves a user who
            # may not PING. Repeating the call shows that this server still has the original.
            write = ("SET", self._key_beside(key), "", "PX", 1000)
            commands = [command, write, wait] if repeatable else [write, wait]
            *repeat, _, confirmed = await self._deliver(key, commands, True, patience, None)
            if repeat and (is_replay(reply) or not is_replay(repeat[0])):
                [reply] = repeat
        if confirmed < replicas and reply[0] != 1:
            message = f"{confirmed} of {replicas} replicas confirmed the call in time"
            raise NotReplicated(message, may_have_run=True)
        return reply

    def _key_beside(self, key: Key) -> bytes:
        """A spare key in the same slot, and with the same prefix for the sake of ACLs."""
        slot_of = self.servers.topology.slot_of
        slot, stem = slot_of(key), as_bytes(key)
        names = (b"%b:weir-wait:%d" % (stem, number) for number in count())
        return next(name for name in names if slot_of(name) == slot)

    async def _deliver(
        self,
        key: Key,
        commands: list[Command],
        repeatable: bool,
        patience: float,
        block_until: float | None,
    ) -> list[Any]:
        node = await self.servers.topology.locate(key)
        alone = block_until is not None or len(commands) > 1
        # After this time the server may have forgotten the call's id.
        resend_until = max(monotonic(), block_until or 0) + patience
        is_asking = may_have_run = False
        failed_tries = redirects = 0
        while True:
            sent, block = commands, 0.0
            if block_until is not None:
                block = max(block_until - monotonic(), 0.001)
                sent = [(*commands[0], "BLOCK", ceil(block * 1000)), *commands[1:]]
            try:
                if is_asking:
                    asked = [each for command in sent for each in (("ASKING",), command)]
                    replies = (await node.exchange(asked, patience + block, alone))[1::2]
                else:
                    replies = await node.exchange(sent, patience + block, alone)
                for error in replies:
                    if isinstance(error, ResponseError) and sent[replies.index(error)] is not PING:
                        break
                else:
                    return replies
                may_have_run |= error is not replies[0]
                redirects += 1
                node, is_asking = await self._follow(error, node, key)
                if isinstance(error, TryAgainError) or redirects > REDIRECTS_WITHOUT_PAUSE:
                    if (redirects - REDIRECTS_WITHOUT_PAUSE) * RESHARDING_PAUSE > patience + block:
                        raise Silence("the keys of the call are moving to another node")
                    await self.runtime.sleep(RESHARDING_PAUSE)
            except Unavailable as outage:
                may_have_run = outage.may_have_run = may_have_run or outage.may_have_run
                failed_tries += 1
                if may_have_run and not (repeatable and monotonic() < resend_until):
                    raise
                if isinstance(outage, Silence | Overloaded):
                    raise  # The call has waited for long enough.
                if node.is_down or failed_tries == MOST_FAILED_TRIES:
                    raise
                await self.servers.topology.refresh()
                failed, node, is_asking = node, await self.servers.topology.locate(key), False
                if node is failed and isinstance(outage.__cause__, ResponseError):
                    raise  # The server said that it can't serve, and would say so again.

    async def _follow(self, error: ResponseError, node: Node, key: Key) -> tuple[Node, bool]:
        """Where to go after an error reply, and whether with ASKING. Raises if there is nowhere."""
        if isinstance(error, AskError | TryAgainError | ClusterCrossSlotError):
            await self.servers.look_for_cluster()
        topology = self.servers.topology
        if isinstance(topology, Cluster):
            if isinstance(error, AskError):
                other = topology.node_named_by(node, error.host, error.port)
                if isinstance(error, MovedError):
                    topology.move(error.slot_id, other)
                return other, not isinstance(error, MovedError)
            if isinstance(error, TryAgainError):
                return await topology.locate(key), False
            if isinstance(error, ClusterCrossSlotError):
                raise SeveralSlots("the keys of this call need a common hash tag in a cluster")
        if isinstance(error, ReadOnlyError):
            node.link.disconnect()  # The host's name may lead to a new primary by now.
        raise translate(error) from error


def is_replay(reply: list[Any]) -> bool:
    return any(
        is_replay(element) if isinstance(element, list) else element == b"replayed"
        for element in reply
    )
