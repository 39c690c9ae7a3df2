"""Crawlers that share one pace for each host. Each books its turn and sleeps until then."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import redis

server = redis.Redis.from_url(
    os.environ.get("REDIS_URL", "redis://localhost"), decode_responses=True
)


def fetch(page: int) -> float:
    while True:
        limited, _, _, wait_ms, *_ = server.execute_command(
            "CL.TAKE", "crawl:example.com", "@crawl 10/1s burst=1", "MAXWAIT", "250ms"
        )
        if wait_ms < 0:
            raise RuntimeError(f"the limit will never let page {page} through")
        # Either the turn is booked, or the queue is too long and this is when to ask again.
        time.sleep(wait_ms / 1000)
        if not limited:
            return time.time()  # The request goes here.


start = time.time()
with ThreadPoolExecutor(4) as crawlers:
    for at in sorted(crawlers.map(fetch, range(8))):
        print(f"fetched after {(at - start) * 1000:.0f} ms")
