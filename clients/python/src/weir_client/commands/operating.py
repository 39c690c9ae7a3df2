"""Policies and statistics. A command that concerns one node goes to every primary."""

from collections import Counter, defaultdict
from typing import Any, Literal

from ..arguments import Word, as_words
from ..results import Refusals, Tally, read_fields
from ..styles import operation
from .base import Commands

SHARED_POLICIES = "weir:policies"


class OperatingCommands(Commands):
    @operation
    async def share(self, name: str, limit: str) -> None:
        """Sets a policy for every node, replicas and future nodes included."""
        await self._send("CL.SHARE", SHARED_POLICIES, "SET", name, limit)

    @operation
    async def unshare(self, name: str) -> bool:
        return bool(await self._send("CL.SHARE", SHARED_POLICIES, "DEL", name))

    async def _ask_primaries(self, *words: Word) -> list[Any]:
        return await self._ask(self._client.run_on_primaries(as_words(words)))

    @operation
    async def set_policy(self, name: str, limit: str) -> None:
        """Sets the present primaries' own policy, which a failover loses. `share` lasts."""
        await self._ask_primaries("CL.POLICY", "SET", name, limit)

    @operation
    async def delete_policy(self, name: str) -> bool:
        return any(await self._ask_primaries("CL.POLICY", "DEL", name))

    @operation
    async def policy(self, name: str) -> str | None:
        """The limit in force under a name, on the first primary."""
        reply, *_ = await self._ask_primaries("CL.POLICY", "GET", name)
        return None if reply is None else str(reply.decode())

    @operation
    async def policies(self) -> dict[str, str]:
        """Each name with its limit, from the same node as `policy`."""
        reply, *_ = await self._ask_primaries("CL.POLICY", "LIST")
        return read_fields(reply)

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
        for reply in await self._ask_primaries("CL.STATS", *words):
            for name, row in read_fields(reply).items():
                sums[name].update(read_fields(row))
        return sums

    @operation
    async def reset_stats(self) -> None:
        await self._ask_primaries("CL.STATS", "RESET")

    @operation
    async def top(
        self, count: int = 10, *, by: Literal["refusals", "units", "shadowed"] = "refusals"
    ) -> list[tuple[bytes, int]]:
        """The keys with the highest figures of late, highest first."""
        figures: Counter[bytes] = Counter()
        for reply in await self._ask_primaries("CL.TOP", count, "BY", by):
            figures.update(dict(reply))
        return figures.most_common(count)
