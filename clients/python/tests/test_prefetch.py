"""Units that are charged in batches and spent in the process."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from servers import eventually
from weir_client import AsyncWeir, Unavailable, Weir

PLENTY = "total 1000000"


def test_batches_start_at_one_and_follow_demand(weir, server):
    site = weir.prefetch("k", PLENTY, max_age=60)
    assert site.take().granted == 1 and server.used("k") == 1
    assert all(site.take() for _ in range(2000))
    assert server.calls("cl.take") < 40
    assert 2001 <= server.used("k") <= 4002
    site.close()
    assert server.used("k") == 2001


def test_slow_demand_is_charged_one_by_one(weir, server):
    site = weir.prefetch("k", PLENTY, max_age=0.02)
    for spent in range(1, 6):
        assert site.take() and server.used("k") == spent
        time.sleep(0.02)


def test_unspent_units_go_back_and_are_not_spent_afterwards(weir, server):
    site = weir.prefetch("k", PLENTY, max_age=0.3)
    spent = 0
    while server.used("k") < spent + 5:
        spent += site.take().granted
    eventually(lambda: server.used("k") == spent)
    calls = server.calls("cl.take")
    assert site.take() and server.calls("cl.take") == calls + 1


def test_mixed_costs_use_the_whole_limit_and_no_more(weir, server):
    site = weir.prefetch("k", "total 1000", max_age=60)
    spent = sum(site.take(cost).granted for cost in [7, 1, 0, 30] * 50)
    assert 950 < spent <= 1000 and site.take(2000).reason in ("never", "limited")
    weir.close()
    assert server.used("k") == spent


def test_a_policy_that_changes_under_a_prefetch(weir, server):
    site = weir.prefetch("k", "@site fixed 1000000/h")
    for policy in ["off", "fixed 5/h shadow"]:
        weir.set_policy("site", policy)
        assert all(site.take() for _ in range(300))
    weir.set_policy("site", "fixed 1000/h")
    time.sleep(0.1)
    assert 0 < sum(site.take().granted for _ in range(3000)) <= 1000
    assert 900 <= server.used("k") <= 1000


def test_a_lost_reply_charges_a_batch_once(connect, relay, server):
    weir = connect(relay.url)
    site = weir.prefetch("k", PLENTY, max_age=60)
    site.take()
    relay.replies_to_cut, relay.cuts_start_with = 1, b"total"
    assert all(site.take() for _ in range(9)) and relay.replies_to_cut == 0
    site.close()
    assert server.used("k") == 10


def test_on_error_decides_each_take_in_an_outage(connect, server):
    strict = connect(server.url).prefetch("k", "fixed 100/h")
    local = connect(server.url, on_error="local").prefetch("k", "fixed 100/h")
    assert local.take()
    server.kill()
    assert sum(local.take().allowed for _ in range(50)) == 10
    with pytest.raises(Unavailable):
        strict.take()


def test_threads_share_a_prefetch(server):
    with Weir.from_url(server.url, timeout=20) as weir, ThreadPoolExecutor(8) as pool:
        site = weir.prefetch("k", "total 50000")
        spent = sum(pool.map(lambda _: sum(site.take().granted for _ in range(10_000)), range(8)))
    eventually(lambda: server.used("k") == spent)
    assert 45_000 <= spent <= 50_000


def test_tasks_share_a_prefetch(server):
    async def main():
        async with AsyncWeir.from_url(server.url, timeout=20) as weir:
            site = weir.prefetch("k", "total 50000")

            async def spend():
                return sum([(await site.take()).granted for _ in range(2000)])

            return sum(await asyncio.gather(*(spend() for _ in range(32))))

    spent = asyncio.run(main())
    assert 45_000 <= spent == server.used("k") <= 50_000


FORKER = """
import os, sys, weir_client
with weir_client.Weir.from_url(sys.argv[1], timeout=20) as weir:
    site = weir.prefetch("k", "total 1000000", max_age=60)
    assert all(site.take() for _ in range(1000))
    child = os.fork()
    assert all(site.take() for _ in range(1000))
if child:
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_a_forked_child_spends_none_of_its_parents_units(python, server):
    assert python("-c", FORKER, server.url).wait() == 0
    assert server.used("k") == 3000


@pytest.mark.parametrize("limit", ["5000/s", "fixed 15000/h"])
def test_eight_processes_use_nearly_all_of_a_limit_and_never_more(python, server, limit):
    results = json.load(python("demand.py", server.url, limit, 3).stdout)
    grants = [at for result in results for at in result["grants"]]
    last_refusal = max(at for result in results for at in result["refusals"])
    end = max(result["ended_at"] for result in results)

    def available_by(at):
        return 5000 * (1 + at - min(grants)) if limit == "5000/s" else 15_000

    # What refills after the last refusal was not wanted, as when the machine paused near the end.
    assert 0.95 * available_by(last_refusal) <= len(grants) <= available_by(end)


