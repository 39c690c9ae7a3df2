"""Crawlers that share one pace for each host. Each waits in the server's line for its turn.

In an outage they stop asking the host for pages, and try again when Weir is back.
"""

import asyncio
import os
import time

from weir_client import AsyncWeir, key_for

URL = os.environ.get("REDIS_URL", "memory://")


async def fetch(weir: AsyncWeir, host: str) -> float:
    key = key_for("crawl", host)
    while not (turn := await weir.take(key, "@crawl 10/s burst=1", block=30)):
        if turn.retry_after is None:
            raise RuntimeError(f"{host} is closed to crawlers: {turn.reason}")
        await asyncio.sleep(turn.retry_after)
    # The request goes here. If the host answers 429, weir.suspend(key, seconds) pauses everyone.
    return time.monotonic()


async def main() -> None:
    start = time.monotonic()
    async with AsyncWeir.from_url(URL, on_error="refuse") as weir:
        for at in sorted(await asyncio.gather(*(fetch(weir, "example.com") for _ in range(8)))):
            print(f"fetched after {(at - start) * 1000:.0f} ms")


asyncio.run(main())
