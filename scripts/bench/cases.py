"""What is measured."""

import hashlib
import shlex
from dataclasses import dataclass, replace
from typing import Literal

from .server import SCRIPTS, Command

# redis-benchmark puts twelve digits here, which makes key names of 17 bytes.
NUMBER = "__rand_int__"
KEY = f"rate:{NUMBER}"


@dataclass(frozen=True)
class Case:
    name: str
    line: str
    by: Literal["native", "Lua", "redis-cell", "Weir"]
    #: Whether it is also measured without a pipeline, with a replica and with many keys.
    in_depth: bool = False
    is_refused: bool = False
    #: Calls on each key beforehand, each in a millisecond of its own.
    warm_up: int = 2
    #: The call that makes the keys, for a case that makes none itself.
    made_by: str | None = None
    #: Whether its keys have been in use on each of the last 400 days.
    has_a_past: bool = False

    @property
    def maker(self) -> "Case":
        return replace(self, line=self.made_by or self.line)

    def command(self, number: int | None = None) -> Command:
        digits = NUMBER if number is None else f"{number:012}"
        return shlex.split(self.line.replace(NUMBER, digits))


def lua(script: str, keys: int = 1) -> str:
    return f"EVALSHA {hashlib.sha1(SCRIPTS[script].encode()).hexdigest()} {keys}"


# Each allowed call puts the key's expiry off by ten minutes, so no write is spared that work.
ALLOWED, REFUSED, GCRA = "999999 1 600", "0 1 3600", "'1/10m burst=1000000'"
MANY = 1_000_000_000
TWO_RULES = f"'1/10m burst=1000000 and {MANY}/1d'"

DAILY = f"calendar {MANY}/day tz=Europe/Berlin"

BASELINE = Case("SET PX", f"SET {KEY} value PX 3600000", "native", in_depth=True)
CASES = [
    BASELINE,
    Case("CL.THROTTLE", f"CL.THROTTLE {KEY} {ALLOWED}", "Weir", in_depth=True),
    Case("redis-cell", f"CL.THROTTLE {KEY} {ALLOWED}", "redis-cell", in_depth=True),
    Case("Lua GCRA", f"{lua('gcra')} {KEY} {ALLOWED}", "Lua", in_depth=True),
    Case("CL.THROTTLE, refused", f"CL.THROTTLE {KEY} {REFUSED}", "Weir", is_refused=True),
    Case("redis-cell, refused", f"CL.THROTTLE {KEY} {REFUSED}", "redis-cell", is_refused=True),
    Case("Lua GCRA, refused", f"{lua('gcra')} {KEY} {REFUSED}", "Lua", is_refused=True),
    Case("INCR", f"INCR {KEY}", "native"),
    Case("INCREX", f"INCREX {KEY} BYINT 1 UBOUND {MANY} EX 3600 ENX", "native"),
    Case("CL.INCR", f"CL.INCR {KEY} 1 MAX {MANY} EX 3600", "Weir", in_depth=True),
    Case("CL.MINCR, two keys", f"CL.MINCR 2 {KEY} user:{NUMBER} 1 {MANY} 1 {MANY} EX 3600", "Weir"),
    Case("Lua INCR and EXPIRE", f"{lua('counter')} {KEY} 3600", "Lua"),
    Case("CL.TAKE gcra", f"CL.TAKE {KEY} {GCRA}", "Weir", in_depth=True),
    Case("CL.TAKE gcra, by @name", f"CL.TAKE {KEY} @api", "Weir"),
    # Weir's clients send PACKED with every take.
    Case("CL.TAKE gcra PACKED", f"CL.TAKE {KEY} {GCRA} PACKED", "Weir"),
    Case("CL.TAKE, two rules, PACKED", f"CL.TAKE {KEY} {TWO_RULES} PACKED", "Weir"),
    Case("CL.TAKE gcra DETAIL", f"CL.TAKE {KEY} {GCRA} DETAIL", "Weir"),
    Case("CL.TAKE gcra, refused", f"CL.TAKE {KEY} 1/1h", "Weir", is_refused=True),
    Case("CL.PEEK gcra", f"CL.PEEK {KEY} {GCRA}", "Weir", made_by=f"CL.TAKE {KEY} {GCRA}"),
    Case("CL.TAKE fixed", f"CL.TAKE {KEY} 'fixed {MANY}/1h'", "Weir"),
    Case("Lua fixed", f"{lua('window')} {KEY} {MANY} 3600000 0", "Lua"),
    Case("CL.TAKE calendar", f"CL.TAKE {KEY} '{DAILY}'", "Weir"),
    *(
        Case(
            f"CL.TAKE calendar {name}", f"CL.TAKE {KEY} '{DAILY} {option}'", "Weir", has_a_past=True
        )
        for name, option in [("rollover", "rollover=5000"), ("history=62", "history=62")]
    ),
    Case("Lua calendar, UTC only", f"{lua('window')} {KEY} {MANY} 86400000 1", "Lua"),
    Case("CL.TAKE total", f"CL.TAKE {KEY} 'total {MANY}'", "Weir"),
    Case("Lua total", f"{lua('total')} {KEY} {MANY}", "Lua"),
    Case("CL.TAKE sliding", f"CL.TAKE {KEY} 'sliding {MANY}/1h'", "Weir", warm_up=100),
    Case("Lua sorted-set log", f"{lua('log')} {KEY} {MANY} 3600000", "Lua", warm_up=100),
    Case(
        "CL.TAKE, three rules",
        f"CL.TAKE {KEY} '{MANY}/s and {MANY}/h and calendar {MANY}/month'",
        "Weir",
    ),
    Case(
        "CL.MTAKE, three keys",
        f"CL.MTAKE 3 {KEY} user:{NUMBER} site:{NUMBER} {GCRA} 1 {GCRA} 1 {GCRA} 1",
        "Weir",
    ),
]
POLICY = ["CL.POLICY", "SET", "api", *shlex.split(GCRA)]
