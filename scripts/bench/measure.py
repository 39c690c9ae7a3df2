"""The measurements of one case."""

import csv
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from .cases import KEY, NUMBER, POLICY, Case
from .server import PIPELINE, Server, replica_of, start

KEYS = 100
ROUNDS = 20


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
        reply = server.run(case.command(key) for key in range(KEYS))[-1]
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


def load(server: Server, case: Case, pipeline: int = PIPELINE, keys: int = KEYS) -> Load:
    """The middle one of three runs, by throughput."""
    calls = 300_000 if pipeline > 1 else 60_000
    runs = [hammer(server, case, calls, pipeline, keys) for _ in range(3)]
    return sorted(runs, key=lambda run: run.per_second)[1]


def with_replica(module: Path | None, case: Case) -> tuple[Load, float]:
    """The pipelined load, and the replication bytes of one call."""
    with start(module) as server, replica_of(server, module):
        prepare(server, case)
        before = server.info("master_repl_offset")
        server.run(case.command(key) for key in range(KEYS))
        sent = (server.info("master_repl_offset") - before) / KEYS
        return load(server, case), sent


def fill(server: Server, case: Case, keys: int) -> float:
    """Makes one call on each of so many fresh keys, and returns the bytes that a key takes."""
    prepare(server, case)
    server.call("FLUSHALL")
    before = server.info("used_memory")
    server.pipe(case.line.replace(NUMBER, f"{key:012}") for key in range(keys))
    # Reads move a resize of the key table on, until the old table is freed.
    reads = Case("", f"EXISTS {KEY}", "native")
    hammer(server, reads, keys, PIPELINE, keys)
    return float((server.info("used_memory") - before) / server.call("DBSIZE"))
