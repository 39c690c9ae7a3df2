"""The results of the commands that are not takes. Times are in seconds."""

from dataclasses import dataclass
from typing import Any

from .decision import seconds
from .keys import Key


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
        """Each rule in force. There are none for a counter, or from a module that lists none."""
        return tuple(
            Usage(rule.decode(), limit, used, remaining, seconds(reset_ms))
            for rule, limit, used, remaining, reset_ms in self.fields.get("rules", ())
        )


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


def read_outcome(reply: list[Any]) -> Outcome:
    return Outcome(not reply[0], reply[1].decode())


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
