"""Measures the Rust client beside governor and redis-cell-rs, and weir-cli on many keys."""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import redis

from .report import table
from .server import Server, free_port, start

LOAD = "target/release/examples/load"
CLI = "target/release/weir-cli"
TURNS = 7
# Units a second that no caller reaches, and that every caller does.
PLENTY = 1_000_000_000
SCARCE = 100_000


@dataclass(frozen=True)
class Run:
    decisions: int
    grants: int
    seconds: float

    @property
    def per_second(self) -> float:
        return self.decisions / self.seconds


def load(server: Server, case: str, callers: int, rate: int, seconds: float = 0.5) -> Run:
    command = [LOAD, case, f"{server.folder}/socket", *map(str, (callers, rate, seconds))]
    decisions, grants, took = subprocess.check_output(command, text=True).split()
    if rate == PLENTY and grants != decisions:
        raise SystemExit(f"{case} was granted only {grants} of {decisions} times")
    return Run(int(decisions), int(grants), float(took))


def race(server: Server, cases: list[str], callers: int) -> list[float]:
    """The best pace of each case. They take turns, so that a noisy moment falls on all alike."""
    best = dict.fromkeys(cases, 0.0)
    for _ in range(TURNS):
        for case in cases:
            server.call("FLUSHALL")
            run = load(server, case, callers, PLENTY)
            best[case] = max(best[case], run.per_second)
    return list(best.values())


def hot_key(server: Server) -> Iterator[list[object]]:
    for threads in [1, 2]:
        governor, prefetch = race(server, ["governor", "prefetch"], threads)
        yield [threads, governor, prefetch, prefetch / governor]


def across_processes(server: Server) -> Iterator[list[object]]:
    """The limit is worth a full bucket, and its rate from the first start to the last end."""
    for case in ["governor", "prefetch"]:
        server.call("FLUSHALL")
        started = time.monotonic()
        with ThreadPoolExecutor() as pool:
            futures = [pool.submit(load, server, case, 1, SCARCE, 3) for _ in range(4)]
        worth = SCARCE * (1 + time.monotonic() - started)
        runs = [future.result() for future in futures]
        grants = sum(run.grants for run in runs)
        yield [case, sum(run.per_second for run in runs), grants, worth, f"{grants / worth:.3f}"]


def separate_keys(server: Server) -> Iterator[list[object]]:
    names = {"redis-cell-rs": "redis-cell-rs", "take": "take", "take-detail": "take with detail"}
    paces = race(server, list(names), 64)
    for name, pace in zip(names.values(), paces, strict=True):
        yield [name, pace, pace / paces[0]]


def hot_key_pace(server: Server, case: str) -> float:
    """Four processes of 64 tasks each."""
    server.call("FLUSHALL")
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(load, server, case, 64, PLENTY) for _ in range(4)]
    return sum(future.result().per_second for future in futures)


def without_module(server: Server) -> Iterator[list[object]]:
    module, script = race(server, ["take", "take-no-module"], 64)
    yield ["64 tasks on a key each", module, script, script / module]
    cases = ["take-hot", "take-hot-no-module"]
    turns = [[hot_key_pace(server, case) for case in cases] for _ in range(TURNS)]
    module, script = map(max, zip(*turns, strict=True))
    yield ["Four processes on one key", module, script, script / module]


def counted_load(server: Server, case: str, rate: int) -> tuple[Run, float]:
    """A run and the server's instructions for it, counted between two commands that enclose it."""

    def on_signal() -> Run:
        server.call("BLPOP", "go", 0)
        try:
            return load(server, case, 1, rate, seconds=3)
        finally:
            server.call("RPUSH", "done", 1)

    enclosing = [("RPUSH", "go", "1"), ("BLPOP", "done", "0")]
    with ThreadPoolExecutor() as pool:
        run = pool.submit(on_signal)
        instructions = server.instructions(enclosing) * len(enclosing)
    return run.result(), instructions


