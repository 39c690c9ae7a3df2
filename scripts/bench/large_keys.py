"""Keys that hold a lot: many ids, or a long sliding log."""

import time
from collections.abc import Iterator
from pathlib import Path

from .cases import MANY, NUMBER, Case, lua
from .server import Server, replica_of, start

TAKES = 200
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
    if case.by == "Weir":
        server.call("CL.STOCK", "sale", "SET", MANY)
    else:
        server.call("HSET", "sale", "available", MANY, "held", 0, "sold", 0)
    server.pipe(case.line.replace(NUMBER, f"{scattered(n):012}") for n in range(ids))


def holds(module: Path) -> Iterator[list[object]]:
    for case, ids in [
        (WEIR, 1_000),
        (WEIR, 1_000_000 - TAKES),
        (LUA, 1_000),
        (LUA, 1_000_000 - TAKES),
    ]:
        takes = [case.command(scattered(ids + n)) for n in range(TAKES)]
        with start(module) as server:
            before = server.info("used_memory")
            fill(server, case, ids)
            each = (server.info("used_memory") - before) / ids
            server.call("SAVE")
            with start(module, "--dir", server.folder, counted=True) as counted:
                instructions = counted.instructions(takes)
            with replica_of(server, module):
                server.call("CONFIG", "RESETSTAT")
                offset = server.info("master_repl_offset")
                if server.run(takes)[-1][-1] != b"ok":
                    raise SystemExit(f"{case.name} was refused")
                sent = (server.info("master_repl_offset") - offset) / TAKES
                micros = server.info(f"cmdstat_{takes[0][0].lower()}")["usec_per_call"]
        yield [case.name, ids, instructions, micros, sent, each]


def first_take_after_mass_expiry_us(module: Path) -> int:
    with start(module) as server:
        server.call("CL.STOCK", "sale", "SET", 100_000)
        server.pipe(f"CL.TAKE sale stock ID cart:{scattered(n)} HOLD 8s" for n in range(100_000))
        if server.call("CL.STOCK", "sale", "ADD", 0)[2] != 100_000:
            raise SystemExit("holds expired before all were made")
        time.sleep(8)
        server.call("CONFIG", "RESETSTAT")
        if server.call("CL.TAKE", "sale", "stock", "ID", "next", "HOLD", "8s")[0] != 0:
            raise SystemExit("the take was refused")
        return int(server.info("cmdstat_cl.take")["usec"])


def log_bytes(module: Path) -> list[int]:
    """What 10,000 events, each in its own millisecond, take in Weir and in a sorted set."""
    with start(module) as server:
        for _ in range(10_000):
            server.call("CL.TAKE", "weir", "sliding 10000/15s")
            server.call(*lua("log").split(), "lua", 10_000, 3_600_000)
            time.sleep(0.001)
        return [server.call("MEMORY", "USAGE", key, "SAMPLES", 0) for key in ["weir", "lua"]]