def test_a_suspension_and_its_end_reach_eight_processes_in_time(python, server):
    processes = python("demand.py", server.url, "1000000/s", 3.5)
    eventually(lambda: server.calls("cl.take") > 100)
    server.call("CL.SUSPEND", "site", "FOREVER")
    suspended_at = time.monotonic()
    time.sleep(0.7)
    resuming_at = time.monotonic()
    server.call("CL.RESUME", "site")
    resumed_at = time.monotonic()

    for result in json.load(processes.stdout):
        grants, refusals = result["grants"], result["refusals"]
        # A take that was asked for just before the resumption may be decided after it.
        late = [at for at in grants if suspended_at + 0.1 < at < resuming_at]
        assert all(at > max(refusals) for at in late) and len(late) <= 1
        assert refusals and max(refusals) < resumed_at + 1 < max(grants)


def test_a_limit_on_trial_does_not_bound_the_batches(weir, server):
    site = weir.prefetch("k", "10/h shadow", max_age=60)
    assert all(site.take() for _ in range(1000)) and site.take().reason == "shadow"
    assert server.calls("cl.take") < 50


def test_callers_that_wait_for_a_batch_share_it(server):
    """As under a web server, where each turn of the loop brings a request on every connection."""

    async def main():
        async with AsyncWeir.from_url(server.url, timeout=20) as weir:
            site = weir.prefetch("k", PLENTY)
            for _ in range(30):
                assert all(await asyncio.gather(*(site.take() for _ in range(64))))

    asyncio.run(main())
    assert server.calls("cl.take") <= 30 and server.used("k") == 30 * 64


def test_batches_grow_for_one_caller_whose_server_is_far_away(connect, relay, server):
    site = connect(relay.url).prefetch("k", PLENTY)
    relay.delay = 0.03
    assert all(site.take() for _ in range(300))
    assert server.calls("cl.take") < 40


def test_waiters_get_what_there_is_and_survive_the_fetchers_cancellation(server):
    async def main():
        async with AsyncWeir.from_url(server.url, timeout=20) as weir:
            site = weir.prefetch("k", "total 100")
            # No units may come before the cancellation has reached the first take.
            with server.stalled():
                takes = [asyncio.create_task(site.take(cost)) for cost in [7, 30, 1, 200] * 10]
                await asyncio.sleep(0)
                fetcher = takes.pop(0)
                fetcher.cancel()
                await asyncio.wait([fetcher])
            return sum(decision.granted for decision in await asyncio.gather(*takes))

    assert 94 <= asyncio.run(main()) == server.used("k") <= 100


def test_an_outage_reaches_every_waiter(server):
    async def main():
        async with AsyncWeir.from_url(server.url, timeout=0.2, on_error="refuse") as weir:
            site = weir.prefetch("k", PLENTY)
            with server.stalled():
                return await asyncio.gather(*(site.take() for _ in range(64)))

    assert {decision.reason for decision in asyncio.run(main())} == {"unavailable"}


GREEDY = """
import sys, weir_client
site = weir_client.Weir.from_url(sys.argv[1], timeout=20).prefetch("k", sys.argv[2])
while True:
    site.take()
"""


@pytest.mark.parametrize("limit", ["sliding 5000/s", "fixed 5000/s"])
def test_a_light_process_keeps_a_share_of_a_window_beside_a_greedy_one(python, server, limit):
    """The greedy one takes a fifth of a window to empty it."""
    python("-c", GREEDY, server.url, limit)
    eventually(lambda: server.used("k") == 5000)
    with Weir.from_url(server.url, timeout=20) as weir:
        site, grants, end = weir.prefetch("k", limit), [], time.monotonic() + 2
        while time.monotonic() < end:
            grants.append(site.take().allowed)
            time.sleep(0.01)
    print(f"the light process got {sum(grants)} of {len(grants)}")
    assert sum(grants) > 0.08 * len(grants)


LEAVER = """
import asyncio, sys, weir_client
site = getattr(weir_client, sys.argv[2]).from_url(sys.argv[1], timeout=20).prefetch(
    "k", "total 1000000", max_age=60
)

async def main():
    for _ in range(1000):
        if asyncio.iscoroutine(decision := site.take()):
            await decision

asyncio.run(main())
"""


@pytest.mark.parametrize("client", ["Weir", "AsyncWeir"])
def test_unspent_units_go_back_when_the_process_exits(python, server, client):
    assert python("-c", LEAVER, server.url, client).wait() == 0
    assert (server.used("k"), server.calls("cl.refund")) == (1000, 1)
