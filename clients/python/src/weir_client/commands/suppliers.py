"""Following a supplier's word on its own limits. In an outage these raise Unavailable."""

from collections.abc import Mapping

from ..arguments import in_range, units
from ..keys import Key
from ..styles import operation
from .base import Commands


class SupplierCommands(Commands):
    @operation
    async def drain(self, key: Key, limit: str, *, leave: int) -> int:
        """Takes whatever the key has above `leave` units, and returns how many that was."""
        return int(await self._send("CL.DRAIN", key, limit, "LEAVE", units("leave", leave)))

    @operation
    async def follow(
        self,
        status: int,
        headers: Mapping[str, str],
        *,
        requests: tuple[Key, str] | None = None,
        tokens: tuple[Key, str] | None = None,
    ) -> None:
        """Follows a supplier's response, on the key and limit for its requests and for its tokens.

        A 429 or 503 with Retry-After suspends both keys. A count of what remains drains its key.
        """
        if requests is None and tokens is None:
            raise TypeError("follow needs requests=(key, limit), tokens=(key, limit), or both")
        status = in_range("status", int(status), 100, 999)
        await self._ask(self._client.follow(status, list(headers.items()), requests, tokens))
