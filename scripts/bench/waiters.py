"""BLOCK beside polling, and what waiting costs the server."""

import select
import socket
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import redis

from .server import Server, start

POOL_COLUMNS = ["Workers", "Jobs", "Fewest for a worker", "Most", "Calls a job"]
WORKERS, SECONDS, JOB_SECONDS, POLL_SECONDS = 12, 5, 0.02, 0.02


def connect(server: Server) -> redis.Redis:
    return redis.Redis(unix_socket_path=f"{server.folder}/socket", protocol=2, socket_timeout=None)


def pool(server: Server, blocks: bool) -> list[object]:
    jobs, calls, end = [0] * WORKERS, [0] * WORKERS, time.time() + SECONDS

    def work(worker: int) -> None:
        client = connect(server)
        while time.time() < end:
            job = f"{blocks}:{worker}:{jobs[worker]}"
            take = ["CL.TAKE", "pool", "concurrent 3", "ID", job, "HOLD", "10s", "KEEP", "0"]
            calls[worker] += 1
            if client.execute_command(*take, *["BLOCK", "10s"] * blocks)[0]:
                time.sleep(POLL_SECONDS)
                continue
            time.sleep(JOB_SECONDS)
            client.execute_command("CL.RELEASE", 1, "pool", job)
            calls[worker] += 1
            jobs[worker] += 1

    threads = [threading.Thread(target=work, args=[worker]) for worker in range(WORKERS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    name = "With BLOCK" if blocks else "Polling every 20 ms"
    return [name, sum(jobs), min(jobs), max(jobs), sum(calls) / sum(jobs)]


def pools(module: Path) -> Iterator[list[object]]:
    with start(module) as server:
        yield from (pool(server, blocks) for blocks in [False, True])


def expect_a_grant(caller: socket.socket) -> None:
    if not (reply := caller.recv(1_000)).startswith(b"*7\r\n:0\r\n"):
        raise SystemExit(f"a caller who was to be granted got {reply!r}")


def line_up(
    server: Server, stack: ExitStack, lines: list[str], some_are_granted: bool = False
) -> list[socket.socket]:
    """Sends each line on a connection of its own, and returns when each waits or is granted."""
    before, callers, answers = server.info("blocked_clients"), [], select.poll()
    for line in lines:
        callers.append(stack.enter_context(socket.socket(socket.AF_UNIX)))
        callers[-1].connect(f"{server.folder}/socket")
        callers[-1].sendall(f"{line}\r\n".encode())
        answers.register(callers[-1], select.POLLIN)
    while len(answers.poll(0)) + server.info("blocked_clients") < before + len(lines):
        time.sleep(0.001)
    answered = {descriptor for descriptor, _ in answers.poll(0)}
    for caller in [caller for caller in callers if caller.fileno() in answered]:
        if not some_are_granted:
            raise SystemExit(f"a caller who was to wait got {caller.recv(1_000)!r}")
        expect_a_grant(caller)
    return callers


def release_ms(server: Server) -> float:
    """From sending a release to the next waiter's reply."""
    take = "CL.TAKE slot 'concurrent 1' HOLD 1m KEEP 0 BLOCK 1m ID"
    server.call("CL.TAKE", "slot", "concurrent 1", "HOLD", "1m", "KEEP", 0, "ID", 0)
    times = []
    for job in range(200):
        with ExitStack() as stack:
            [caller] = line_up(server, stack, [f"{take} {job + 1}"])
            began = time.perf_counter()
            server.call("CL.RELEASE", 1, "slot", job)
            expect_a_grant(caller)
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1_000


def refill_ms(server: Server) -> float:
    """How much later than its unit's refill a waiter has its reply."""
    times = []
    for key in range(100):
        began = time.perf_counter()
        server.call("CL.TAKE", f"refill:{key}", "1/20ms")
        if server.call("CL.TAKE", f"refill:{key}", "1/20ms", "BLOCK", "1s")[0]:
            raise SystemExit("a refill reached no waiter")
        times.append(time.perf_counter() - began - 0.02)
    return statistics.median(times) * 1_000


def sold_out(server: Server, key: str) -> str:
    server.call("CL.STOCK", key, "SET", 1)
    server.call("CL.TAKE", key, "stock")
    return f"CL.TAKE {key} stock BLOCK 1h"


def grant_instructions(module: Path, waiters: int, tenants: int = 0) -> tuple[float, float]:
    """The whole server's for a restock and the grant that follows, and Weir's own among them."""
    with start(module, counted=True) as server, ExitStack() as stack:
        take = sold_out(server, "sale")
        of_tenants = (f"{take} TENANT {number % (tenants or 1)}" for number in range(waiters + 10))
        line_up(server, stack, list(of_tenants) if tenants else [take] * (waiters + 10))
        # After a grant, a timer calls the next waiter. Without a pause, grants would share that.
        restocks = [["CL.STOCK", "sale", "ADD", "1"]] * 10
        total = server.instructions(restocks, pipeline=1, pause=0.05)
        if server.info("blocked_clients") != waiters:
            raise SystemExit("ten restocks did not serve ten waiters")
        return total, server.instructions_in(module.name) / 10


def cpu_percent(server: Server, lines: list[str], some_are_granted: bool = False) -> float:
    with ExitStack() as stack:
        line_up(server, stack, lines, some_are_granted)
        time.sleep(2)
        before = server.cpu_seconds()
        time.sleep(5)
        return (server.cpu_seconds() - before) / 5 * 100


def shared_write_ms(server: Server, waiters: int) -> list[float]:
    """The CPU after a PING, and after a take on a key that so many name beside their own."""
    server.run(["CL.TAKE", f"user:{n}", "fixed 1/1h"] for n in range(waiters))
    server.call("CL.TAKE", "site", "total 1000000")
    claims = "'fixed 1/1h' 1 'total 1000000' 1 BLOCK 2h"
    with ExitStack() as stack:
        line_up(server, stack, [f"CL.MTAKE 2 user:{n} site {claims}" for n in range(waiters)])
        time.sleep(3)
        used = []
        for command in [["PING"], ["CL.TAKE", "site", "total 1000000"]]:
            before = server.cpu_seconds()
            server.call(*command)
            time.sleep(2.7)
            used.append((server.cpu_seconds() - before) * 1_000)
    return used


def waking(module: Path) -> Iterator[list[object]]:
    with start(module) as server:
        yield ["A release reaches the next waiter, median ms", release_ms(server)]
        yield ["A refill reaches a waiter, median ms", refill_ms(server)]
    for name, keys in [("one key", ["sale"] * 5_000), ("a key each", map(str, range(5_000)))]:
        with start(module) as server:
            percent = cpu_percent(server, [sold_out(server, key) for key in keys])
        yield [f"5,000 idle waiters on {name}, % of a core", percent]
    with start(module) as server:
        percent = cpu_percent(server, ["BLPOP empty 0"] * 5_000)
    yield ["5,000 idle clients in BLPOP, % of a core", percent]
    with start(module, "--maxclients", 10_200) as server:
        percent = cpu_percent(server, ["CL.TAKE busy 100/1s BLOCK 1h"] * 10_100, True)
    yield ["10,000 waiters on one 100/1s key, % of a core", percent]
    with start(module, "--maxclients", 10_200) as server:
        idle_ms, take_ms = shared_write_ms(server, 10_000)
    yield ["10,000 waiters for a key each that also name a shared key, CPU ms in 2.7 s", idle_ms]
    yield ["The same with one take on the shared key", take_ms]
    for waiters in [50, 5_000]:
        total, own = grant_instructions(module, waiters)
        yield [f"A restock and its grant with {waiters:,} waiters, instructions", total]
        yield ["Of those, inside Weir", own]
