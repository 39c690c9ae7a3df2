"""Measures the Python client beside redis-py, `limits` and throttled-py, over loopback TCP."""

import argparse
import asyncio
import os
import platform
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import limits
import redis
import redis.asyncio
import throttled
import throttled.asyncio

from weir_client import AsyncWeir, Weir

from .report import table
from .server import Server, free_port, start

# No contender ever reaches this, so every decision is a grant.
COUNT = 1_000_000_000
LIMIT = f"{COUNT}/m"
TASKS = 64
ROUNDS = 7
ROUND_SECONDS = 0.3

Round = Callable[[], int]
"""Decides for about ROUND_SECONDS, and returns the number of decisions."""


def blocking(decide: Callable[[], object]) -> Round:
    def run() -> int:
        decisions, end = 0, time.perf_counter() + ROUND_SECONDS
        while time.perf_counter() < end:
            for _ in range(100):
                if not decide():
                    raise SystemExit("a decision was refused, so the figures would not compare")
            decisions += 100
        return decisions

    return run


def concurrent(
    runner: asyncio.Runner,
    decide: Callable[[str], Awaitable[Any]],
    is_grant: Callable[[Any], object] = bool,
) -> Round:
    async def task(key: str, end: float) -> int:
        decisions = 0
        while time.perf_counter() < end:
            if not is_grant(await decide(key)):
                raise SystemExit("a decision was refused, so the figures would not compare")
            decisions += 1
        return decisions

    async def run() -> int:
        end = time.perf_counter() + ROUND_SECONDS
        return sum(await asyncio.gather(*(task(f"task:{n}", end) for n in range(TASKS))))

    return lambda: runner.run(run())


def server_calls(server: Server) -> int:
    """The commands that decide or give back, without those that a script runs inside."""
    counts = server.client.info("commandstats")
    names = ["cl.take", "cl.refund", "evalsha", "eval"]
    return sum(counts.get(f"cmdstat_{name}", {}).get("calls", 0) for name in names)


def race(server: Server, contenders: dict[str, Round]) -> Iterator[list[object]]:
    """They run in turns, and each round is compared with the first contender's in that turn."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    calls: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(ROUNDS + 1):
        for name, run in contenders.items():
            server.call("FLUSHALL")
            calls_before, started = server_calls(server), time.perf_counter()
            decisions = run()
            if turn > 0:  # The first turn connects and warms up.
                rates[name].append(decisions / (time.perf_counter() - started))
                calls[name].append((server_calls(server) - calls_before) / decisions)
    baseline = next(iter(rates.values()))
    for name, own in rates.items():
        ratio = statistics.median(rate / base for rate, base in zip(own, baseline, strict=True))
        yield [name, statistics.median(own), ratio, f"{statistics.median(calls[name]):.2g}"]


def blocking_contenders(url: str) -> dict[str, Round]:
    item = limits.RateLimitItemPerMinute(COUNT)
    on_redis, in_memory = (
        limits.strategies.FixedWindowRateLimiter(limits.storage.storage_from_string(place))
        for place in (url, "memory://")
    )
    throttle = throttled.Throttled(
        using="gcra", quota=throttled.per_min(COUNT), store=throttled.RedisStore(server=url)
    )
    driver, weir = redis.Redis.from_url(url), Weir.from_url(url)
    site, alone = weir.prefetch("site", LIMIT), Weir.from_url("memory://")
    return {
        "`limits` on Redis, fixed window": blocking(lambda: on_redis.hit(item, "k")),
        "throttled-py on Redis, GCRA": blocking(lambda: not throttle.limit("k").limited),
        "redis-py and `CL.TAKE`": blocking(
            lambda: not driver.execute_command("CL.TAKE", "k", LIMIT)[0]
        ),
        "`Weir.take`": blocking(lambda: weir.take("k", LIMIT)),
        "`limits` in memory, shared with nobody": blocking(lambda: in_memory.hit(item, "k")),
        "`Weir.take` on `memory://`": blocking(lambda: alone.take("k", LIMIT)),
        "`Weir.prefetch`": blocking(lambda: site.take()),
    }


def asyncio_race(server: Server, url: str) -> Iterator[list[object]]:
    driver, weir = redis.asyncio.Redis.from_url(url), AsyncWeir.from_url(url)
    throttle = throttled.asyncio.Throttled(
        using="gcra", quota=throttled.per_min(COUNT), store=throttled.asyncio.RedisStore(server=url)
    )
    with asyncio.Runner() as runner:
        contenders = {
            "redis-py and `CL.TAKE`": concurrent(
                runner,
                lambda key: driver.execute_command("CL.TAKE", key, LIMIT),
                lambda it: not it[0],
            ),
            "throttled-py on Redis, GCRA": concurrent(
                runner, throttle.limit, lambda it: not it.limited
            ),
            "`AsyncWeir.take`": concurrent(runner, lambda key: weir.take(key, LIMIT)),
        }
        yield from race(server, contenders)
        runner.run(weir.close())
        runner.run(driver.aclose())


@contextmanager
def web_server(url: str) -> Iterator[int]:
    """Runs uvicorn, and gives its port."""
    with socket.create_server(("127.0.0.1", 0), backlog=TASKS) as listener:
        command = [sys.executable, "-m", "uvicorn", f"{__package__}.web_app:app"]
        command += ["--fd", str(listener.fileno()), "--log-level", "warning"]
        environment = os.environ | {"REDIS_URL": url, "LIMIT": LIMIT}
        with subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()]) as process:
            try:
                yield listener.getsockname()[1]
            finally:
                process.kill()


def web_race(server: Server, url: str) -> Iterator[list[object]]:
    connections: dict[str, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}

    async def request(name: str) -> bool:
        if name not in connections:
            connections[name] = await asyncio.open_connection("127.0.0.1", port)
        reader, writer = connections[name]
        writer.write(b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n")
        return (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")

    with web_server(url) as port, asyncio.Runner() as runner:
        yield from race(server, {"`AsyncWeir.prefetch`": concurrent(runner, request)})
        for _, writer in connections.values():
            writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weir", type=Path, help="the path of libweir.so")
    port = free_port()
    url = f"redis://127.0.0.1:{port}"
    with start(parser.parse_args().weir.resolve(), "--port", port) as server:
        packages = ", ".join(f"{it} {version(it)}" for it in ["redis", "limits", "throttled-py"])
        print(
            f"Python {platform.python_version()} with {packages},",
            f"{'with' if find_spec('hiredis') else 'without'} hiredis,",
            f"on Redis {server.info('redis_version')}. Medians of {ROUNDS} rounds.",
        )
        columns = ["Client", "Decisions a second", "Against the first", "Server calls a decision"]
        table("Python: one thread, one key", columns, race(server, blocking_contenders(url)))
        table(f"Python: {TASKS} asyncio tasks, a key each", columns, asyncio_race(server, url))
        title = f"Python: FastAPI under uvicorn, {TASKS} connections, one key"
        table(title, columns, web_race(server, url))


main()
