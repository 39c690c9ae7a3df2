"""Measures how four processes share one limit, by tenants and by priorities."""

import argparse
import asyncio
import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from weir_client import AsyncWeir

from .report import table
from .server import Server, start
from .waiters import grant_instructions

PROCESSES = 4
RATE = 200
LIMIT = f"{RATE}/s burst=10"
SECONDS = 8
# For the processes to start, and for their first burst to pass.
LEAD_SECONDS = 3


@dataclass(frozen=True)
class Crowd:
    """Callers that take again and again. They are spread over the processes."""

    callers: int
    tenant: str | None = None
    priority: int | None = None
    pause: float = 0


Waits = list[list[float]]
"""For each crowd, how long each of its grants was waited for."""


async def take_part(url: str, process: int, crowds: list[Crowd], begins: float) -> Waits:
    async def call(crowd: Crowd, waits: list[float]) -> None:
        while True:
            asked = time.time()
            if not await weir.take(
                "k", LIMIT, block=600, tenant=crowd.tenant, priority=crowd.priority
            ):
                raise RuntimeError("a caller who was to wait was refused")
            if begins <= time.time() < begins + SECONDS:
                waits.append(time.time() - asked)
            await asyncio.sleep(crowd.pause)

    all_waits: Waits = [[] for _ in crowds]
    async with AsyncWeir.from_url(url, timeout=30) as weir:
        callers = [
            asyncio.create_task(call(crowd, waits))
            for crowd, waits in zip(crowds, all_waits, strict=True)
            for _ in range(process, crowd.callers, PROCESSES)
        ]
        failed, _ = await asyncio.wait(callers, timeout=begins + SECONDS - time.time())
        for caller in failed:
            caller.result()
    return all_waits


def run_process(url: str, process: int, crowds: list[Crowd], begins: float) -> Waits:
    return asyncio.run(take_part(url, process, crowds, begins))


def waits_of(server: Server, *crowds: Crowd) -> Waits:
    server.call("FLUSHALL")
    url, begins = f"unix://{server.folder}/socket", time.time() + LEAD_SECONDS
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("fork")) as pool:
        parts = [pool.submit(run_process, url, it, list(crowds), begins) for it in range(PROCESSES)]
    return [sum(each, []) for each in zip(*(part.result() for part in parts), strict=True)]


def rows(weir: Path) -> Iterator[list[object]]:
    with start(weir) as server:
        [alone] = waits_of(server, Crowd(40, "alone"))
        yield ["A lone tenant's part of the limit", len(alone) / (RATE * SECONDS)]
        small, big = map(len, waits_of(server, Crowd(10, "small"), Crowd(1_000, "big")))
        yield ["A tenant with 10 callers beside one with 1,000: its part", small / (small + big)]
        urgent, _ = waits_of(server, Crowd(1, priority=1, pause=0.047), Crowd(1_000, priority=5))
        name = "An urgent call's median wait behind 1,000 batch callers, in grants' time"
        yield [name, statistics.median(urgent) * RATE]
    few, many = (grant_instructions(weir, 1_000, tenants)[0] for tenants in [10, 1_000])
    yield ["The server's instructions for a grant, at 1,000 tenants against 10", many / few]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weir", type=Path, help="the path of libweir.so")
    weir = parser.parse_args().weir.resolve()
    table(f"Four processes on {LIMIT}", ["Figure", "Value"], rows(weir))


if __name__ == "__main__":
    main()
