"""Bounded counters. They have no ids, so they are never resent, and an outage raises."""

from collections.abc import Mapping

from ..arguments import Word, flag, key_list, milliseconds, option
from ..keys import Key
from ..results import Count, Counts, read_count
from ..styles import operation
from .base import Commands

Steps = Mapping[str, tuple[int, int | None]] | Mapping[bytes, tuple[int, int | None]]


class CounterCommands(Commands):
    @operation
    async def incr(
        self,
        key: Key,
        step: int = 1,
        *,
        maximum: int | None = None,
        saturate: bool = False,
        initial: int | None = None,
        must_exist: bool = False,
        if_equal: int | None = None,
        ttl: float | None = None,
        big: bool = False,
    ) -> Count:
        """Adds `step`, unless that would pass `maximum`. `ttl` applies if the key has none."""
        words = step_options(saturate, initial, must_exist, if_equal, ttl, big)
        return read_count(await self._send("CL.INCR", key, step, *option("MAX", maximum), *words))

    @operation
    async def decr(
        self,
        key: Key,
        step: int = 1,
        *,
        minimum: int | None = None,
        saturate: bool = False,
        initial: int | None = None,
        must_exist: bool = False,
        if_equal: int | None = None,
        ttl: float | None = None,
        big: bool = False,
    ) -> Count:
        """Subtracts `step`, unless that would pass `minimum`, which is 0 by default."""
        words = step_options(saturate, initial, must_exist, if_equal, ttl, big)
        return read_count(await self._send("CL.DECR", key, step, *option("MIN", minimum), *words))

    @operation
    async def incr_all(
        self, steps: Steps, *, must_exist: bool = False, ttl: float | None = None
    ) -> Counts:
        """Applies every step or none. Each key has a signed change, and a bound or None."""
        keys = key_list(steps)
        words: list[Word] = ["CL.MINCR", len(keys), *keys]
        for change, bound in steps.values():
            words += (change, "none" if bound is None else bound)
        words += step_options(must_exist=must_exist, ttl=ttl)
        limited, rows = await self._send(*words)
        parts = dict(zip(keys, map(read_count, rows), strict=True))
        return Counts(not limited, min(parts.values(), key=bool).reason, parts)


def step_options(
    saturate: bool = False,
    initial: int | None = None,
    must_exist: bool = False,
    if_equal: int | None = None,
    ttl: float | None = None,
    big: bool = False,
) -> list[Word]:
    return [
        *flag("SATURATE", saturate),
        *option("INIT", initial),
        *flag("XX", must_exist),
        *option("IFEQ", if_equal),
        *option("PX", None if ttl is None else milliseconds("ttl", ttl)),
        *flag("BIG", big),
    ]
