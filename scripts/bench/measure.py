"""The measurements of one case."""

import csv
import subprocess
import time
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any

from weir_client import TestClock, Weir

from .cases import KEY, NUMBER, POLICY, Case
from .server import PIPELINE, Server, start

KEYS = 100
ROUNDS = 20
TURNS = 9
DAY = 86_400


@dataclass(frozen=True)
class Load:
    per_second: float
    p99_ms: float
    cpu_us: float


@cache
def value_with_a_past(limit: str) -> bytes:
    """What a key holds after 400 days of use. Only a client that decides can be told the time."""
    clock, chance = TestClock(time.time() - 400 * DAY), Random(1)
    with start(None) as server:
        with Weir.from_url(f"unix://{server.folder}/socket", module=False, clock=clock) as weir:
            for _ in range(400):
                clock.advance(DAY)
                weir.take("key", limit, cost=chance.randint(1, 5_000))
            info = weir.info("key")
        if info is None or not (info.rolled_over or info.history):
            raise SystemExit(f"{limit} has left no past: {info}")
        return bytes(server.call("GET", "key"))


def check(case: Case, reply: Any) -> None:
    """A packed reply has its reason's number in its second byte, and `ok` is the first reason."""
    is_refused = reply[1] != 0 if "PACKED" in case.line else isinstance(reply, list) and reply[0]
    if case.by != "native" and bool(is_refused) != case.is_refused:
        raise SystemExit(f"{case.name} got {reply}")


def prepare(server: Server, case: Case) -> None:
    """Starts from nothing, and checks that the case gets the answer that it is named for."""
    server.call("FLUSHALL")
    if case.by == "Weir":
        server.call(*POLICY)
    if case.has_a_past:
        for key in range(KEYS):
            _, name, limit = case.command(key)
            server.call("SET", name, value_with_a_past(limit), "EX", 400 * DAY)
    for _ in range(case.warm_up):
        reply = server.run(case.maker.command(key) for key in range(KEYS))[-1]
        time.sleep(0.001)
    check(case, reply)


def instructions(counted: Server, case: Case) -> float:
    prepare(counted, case)
    count = counted.instructions([case.command(key) for key in range(KEYS)] * ROUNDS)
    check(case, counted.call(*case.command(0)))
    return count


def hammer(server: Server, case: Case, calls: int, pipeline: int, keys: int) -> Load:
    command = ["redis-benchmark", "-s", f"{server.folder}/socket", "--csv", "-n", str(calls)]
    command += ["-P", str(pipeline), "-c", "4" if pipeline > 1 else "50", "-r", str(keys)]
    errors, before = server.info("total_error_replies"), server.cpu_seconds()
    done = subprocess.run([*command, *case.command()], check=True, capture_output=True, text=True)
    cpu_us = (server.cpu_seconds() - before) * 1e6 / calls
    if server.info("total_error_replies") != errors:
        raise SystemExit(f"{case.name} got errors")
    check(case, server.call(*case.command(0)))
    row = next(csv.DictReader(done.stdout.splitlines()))
    return Load(float(row["rps"]), float(row["p99_latency_ms"]), cpu_us)


def take_turns(
    servers: dict[Case, Server], pipeline: int = PIPELINE, keys: int = KEYS
) -> dict[Case, list[Load]]:
    """Every run of each case. They take turns, so that a noisy minute falls on all alike."""
    calls = 200_000 if pipeline > 1 else 40_000
    runs: dict[Case, list[Load]] = {case: [] for case in servers}
    for _ in range(TURNS):
        for case, server in servers.items():
            if keys == KEYS:
                prepare(server, case)
            runs[case].append(hammer(server, case, calls, pipeline, keys))
    return runs


def race(
    servers: dict[Case, Server], pipeline: int = PIPELINE, keys: int = KEYS
) -> dict[Case, Load]:
    """The best run of each case."""
    runs = take_turns(servers, pipeline, keys)
    return {case: max(runs[case], key=lambda run: run.per_second) for case in servers}


def replication_bytes(primary: Server, case: Case) -> float:
    prepare(primary, case)
    before = primary.info("master_repl_offset")
    primary.run(case.command(key) for key in range(KEYS))
    return float((primary.info("master_repl_offset") - before) / KEYS)


def fill(server: Server, case: Case, keys: int) -> None:
    """Makes one call on each of so many fresh keys."""
    prepare(server, case)
    server.call("FLUSHALL")
    server.pipe(case.maker.line.replace(NUMBER, f"{key:012}") for key in range(keys))
    # Reads move a resize of the key table on, until the old table is freed.
    hammer(server, Case("", f"EXISTS {KEY}", "native"), keys, PIPELINE, keys)


def key_bytes(server: Server, case: Case, keys: int) -> float:
    fill(server, case, keys)
    count: int = server.call("DBSIZE")
    return server.flush() / count
