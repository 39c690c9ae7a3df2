"""The measurements of one case."""

import csv
import subprocess
import time
from dataclasses import dataclass

from .cases import KEY, NUMBER, POLICY, Case
from .server import PIPELINE, Server

KEYS = 100
ROUNDS = 20
TURNS = 9


@dataclass(frozen=True)
class Load:
    per_second: float
    p99_ms: float
    cpu_us: float


def prepare(server: Server, case: Case) -> None:
    """Starts from nothing, and checks that the case gets the answer that it is named for."""
    server.call("FLUSHALL")
    if case.by == "Weir":
        server.call(*POLICY)
    for _ in range(case.warm_up):
        reply = server.run(case.maker.command(key) for key in range(KEYS))[-1]
        time.sleep(0.001)
    if case.by != "native" and isinstance(reply, list) and reply[0] != case.is_refused:
        raise SystemExit(f"{case.name} got {reply}")


def instructions(counted: Server, case: Case) -> float:
    prepare(counted, case)
    return counted.instructions([case.command(key) for key in range(KEYS)] * ROUNDS)


def hammer(server: Server, case: Case, calls: int, pipeline: int, keys: int) -> Load:
    command = ["redis-benchmark", "-s", f"{server.folder}/socket", "--csv", "-n", str(calls)]
    command += ["-P", str(pipeline), "-c", "4" if pipeline > 1 else "50", "-r", str(keys)]
    before = server.cpu_seconds()
    done = subprocess.run([*command, *case.command()], check=True, capture_output=True, text=True)
    cpu_us = (server.cpu_seconds() - before) * 1e6 / calls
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
