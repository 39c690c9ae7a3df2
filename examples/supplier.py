"""Workers that share a language model's API, within its limits on requests and on tokens.

Run it with: SUPPLIER_URL=http://localhost:9000 python examples/supplier.py

The limits below need only be roughly right, since each response says what is really left. Batch
calls wait behind interactive ones, and each customer that is waiting gets an equal share.
"""

import asyncio
import os
from collections import Counter

import httpx

from weir_client import AsyncWeir
from weir_client.httpx import AsyncLimitedTransport

weir = AsyncWeir.from_url(os.environ.get("REDIS_URL", "memory://"), on_error="local")
transport = AsyncLimitedTransport(
    weir,
    requests=("{model}:requests", "100/s"),
    tokens=("{model}:tokens", "20000/s"),
    estimate=lambda request: len(request.content) // 4,
    # The supplier's count is already old when it arrives. This covers the calls sent meanwhile.
    leave="10%",
    priority=lambda request: 1 if request.headers["X-Kind"] == "interactive" else 4,
    tenant=lambda request: request.headers["X-Customer"],
)


async def work(model: httpx.AsyncClient, customer: str, kind: str, calls: int) -> Counter[int]:
    headers = {"X-Customer": customer, "X-Kind": kind}
    statuses: Counter[int] = Counter()
    for _ in range(calls):
        response = await model.post("/complete", content="Say hello. " * 40, headers=headers)
        statuses[response.status_code] += 1
    return statuses


async def main() -> None:
    async with httpx.AsyncClient(base_url=os.environ["SUPPLIER_URL"], transport=transport) as model:
        jobs = [work(model, "ada", "batch", 30) for _ in range(8)]
        jobs += [work(model, "bo", "batch", 40), work(model, "cy", "interactive", 20)]
        statuses = sum(await asyncio.gather(*jobs), Counter[int]())
    print(f"{statuses[200]} answered, {statuses[429]} refused by the supplier")


asyncio.run(main())
