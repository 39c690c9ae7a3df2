"""Looking at one key, and the controls on it. In an outage these raise Unavailable."""

from ..arguments import keep_ms, milliseconds, option
from ..decision import seconds
from ..keys import Key
from ..results import Credit, Info, read_info
from ..styles import operation
from .base import Commands


class ControlCommands(Commands):
    @operation
    async def info(self, key: Key) -> Info | None:
        """The key's state, or None if it is missing."""
        reply = await self._read("CL.INFO", key)
        return None if reply is None else read_info(reply)

    @operation
    async def suspend(self, key: Key, duration: float | None) -> float | None:
        """Refuses every take for `duration` seconds, or for ever if that is None.

        Returns the time left, which is longer if an earlier suspension ends later.
        """
        length = "FOREVER" if duration is None else milliseconds("duration", duration)
        return seconds(await self._write("CL.SUSPEND", key, length))

    @operation
    async def resume(self, key: Key) -> bool:
        """Ends a suspension, and says whether there was one."""
        return bool(await self._write("CL.RESUME", key))

    @operation
    async def set_override(self, key: Key, limit: str, *, duration: float | None = None) -> None:
        """Gives the key its own limit, ahead of policies and of the callers' text."""
        length = None if duration is None else milliseconds("duration", duration)
        await self._write("CL.OVERRIDE", key, "SET", limit, *option("FOR", length))

    @operation
    async def delete_override(self, key: Key) -> bool:
        return bool(await self._write("CL.OVERRIDE", key, "DEL"))

    @operation
    async def credit(
        self,
        key: Key,
        limit: str,
        change: int,
        *,
        id: Key | None = None,
        keep: float | None = None,
        wait_for_replicas: int = 0,
    ) -> Credit:
        """Adds to a wallet, a window or a `total`, or takes credit back if negative.

        An `id` makes the call safe to repeat for `keep` seconds, or else for 30 days.
        """
        limited, capacity, remaining, reason = await self._write(
            "CL.CREDIT",
            key,
            limit,
            change,
            id=id,
            keep_ms=keep_ms(keep),
            replicas=wait_for_replicas,
        )
        return Credit(not limited, reason.decode(), capacity, remaining)

    @operation
    async def reset(self, key: Key) -> bool:
        """Forgets the counts and the lock, and keeps the controls. False for a missing key."""
        return bool(await self._write("CL.RESET", key))

    @operation
    async def delete(self, key: Key) -> bool:
        """Deletes the key with its controls and ids. False for a missing key."""
        return bool(await self._write("DEL", key))
