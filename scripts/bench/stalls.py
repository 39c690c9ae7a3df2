"""How long one call, or the background, can keep the server from its other clients."""

import gc
import shlex
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import redis

from .large_keys import scattered
from .server import Server, start

CROWD_COLUMNS = [
    "Ids",
    "Their state",
    "Slowest call, ms",
    "Which",
    "Levels exact after, s",
    "Clean after, s",
    "Longest PING, ms",
]
LARGEST_COLUMNS = ["Call", "Server ms at 1 unit an instant", "At 2,000 units"]
#: Every command on the key `sale`, with errors and peeks. `list` is a key of the wrong type.
PROBES = [
    "CL.PEEK sale stock",
    "CL.PEEK sale stock COST {ids} DETAIL",
    "CL.INFO sale",
    "CL.HOLDS sale COUNT 1000",
    "CL.HOLDS sale ID cart:0",
    "CL.MPEEK 1 sale stock {half}",
    "CL.MTAKE 2 sale list stock {half} 1/s 1",
    "CL.TAKE sale 'fixed 1/1h'",
    "CL.STOCK sale ADD 0",
    "CL.STOCK sale ADD -{ids}",
    "CL.TAKE sale stock ID probe HOLD 1 KEEP 0",
    "CL.TAKE sale stock COST {half} PARTIAL ID part HOLD 1h KEEP 0",
    "CL.RENEW 1 sale part 1h",
    "CL.SETTLE 1 sale part 1000000000",
    "CL.REFUND 1 sale part",
    "CL.RELEASE 1 sale part",
    "CL.SUSPEND sale 1",
    "CL.RESUME sale",
    "CL.OVERRIDE sale SET off",
    "CL.CREDIT sale 'total 1' 1",
    "CL.RESET sale",
]
#: For each state: of every how many holds one expires, if any, and the KEEP of all.
STATES = {
    "live": (0, "1h"),
    "expired": (1, "1h"),
    "half expired": (2, "1h"),
    "forgotten": (1, "0"),
}


def server_ms(server: Server, *words: object) -> float:
    """The time that the server counts for one command, which may fail."""
    server.call("CONFIG", "RESETSTAT")
    try:
        server.call(*words)
    except redis.ResponseError as error:
        if "unknown" in str(error):
            raise
    return float(server.info(f"cmdstat_{str(words[0]).lower()}")["usec"] / 1_000)


def longest_ping_ms(server: Server, is_over: Callable[[], bool]) -> float:
    longest = 0.0
    gc.disable()  # A pause of this program would pass for one of the server.
    while not is_over():
        for _ in range(20):
            began = time.perf_counter()
            server.call("PING")
            longest = max(longest, time.perf_counter() - began)
    gc.enable()
    return longest * 1_000


def crowd(server: Server, ids: int, every: int, keep: str) -> float:
    """Fills `sale` with holds, and returns the time at which those that are to expire do."""
    deadline = time.time() + 5 + ids / 22_000
    server.call("LPUSH", "list", "x")
    server.call("CL.STOCK", "sale", "SET", ids)
    for first in range(0, ids, 20_000):
        brief_ms = int((deadline - time.time()) * 1_000) - 1_000
        server.pipe(
            f"CL.TAKE sale stock ID cart:{scattered(n)} KEEP {keep} "
            f"HOLD {brief_ms if every and n % every == 0 else 3_600_000}"
            for n in range(first, first + 20_000)
        )
    # Nothing is cleaned during a pause, so the probes begin with the whole backlog.
    server.call("CLIENT", "PAUSE", 600_000, "WRITE")
    if server.call("ZCARD", "sale") != 2 * ids + 1:
        raise SystemExit("holds expired before all were made")
    return deadline


def levels(server: Server) -> tuple[int, int]:
    fields = server.call("CL.INFO", "sale")
    return fields[fields.index(b"held") + 1], fields[fields.index(b"ids") + 1]


def is_clean(server: Server, live: int) -> bool:
    """Whether the sorted set is gone, or its queue of holds has only the live ones."""
    is_set = server.call("TYPE", "sale") == b"zset"
    return not is_set or server.call("ZLEXCOUNT", "sale", "[h", "(i") <= live


def measure_crowd(module: Path, ids: int, state: str) -> list[object]:
    every, keep = STATES[state]
    live = ids - ids // every if every else ids
    with start(module, "--hz", 10) as server:
        deadline = crowd(server, ids, every, keep)
        time.sleep(max(0, deadline - time.time()) if every else 0)
        times = {}
        for probe in PROBES:
            words = shlex.split(probe.format(ids=ids, half=ids // 2))
            if words[0] not in ["CL.PEEK", "CL.INFO", "CL.HOLDS", "CL.MPEEK"]:
                server.call("CLIENT", "UNPAUSE")
            times[" ".join(words[:1] + words[2:4])] = server_ms(server, *words)
        began = time.time()
        ping = longest_ping_ms(server, lambda: is_clean(server, live) or levels(server)[0] == live)
        exact = time.time() - began
        ping = max(ping, longest_ping_ms(server, lambda: is_clean(server, live)))
        clean = time.time() - began
        server.call("PEXPIRE", "sale", 1_500)
        ping = max(ping, longest_ping_ms(server, lambda: not server.call("DBSIZE") > 1))
        slowest = max(times, key=times.__getitem__)
        return [ids, state, times[slowest], slowest, exact, clean, ping]


def crowds(module: Path) -> Iterator[list[object]]:
    for ids, state in product([100_000, 1_000_000], STATES):
        yield measure_crowd(module, ids, state)


def times_on_full_logs(module: Path, cost: int) -> dict[str, float]:
    """1,000 keys, each with all 4,096 instants of a sliding log in use, at `cost` units each."""
    limit, keys = f"sliding {5_000 * cost}/1h slots=4096", [f"log:{n}" for n in range(1_000)]

    def batch(command: str, text: str, units: int) -> list[object]:
        return [command, len(keys), *keys, *[text, units] * len(keys)]

    calls: dict[str, list[object]] = {
        "A peek that waits for most of each log": batch("CL.MPEEK", limit, 4_990 * cost),
        "The same under a ten-year warm-up": batch("CL.MPEEK", f"{limit} warmup=3653d", 1),
        "A take that compacts each log": batch("CL.MTAKE", limit, 1),
        "A take under another COUNT": batch("CL.MTAKE", limit.replace(" 5", " 6"), 1),
        "A release from each log": ["CL.RELEASE", len(keys), *keys, "held"],
    }
    with start(module) as server:

        def on_fresh_copies(words: list[object]) -> float:
            server.run(["COPY", "log", key, "REPLACE"] for key in keys)
            return server_ms(server, *words)

        for number in range(4_096):
            hold = ["ID", "held", "HOLD", "1h"] * (number == 4_094)
            server.call("CL.TAKE", "log", limit, "COST", cost, *hold)
            time.sleep(0.0011)
        return {name: min(map(on_fresh_copies, [words] * 3)) for name, words in calls.items()}


def largest_calls(module: Path) -> Iterator[list[object]]:
    by_cost = [times_on_full_logs(module, cost) for cost in [1, 2_000]]
    for name in by_cost[0]:
        yield [name, *(times[name] for times in by_cost)]
