"""examples/api.py, held to a ledger that is kept here by the rules that a customer is told."""

import ast
import asyncio
import random
import re
from calendar import monthrange
from collections import Counter
from datetime import date, datetime, time, timedelta, timezone

import httpx
import pytest

from conftest import PATIENT
from servers import ROOT, Cluster
from weir_client import AsyncWeir, TestClock

FIRST_DAY = date(2027, 1, 31)
QUOTAS = {"free": (1_000, 0), "team": (10_000, 5_000)}


class Account:
    def __init__(self, customer):
        self.billing_day, self.has_overage = customer.joined.day, customer.most_overage != 0
        self.plan, self.spent, self.rolled_over, self.paid = "free", 0, 0, 0
        self.promotions, self.days, self.overage = [], Counter(), Counter()
        self.month = next(
            filter(self.begins_a_month, (FIRST_DAY - timedelta(n) for n in range(31)))
        )

    def begins_a_month(self, day):
        return day.day == min(self.billing_day, monthrange(day.year, day.month)[1])

    def quota_left(self):
        return max(QUOTAS[self.plan][0] + self.rolled_over - self.spent, 0)

    def begin(self, day):
        if self.begins_a_month(day) and day != self.month:
            self.rolled_over = min(self.quota_left(), QUOTAS[self.plan][1])
            self.month, self.spent = day, 0
        self.promotions = [it for it in self.promotions if it["ends"] > day]

    def pay(self, day, units):
        credit = self.paid + sum(it["left"] for it in self.promotions)
        if units > self.quota_left() + credit and not self.has_overage:
            return False
        self.days[day] += units
        from_quota = min(units, self.quota_left())
        self.spent, units = self.spent + from_quota, units - from_quota
        for promotion in self.promotions:
            share = min(units, promotion["left"])
            promotion["left"], units = promotion["left"] - share, units - share
        from_paid = min(units, self.paid)
        self.paid -= from_paid
        self.overage[self.month] += units - from_paid
        return True


async def usage_of(http, name):
    """The use of each window, by its first day or else as "now"."""
    page = (await http.get(f"/{name}/usage")).json()
    return {
        what: {start[:10]: used for start, used in use["earlier"].items()} | {"now": use["now"]}
        for what, use in page.items()
    }


def with_client(api, test):
    async def main():
        transport = httpx.ASGITransport(api.app)
        http = httpx.AsyncClient(transport=transport, base_url="http://api")
        async with api.weir, api.publish_plans(api.app), http:
            await test(http)

    asyncio.run(main())


@pytest.mark.parametrize("store", ["memory", "cluster"])
def test_fourteen_months(load, start, store):
    api, clock, chance = load("api", "memory://"), TestClock(), random.Random(14)
    # The module goes by the server's time, so only a client that decides by itself can be moved on.
    url = "memory://" if store == "memory" else Cluster(lambda *it: start(*it, module=False)).url
    api.weir = AsyncWeir.from_url(url, module=False, clock=clock, timeout=PATIENT)
    accounts = {name: Account(customer) for name, customer in api.CUSTOMERS.items()}
    seen = Counter()

    async def live_a_day(http, day, name, account):
        account.begin(day)
        if day == date(2027, 4, 10) or (name, day) == ("ada", date(2027, 11, 5)):
            account.plan = "team" if account.plan == "free" else "free"
            (await http.put(f"/{name}/plan/{account.plan}")).raise_for_status()
        if (luck := chance.random()) < 0.06:
            is_promotion = luck < 0.04
            for _ in range(2):
                notice = f"/{name}/credit/{day}?units=700&promotion={is_promotion}"
                (await http.put(notice)).raise_for_status()
            account.promotions += [{"left": 700, "ends": day + timedelta(30)}] * is_promotion
            account.paid += 700 * (not is_promotion)
        if day.month != 7:
            pages = chance.randint(1, 1400 if day.month % 3 == 0 else 250)
            answer = await http.get(f"/{name}/search?pages={pages}")
            assert answer.status_code == (200 if account.pay(day, pages) else 429), (name, day)
            seen[answer.status_code] += 1
        seen["rolled over"] += account.rolled_over > 0

    async def check_usage(http, day, name, account):
        usage = await usage_of(http, name)
        assert usage["days"].pop("now") == account.days[day]
        recent = {str(it): n for it, n in account.days.items() if 0 < (day - it).days <= 30}
        assert +Counter(usage["days"]) == recent
        assert usage["over"].pop("now") == account.overage[account.month]
        ended = {str(it): n for it, n in account.overage.items() if n and it != account.month}
        a_year_ago = str(account.month - timedelta(370))
        assert +Counter(usage["over"]) == {it: n for it, n in ended.items() if it > a_year_ago}

    async def test(http):
        for day in (FIRST_DAY + timedelta(number) for number in range(14 * 31)):
            clock.set(datetime.combine(day, time(12), timezone.utc).timestamp())
            for name, account in accounts.items():
                await live_a_day(http, day, name, account)
                if day.day % 7 == 0:
                    await check_usage(http, day, name, account)

    with_client(api, test)
    assert min(seen[200], seen[429], seen["rolled over"], sum(accounts["bo"].overage.values())) > 20


def test_requests_at_once_on_a_cluster_with_the_module(load, cluster):
    api = load("api", cluster.url)
    api.weir = AsyncWeir.from_url(cluster.url, timeout=PATIENT)

    async def test(http):
        for name, served in [("ada", 15), ("bo", 40)]:
            await http.put(f"/{name}/credit/paid?units=500")
            answers = await asyncio.gather(
                *(http.get(f"/{name}/search?pages=100") for _ in range(40))
            )
            assert sum(it.is_success for it in answers) == served
            usage = await usage_of(http, name)
            assert sum(usage["days"].values()) == served * 100
            assert sum(usage["over"].values()) == served * 100 - 1500

    with_client(api, test)


def test_the_example_has_at_most_fifteen_lines_about_weir():
    source = (ROOT / "examples/api.py").read_text()
    _, *statements = ast.parse(source).body
    lines = source.splitlines()[statements[0].lineno - 1 :]
    about_weir = re.compile(r"weir|calendar|limits|from=|decision|info\.|api:", re.IGNORECASE)
    assert len([line for line in lines if about_weir.search(line)]) <= 15
