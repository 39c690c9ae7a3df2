"""What every group of commands needs."""

from typing import Any

from .._native import Client
from ..arguments import Word, as_words
from ..styles import Style


class Commands(Style):
    _client: Client

    async def _send(self, *words: Word) -> Any:
        """The reply to one of Weir's commands on keys."""
        return await self._ask(self._client.run(as_words(words)))
