"""An API that is sold in plans, each with a rate, a monthly quota and a price for going over it.

Run it with: uvicorn --app-dir examples api:app
Try it with: curl -i localhost:8000/ada/search

A customer has four keys, which share a hash tag and are charged in one call. The rate has its own,
so a negotiated rate leaves the quota alone. Two counts are named after their month, so they are
still there for the invoice when the quota has started again. In an outage, requests are free.
"""

import logging
import os
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Path, Query

from weir_client import REST, AsyncWeir, Cost, key_for


@dataclass(frozen=True)
class Plan:
    per_minute: int
    per_month: int
    overage_cents: int | None
    """The price of each unit beyond the quota. With None, such units are refused."""


@dataclass
class Customer:
    id: int
    plan: Plan


PLANS = {
    "free": Plan(60, 1_000, None),
    "team": Plan(600, 10_000, 2),
    "business": Plan(6_000, 100_000, 1),
}
# This stands for your database.
CUSTOMERS = {"ada": Customer(1, PLANS["free"]), "bo": Customer(2, PLANS["team"])}

weir = AsyncWeir.from_url(os.environ.get("REDIS_URL", "redis://localhost"), on_error="allow")
app = FastAPI()


def month(ago: int = 0) -> str:
    """A month's name, such as 2027-01. Like the quota's, it is in UTC."""
    now = datetime.now(timezone.utc)
    year, number = divmod(now.year * 12 + now.month - 1 - ago, 12)
    return f"{year}-{number + 1:02}"


def find_customer(name: Annotated[str, Path()]) -> Customer:
    """A real API reads a verified token, and lets only staff change a plan or a rate."""
    if name not in CUSTOMERS:
        raise HTTPException(404, "no such customer")
    return CUSTOMERS[name]


Caller = Annotated[Customer, Depends(find_customer)]


def alert(customer: Customer) -> None:
    logging.warning("Customer %d has used 80%% of this month's quota", customer.id)


def key(customer: Customer, name: str) -> str:
    return key_for(f"api:{{{customer.id}}}", name)


async def count(customer: Customer, name: str) -> int:
    return (info.used or 0) if (info := await weir.info(key(customer, name))) else 0


@app.get("/{name}/search")
async def search(customer: Caller, pages: Annotated[int, Query(ge=1, le=1000)] = 1) -> str:
    """A request counts once toward the rate, and each page is a unit of the quota."""
    plan, now = customer.plan, month()
    names = "rate", "quota", f"over/{now}", f"used/{now}"
    rate, quota, over, used = (key(customer, name) for name in names)
    limits = {rate: f"{plan.per_minute}/m", quota: f"calendar {plan.per_month}/month"}
    limits |= {over: "total unlimited", used: "total unlimited"}
    cost: dict[str, Cost] = {quota: pages, over: REST if plan.overage_cents else 0, used: pages}
    if not (decision := await weir.take(limits, cost=cost)):
        raise HTTPException(429, headers=decision.headers())
    if decision.crossed(0.8, quota):
        alert(customer)
    return f"{pages} pages of results"


@app.get("/{name}/usage")
async def usage(customer: Caller) -> dict[str, dict[str, int]]:
    """This month and the last. `over` is the part of `used` that goes on the invoice."""
    return {
        when: {what: await count(customer, f"{what}/{when}") for what in ("used", "over")}
        for when in (month(), month(ago=1))
    }


@app.put("/{name}/plan/{plan}")
async def change_plan(customer: Caller, plan: str) -> None:
    """The next request brings the new limits, and what was used this month still counts."""
    if plan not in PLANS:
        raise HTTPException(404, "no such plan")
    customer.plan = PLANS[plan]


@app.put("/{name}/rate/{per_minute}")
async def negotiate(customer: Caller, per_minute: Annotated[int, Path(ge=1, le=10**9)]) -> None:
    await weir.set_override(key(customer, "rate"), f"{per_minute}/m")
