"""Looking at one key, and the controls on it. In an outage these raise Unavailable."""

from typing import Literal

from ..arguments import FOREVER, confirmation, keep_ms, milliseconds, option, signed_units
from ..keys import Key
from ..results import Credit, Info, read_info
from ..styles import operation
from .base import Commands


class ControlCommands(Commands):
    @operation
    async def info(self, key: Key) -> Info | None:
        """The key's state, or None if it is missing."""
        reply = await self._send("CL.INFO", key)
        return None if reply is None else read_info(reply)

    @operation
    async def suspend(self, key: Key, duration: float | Literal["forever"]) -> float | None:
        """Refuses every take for `duration` seconds, or FOREVER. A duration of 0 does nothing.

        Returns the time left, which is longer if an earlier suspension ends later.
        """
        if duration is None:
            raise TypeError("suspend needs seconds, or weir_client.FOREVER, not None")
        if duration == FOREVER:
            return await self._ask(self._client.suspend(key, None))
        length = milliseconds("duration", duration, may_be_zero=True)
        return await self._ask(self._client.suspend(key, length))

    @operation
    async def resume(self, key: Key) -> bool:
        """Ends a suspension, and says whether there was one."""
        return bool(await self._send("CL.RESUME", key))

    @operation
    async def set_override(self, key: Key, limit: str, *, duration: float | None = None) -> None:
        """Gives the key its own limit, a plan such as "@pro", or a factor such as "x2"."""
        length = None if duration is None else milliseconds("duration", duration)
        await self._send("CL.OVERRIDE", key, "SET", limit, *option("FOR", length))

    @operation
    async def delete_override(self, key: Key) -> bool:
        return bool(await self._send("CL.OVERRIDE", key, "DEL"))

    @operation
    async def credit(
        self,
        key: Key,
        limit: str,
        change: int,
        *,
        expires: float | None = None,
        id: Key | None = None,
        keep: float | None = None,
        wait_for_replicas: int = 0,
    ) -> Credit:
        """Adds to a wallet, a window or a `total`, or takes credit back if negative.

        What is left of a wallet's credit is gone after `expires` seconds. An `id` makes the call
        safe to repeat for `keep` seconds, or else for 30 days.
        """
        call = self._client.credit(
            (key, limit, signed_units("change", change)),
            keep_ms(keep),
            None if expires is None else milliseconds("expires", expires),
            confirmation(id, wait_for_replicas),
        )
        return Credit(*await self._ask(call))

    @operation
    async def reset(self, key: Key) -> bool:
        """Forgets the counts and the lock, and keeps the controls. False for a missing key."""
        return bool(await self._send("CL.RESET", key))

    @operation
    async def delete(self, key: Key) -> bool:
        """Deletes the key with its controls and ids. False for a missing key."""
        return await self._ask(self._client.delete(key))
