"""Eight processes that prefetch one limit. It prints when each was granted or refused a take."""

import json
import multiprocessing
import sys
import time

from weir_client import Weir

# Each process takes a burst and then pauses. Together they want about 30,000 units a second.
BURSTS = [1, 1, 10, 5, 60, 10, 40, 100]
PAUSES = [0.05, 0.005, 0.2, 0.01, 0.15, 0.005, 0.005, 0.005]

url, limit, seconds = sys.argv[1:]
forking = multiprocessing.get_context("fork")
everyone = forking.Barrier(len(BURSTS))


def demand(burst, pause):
    grants, refusals = [], []
    with Weir.from_url(url, timeout=20) as weir:
        site = weir.prefetch("site", limit)
        weir.peek("connect", "1/s")
        everyone.wait()
        end = time.monotonic() + float(seconds)
        while time.monotonic() < end:
            for _ in range(burst):
                asked_at = time.monotonic()
                (grants if site.take() else refusals).append(asked_at)
            ended_at = time.monotonic()
            time.sleep(pause)
    return {"grants": grants, "refusals": refusals, "ended_at": ended_at}


with forking.Pool(len(BURSTS)) as pool:
    print(json.dumps(pool.starmap(demand, zip(BURSTS, PAUSES, strict=True), chunksize=1)))
