"""A take or a peek, and the command that makes it."""

import re
from dataclasses import dataclass
from math import ceil
from time import monotonic
from typing import Any, NamedTuple

from .arguments import Cost, Word
from .keys import Key

# No policy or override can supply `stock`, so the caller's own text always says it.
STOCK = re.compile(r"(^|[\s;,])stock\b", re.IGNORECASE)
DEFAULT_KEEP_MS = 300_000


class Charge(NamedTuple):
    key: Key
    limit: str
    cost: Cost


@dataclass(slots=True)
class Request:
    charges: list[Charge]
    peek: bool = False
    partial: bool = False
    force: bool = False
    max_wait_ms: int | None = None
    id: Key | None = None
    hold_ms: int | None = None
    keep_ms: int | None = None
    is_order: bool = False
    """The call takes stock in some slot, which the server of another slot can't tell."""
    amend: bool = False
    block_until: float | None = None
    replicas: int = 0
    is_disposable: bool = False
    """Nobody will repeat this call, so its id is used to undo it if its reply goes missing."""
    follows_on_error: bool = False
    """Although this is a hold, `on_error` decides it as it would a plain take."""

    def __post_init__(self) -> None:
        if self.partial and len(self.charges) > 1:
            raise ValueError("partial needs a single key")

    def command(self) -> list[Word]:
        """Everything but BLOCK, whose duration depends on when the command is sent."""
        words: list[Word]
        if len(self.charges) == 1:
            key, limit, cost = self.charges[0]
            words = [b"CL.PEEK" if self.peek else b"CL.TAKE", key, limit]
            if cost != 1:
                words += (b"COST", cost)
        else:
            words = [b"CL.MPEEK" if self.peek else b"CL.MTAKE", len(self.charges)]
            words += [charge.key for charge in self.charges]
            for _, limit, cost in self.charges:
                words += (limit, cost)
        if self.partial:
            words.append(b"PARTIAL")
        if self.force:
            words.append(b"FORCE")
        if self.max_wait_ms is not None:
            words += (b"MAXWAIT", self.max_wait_ms)
        if self.id is not None:
            words += (b"ID", self.id)
        if self.hold_ms is not None:
            words += (b"HOLD", self.hold_ms)
        if self.keep_ms is not None:
            words += (b"KEEP", self.keep_ms)
        elif self.is_order:
            words += (b"KEEP", b"order")
        if self.amend:
            words.append(b"AMEND")
        words.append(b"DETAIL")
        return words

    def costs(self) -> dict[Key, Cost]:
        return {charge.key: charge.cost for charge in self.charges}

    def rows_of(self, reply: list[Any]) -> list[Any]:
        """The reply for each key."""
        return [reply] if len(self.charges) == 1 else list(reply[2])

    def block_ms(self) -> int:
        """How much longer the call may wait in line."""
        return (
            0 if self.block_until is None else ceil(max(self.block_until - monotonic(), 0) * 1000)
        )

    def is_repeatable(self, timeout: float) -> bool:
        """Whether the server would know a repeat of this call for as long as one may be sent."""
        if self.id is None:
            return self.peek
        return outlasts_resends(self.keep_ms, timeout, (self.hold_ms or 0) - self.block_ms())

    def takes_stock(self) -> bool:
        return any(STOCK.search(charge.limit) for charge in self.charges)

    def may_fail_open(self) -> bool:
        return (self.hold_ms is None or self.follows_on_error) and not self.takes_stock()


def outlasts_resends(keep_ms: int | None, timeout: float, extra_ms: int = 0) -> bool:
    """Whether an id with this KEEP is remembered for as long as its call may be sent again."""
    return (DEFAULT_KEEP_MS if keep_ms is None else keep_ms) + extra_ms > 2000 * timeout
