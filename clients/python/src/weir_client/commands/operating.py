"""Policies and statistics. A command that concerns one node goes to every primary."""

from collections import Counter, defaultdict
from typing import Literal

from ..results import Refusals, Tally, read_fields
from ..styles import operation
from .base import Commands

SHARED_POLICIES = "weir:policies"


class OperatingCommands(Commands):
    @operation
    async def share(self, name: str, limit: str) -> None:
        """Sets a policy for every node, replicas and future nodes included."""
        await self._change_shared("SET", name, limit)

    @operation
    async def unshare(self, name: str) -> bool:
        return bool(await self._change_shared("DEL", name))

    async def _change_shared(self, *words: str) -> object:
        command = ("CL.SHARE", SHARED_POLICIES, *words)
        return await self._sender_to_database_0.call(SHARED_POLICIES, command)

    @operation
    async def set_policy(self, name: str, limit: str) -> None:
        """Sets the present primaries' own policy, which a failover loses. `share` lasts."""
        await self._sender.call_primaries(("CL.POLICY", "SET", name, limit))

    @operation
    async def delete_policy(self, name: str) -> bool:
        return any(await self._sender.call_primaries(("CL.POLICY", "DEL", name)))

    @operation
    async def policy(self, name: str) -> str | None:
        """The limit in force under a name, on the node that keeps the shared policies."""
        command = ("CL.POLICY", "GET", name)
        reply: bytes | None = await self._sender.call(SHARED_POLICIES, command, repeatable=True)
        return None if reply is None else reply.decode()

    @operation
    async def policies(self) -> dict[str, str]:
        """Each name with its limit, from the same node as `policy`."""
        command = ("CL.POLICY", "LIST")
        return read_fields(await self._sender.call(SHARED_POLICIES, command, repeatable=True))

    @operation
    async def stats(self) -> dict[str, Tally]:
        """The decisions under each name, summed over the primaries."""
        return {
            name: Tally(row["allowed"], row["refused"], row["shadowed"], row["units"])
            for name, row in (await self._summed_stats()).items()
        }

    @operation
    async def refusals(self) -> dict[str, Refusals]:
        """The refusals under each name by reason, summed over the primaries."""
        return {
            name: Refusals(row["limited"], row["locked"], row["suspended"], row["other"])
            for name, row in (await self._summed_stats("REASONS")).items()
        }

    async def _summed_stats(self, *words: str) -> dict[str, Counter[str]]:
        sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for reply in await self._sender.call_primaries(("CL.STATS", *words)):
            for name, row in read_fields(reply).items():
                sums[name].update(read_fields(row))
        return sums

    @operation
    async def reset_stats(self) -> None:
        await self._sender.call_primaries(("CL.STATS", "RESET"))

    @operation
    async def top(
        self, count: int = 10, *, by: Literal["refusals", "units", "shadowed"] = "refusals"
    ) -> list[tuple[bytes, int]]:
        """The keys with the highest figures of late, highest first."""
        figures: Counter[bytes] = Counter()
        for reply in await self._sender.call_primaries(("CL.TOP", count, "BY", by)):
            figures.update(dict(reply))
        return figures.most_common(count)