def server_costs(weir: Path) -> Iterator[list[object]]:
    with start(weir, counted=True) as server:
        sets = [("SET", f"key:{number:012}", "1", "PX", "60000") for number in range(100)]
        server.run(sets)
        baseline = server.instructions(sets * 20)
        yield ["SET PX", "", baseline, "1"]
        for name, case, rate in [
            ("Prefetched, within the limit", "prefetch", PLENTY),
            ("Prefetched, far over the limit", "prefetch", SCARCE),
            ("Prefetched, 100 at a time with pauses", "prefetch-100", SCARCE),
            ("Prefetched, 10 at a time with pauses", "prefetch-10", SCARCE),
        ]:
            server.call("FLUSHALL")
            run, instructions = counted_load(server, case, rate)
            if (run.grants < run.decisions / 2) != ("over the limit" in name):
                raise SystemExit(f"{name}: {run}")
            each = instructions / run.decisions
            yield [name, run.per_second, each, f"{each / baseline:.6f}"]


@contextmanager
def cluster(weir: Path) -> Iterator[tuple[int, list[Server]]]:
    """Three shards, and the port of one."""
    with ExitStack() as stack:
        ports, servers = [], []
        for _ in range(3):
            # The cluster bus listens 10,000 higher.
            ports.append(next(port for port in iter(free_port, 0) if port < 55_000))
            options = ("--port", ports[-1], "--cluster-enabled", "yes")
            servers.append(stack.enter_context(start(weir, *options)))
        addresses = [f"127.0.0.1:{port}" for port in ports]
        subprocess.check_output(["redis-cli", "--cluster", "create", *addresses, "--cluster-yes"])
        while any(server.call("CLUSTER INFO")["cluster_state"] != "ok" for server in servers):
            time.sleep(0.1)
        yield ports[0], servers


def fill(servers: list[Server], keys: int) -> None:
    """Every shard is sent every take, and turns away those for other shards."""
    for server in servers:
        server.call("FLUSHALL")
        pipeline = server.client.pipeline(transaction=False)
        for key in range(keys):
            pipeline.execute_command("CL.TAKE", f"user:{key}", "fixed 100/1h", "COST", key % 99 + 1)
        pipeline.execute(raise_on_error=False)


def longest_ping_ms(client: redis.Redis, process: subprocess.Popen[bytes]) -> float:
    longest = 0.0
    while process.poll() is None:
        started = time.perf_counter()
        client.ping()
        longest = max(longest, time.perf_counter() - started)
        time.sleep(0.001)
    return longest * 1_000


def usage(weir: Path) -> Iterator[list[object]]:
    with cluster(weir) as (port, servers):
        command = [CLI, "--url", f"redis://127.0.0.1:{port}", "usage", "user:*", "--json"]
        best = {}
        for keys in [10_000, 100_000]:
            fill(servers, keys)
            if (found := len(json.loads(subprocess.check_output(command)))) != keys:
                raise SystemExit(f"weir-cli found {found} of {keys} keys")
            runs = []
            for _ in range(3):
                started = time.perf_counter()
                with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                    ping_ms = longest_ping_ms(servers[0].client, process)
                runs.append((time.perf_counter() - started, ping_ms))
            best[keys], ping_ms = min(runs)
            yield [keys, best[keys], best[keys] / best[10_000], ping_ms]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weir", type=Path, help="the path of libweir.so")
    weir = parser.parse_args().weir.resolve()
    build = ["cargo", "build", "--release", "--locked", "--target-dir", "target"]
    targets = ["-p", "weir-client", "--example", "load", "-p", "weir-cli", "--bin", "weir-cli"]
    subprocess.run([*build, *targets], check=True)

    with start(weir) as server:
        columns = ["Threads", "governor", "Prefetched", "Against governor"]
        table("Rust: decisions a second on one hot key", columns, hot_key(server))
        columns = ["Limiter", "Decisions a second", "Granted", "The limit's worth", "Share"]
        table(f"Rust: four processes under {SCARCE}/s", columns, across_processes(server))
        columns = ["Call", "Decisions a second", "Against redis-cell-rs"]
        table("Rust: 64 tasks on separate keys", columns, separate_keys(server))
        columns = ["Load", "With the module", "Without", "Against the module"]
        table("Rust: decisions a second without the module", columns, without_module(server))
    columns = ["Call", "Decisions a second", "Instructions", "Against SET PX"]
    table("Rust: the server's work for each decision", columns, server_costs(weir))
    columns = ["Keys", "Seconds", "Against 10,000", "Longest PING meanwhile, in ms"]
    table("weir-cli usage on three shards", columns, usage(weir))


if __name__ == "__main__":
    main()
