"""What every group of commands needs."""

from typing import Any

from ..arguments import Word, new_id, option
from ..errors import Unavailable
from ..keys import Key
from ..request import outlasts_resends
from ..taking import Taker
from ..transport.sender import Sender


class Commands:
    _sender: Sender
    _sender_to_database_0: Sender
    _taker: Taker

    async def _read(self, name: str, key: Key, *words: Word) -> Any:
        return await self._sender.call(key, (name, key, *words), repeatable=True)

    async def _write(
        self,
        name: str,
        key: Key,
        *words: Word,
        id: Key | None = None,
        keep_ms: int | None = None,
        replicas: int = 0,
    ) -> Any:
        """Sends a write on one key. It is resent only if the server would know its id."""
        if replicas and id is None:
            id = new_id()
        command = (name, key, *words, *option("ID", id), *option("KEEP", keep_ms))
        repeatable = id is not None and outlasts_resends(keep_ms, self._sender.timeout)
        try:
            return await self._sender.call(key, command, repeatable=repeatable, replicas=replicas)
        except Unavailable as outage:
            outage.id = id
            raise
