"""Keys that hold a lot: many ids, or a long sliding log."""

import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from .cases import MANY, NUMBER, Case, lua
from .measure import TURNS
from .server import COUNTED_SERVERS, Server, replica_of, start

TAKES = 100
WEIR = Case("CL.TAKE stock ID HOLD", f"CL.TAKE sale stock ID cart:{NUMBER} HOLD 3600000", "Weir")
LUA = Case("Lua hold", f"{lua('hold', 3)} sale holds kept cart:{NUMBER} 1 3600000 300000", "Lua")
HOLD_COLUMNS = [
    "Call",
    "Ids in the key",
    "Instructions",
    "Server µs",
    "Replication bytes",
    "Bytes an id",
]


def scattered(number: int) -> int:
    """Ids come in no order."""
    return number * 7_919_000_003 % 10**12


def fill(server: Server, case: Case, ids: int) -> None:
    server.flush()  # A command's first use takes memory, which must not spoil a later count.
    if case.by == "Weir":
        server.call("CL.STOCK", "sale", "SET", MANY)
    else:
        server.call("HSET", "sale", "available", MANY, "held", 0, "sold", 0)
    server.pipe(case.line.replace(NUMBER, f"{scattered(n):012}") for n in range(ids))


def take(server: Server, case: Case, first: int) -> float:
    """Holds under new ids, and returns the microseconds that the server counts for each."""
    takes = [case.command(scattered(first + n)) for n in range(TAKES)]
    server.call("CONFIG", "RESETSTAT")
    if server.run(takes)[-1][-1] != b"ok":
        raise SystemExit(f"{case.name} was refused")
    return float(server.info(f"cmdstat_{takes[0][0].lower()}")["usec_per_call"])


def instructions(module: Path, saved: Server, case: Case, ids: int) -> float:
    """The least on several servers that load the data of `saved`. Each hashes in its own way."""
    takes = [case.command(scattered(ids + n)) for n in range(TAKES)]
    counts = []
    for _ in range(COUNTED_SERVERS):
        with start(module, "--dir", saved.folder, counted=True) as counted:
            counts.append(counted.instructions(takes))
    return min(counts)


def holds(module: Path) -> Iterator[list[object]]:
    # The larger key ends up with just the million ids that a key can have.
    for case, ids in product([WEIR, LUA], [1_000, 1_000_000 - (TURNS + 1) * TAKES]):
        with start(module) as server:
            fill(server, case, ids)
            server.call("SAVE")
            micros = min(take(server, case, ids + turn * TAKES) for turn in range(TURNS))
            now = instructions(module, server, case, ids)
            with replica_of(server, module):
                offset = server.info("master_repl_offset")
                take(server, case, ids + TURNS * TAKES)
                sent = (server.info("master_repl_offset") - offset) / TAKES
        with start(module) as server:
            fill(server, case, ids)
            yield [case.name, ids, now, micros, sent, server.flush() / ids]


def log_bytes(module: Path) -> list[int]:
    """What 10,000 events, each in its own millisecond, take in Weir and in a sorted set."""
    with start(module) as server:
        for _ in range(10_000):
            server.call("CL.TAKE", "weir", "sliding 10000/15s")
            server.call(*lua("log").split(), "lua", 10_000, 3_600_000)
            time.sleep(0.001)
        return [server.call("MEMORY", "USAGE", key, "SAMPLES", 0) for key in ["weir", "lua"]]
