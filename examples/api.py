"""An API that is sold in plans, with roll-over, prepaid credit, overage and a usage page.

Run it with: uvicorn --app-dir examples api:app
Try it with: curl -i localhost:8000/ada/search

A unit is paid from the month's quota, or else from credit, of which a promotion goes first, or else
as overage. A customer's keys share a hash tag, and are charged in one call.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Query

from weir_client import REST, AsyncWeir

PLANS = {"free": "calendar 1000/month", "team": "calendar 10000/month rollover=5000"}
PROMOTION_SECONDS = 30 * 86_400

weir = AsyncWeir.from_url(os.environ.get("REDIS_URL", "memory://"), on_error="allow")


@dataclass
class Customer:
    id: int
    joined: date
    """Each of its months begins on this day."""
    most_overage: int | Literal["unlimited"]

    def key(self, name: str) -> str:
        return f"api:{{{self.id}}}:{name}"


# This stands for your database.
CUSTOMERS = {
    "ada": Customer(1, date(2026, 1, 31), most_overage=0),
    "bo": Customer(2, date(2026, 3, 20), most_overage="unlimited"),
}


def find_customer(name: str) -> Customer:
    """A real API reads a verified token, and lets only staff change a plan or give credit."""
    if name not in CUSTOMERS:
        raise HTTPException(404, "no such customer")
    return CUSTOMERS[name]


@asynccontextmanager
async def publish_plans(app: FastAPI) -> AsyncIterator[None]:
    for name, limit in PLANS.items():
        await weir.share(name, limit)
    yield


Caller = Annotated[Customer, Depends(find_customer)]
app = FastAPI(lifespan=publish_plans)


@app.get("/{name}/search")
async def search(customer: Caller, pages: Annotated[int, Query(ge=1, le=100_000)] = 1) -> str:
    """Each page is a unit to pay for."""
    days, quota, credit, over = map(customer.key, ["days", "quota", "credit", "over"])
    month = f"month from={customer.joined}"
    limits = {days: "calendar unlimited/day history=30", quota: f"@free calendar 1000/{month}"}
    limits |= {credit: "wallet", over: f"calendar {customer.most_overage}/{month} history=12"}
    decision = await weir.take(limits, cost={days: pages, quota: pages, credit: REST, over: REST})
    if not decision:
        raise HTTPException(429, headers=decision.headers())
    return f"{pages} pages of results"


@app.put("/{name}/plan/{plan}")
async def change_plan(customer: Caller, plan: Literal["free", "team"]) -> None:
    await weir.set_override(customer.key("quota"), f"@{plan}")


@app.put("/{name}/credit/{id}")
async def add_credit(
    customer: Caller, id: str, units: Annotated[int, Query(ge=1, le=10**9)], promotion: bool = False
) -> None:
    """A notice that is repeated with the same id adds nothing."""
    expires = PROMOTION_SECONDS if promotion else None
    await weir.credit(customer.key("credit"), "wallet", units, id=id, expires=expires)


@app.get("/{name}/usage")
async def usage(customer: Caller) -> dict[str, Any]:
    """The last 30 days, and the overage of each month, which goes on the invoice."""
    return {name: await use_of(customer.key(name)) for name in ["days", "over"]}


async def use_of(key: str) -> dict[str, Any]:
    """In the present window, and in each earlier one, by the time at which it began."""
    info = await weir.info(key)
    return {"now": info.used, "earlier": dict(info.history)} if info else {"now": 0, "earlier": {}}
