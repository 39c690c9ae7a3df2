"""The results of commands, apart from `Decision`. Times are in seconds."""

from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, NamedTuple

from .keys import Key


def seconds(ms: int) -> float | None:
    """A time in a reply, where a negative number means that there is none."""
    return ms / 1000 if ms >= 0 else None


class Rule(NamedTuple):
    """One rule of the limit in force. A time is None where the rule has none."""

    text: str
    limit: int
    period: float | None
    remaining: int
    next_after: float | None
    """The time until `remaining` grows."""
    reset_after: float | None
    """The time until the rule is full."""
    enforced: bool = True
    """False for a rule on trial, and for one that is `unlimited`."""


@dataclass(frozen=True)
class Outcome:
    """True if the command did its work, now or as an earlier call with the same id."""

    ok: bool
    reason: str

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class Count(Outcome):
    """A counter after a step. `applied` is how far it moved."""

    value: int
    applied: int
    ttl: float | None


@dataclass(frozen=True)
class Counts(Outcome):
    """Several counters after one step each."""

    parts: dict[Key, Count]


@dataclass(frozen=True)
class Stock(Outcome):
    available: int
    held: int
    sold: int


@dataclass(frozen=True)
class Credit(Outcome):
    limit: int
    remaining: int


@dataclass(frozen=True)
class IdStatus:
    """What a key knows of an id. `status` is held, settled, released or expired."""

    id: bytes
    status: str
    units: int
    time_left: float | None


@dataclass(frozen=True)
class HoldPage:
    """Some of a key's live holds. `cursor` leads to the next page, and is None on the last."""

    holds: list[IdStatus]
    cursor: bytes | None


@dataclass(frozen=True)
class Usage:
    """How much of one rule a key has used."""

    rule: str
    limit: int
    used: int
    remaining: int
    reset_after: float | None


class Window(NamedTuple):
    """A window of a `calendar` rule that has ended."""

    start: datetime
    """In UTC."""
    used: int


class ExpiringCredit(NamedTuple):
    units: int
    time_left: float


@dataclass(frozen=True)
class Info:
    """A key's state. A counter has only `value` and `ttl`. `fields` is the whole reply."""

    type: str
    ttl: float | None
    value: int | None
    rule: str | None
    limit: int | None
    used: int | None
    remaining: int | None
    reset_after: float | None
    fields: dict[str, Any]

    @property
    def rules(self) -> tuple[Usage, ...]:
        """Each rule in force. There are none for a counter."""
        return tuple(
            Usage(rule.decode(), limit, used, remaining, seconds(reset_ms))
            for rule, limit, used, remaining, reset_ms in self.fields.get("rules", ())
        )

    @property
    def history(self) -> tuple[Window, ...]:
        """Under `history=N`, the windows that have ended, the newest first."""
        return tuple(
            Window(datetime.fromtimestamp(start_ms / 1000, timezone.utc), used)
            for start_ms, used in self.fields.get("history", ())
        )

    @property
    def credits(self) -> tuple[ExpiringCredit, ...]:
        """A wallet's credits that expire, the soonest first."""
        rows = self.fields.get("credits", ())
        return tuple(ExpiringCredit(units, ms_left / 1000) for units, ms_left in rows)

    @property
    def rolled_over(self) -> int:
        """What the present window was left by earlier ones."""
        return int(self.fields.get("rolled_over", 0))


@dataclass(frozen=True)
class Tally:
    allowed: int
    refused: int
    shadowed: int
    units: int


@dataclass(frozen=True)
class Refusals:
    """A name's refusals, by reason."""

    limited: int
    locked: int
    suspended: int
    other: int


def read_count(reply: list[Any]) -> Count:
    limited, value, applied, ttl_ms, reason = reply
    return Count(not limited, reason.decode(), int(value), int(applied), seconds(ttl_ms))


def read_stock(reply: list[Any]) -> Stock:
    limited, available, held, sold, reason = reply
    return Stock(not limited, reason.decode(), available, held, sold)


def read_id_status(reply: list[Any]) -> IdStatus:
    id, status, units, ms_left = reply
    return IdStatus(id, status.decode(), units, seconds(ms_left))


def read_fields(reply: list[Any]) -> dict[str, Any]:
    """Reads a flat list of names and values."""
    return {
        name.decode(): value.decode() if isinstance(value, bytes) else value
        for name, value in zip(reply[::2], reply[1::2], strict=True)
    }


def read_info(reply: list[Any]) -> Info:
    fields = read_fields(reply)
    return Info(
        type=fields["type"],
        ttl=seconds(fields["ttl_ms"]),
        value=int(fields["value"]) if "value" in fields else None,
        rule=fields.get("rule"),
        limit=fields.get("limit"),
        used=fields.get("used"),
        remaining=fields.get("remaining"),
        reset_after=seconds(fields.get("reset_ms", -1)),
        fields=fields,
    )
