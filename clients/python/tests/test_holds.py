"""Holds in `with` blocks, and waiting in line."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import pytest

from servers import eventually
from weir_client import AsyncWeir, CommandError, HoldLost, Refused, Unavailable, Weir


def test_leaving_the_block_settles_and_an_exception_releases(weir, server):
    with weir.hold("k", "total 100", cost=10) as hold:
        assert hold.decision.remaining == 90
        assert weir.id_status("k", hold.id).status == "held"
    assert weir.id_status("k", hold.id).status == "settled"

    with pytest.raises(ZeroDivisionError), weir.hold("k", "total 100", cost=10):
        raise ZeroDivisionError
    with weir.hold("k", "total 100", cost=10) as hold:
        hold.release()
    assert server.used("k") == 10


def test_a_settle_stands_whatever_follows(weir, server):
    limits = {"tokens": "total 100", "calls": "total 9", "slots": "concurrent 1"}
    with pytest.raises(ZeroDivisionError), weir.hold(limits, cost={"tokens": 10}) as hold:
        hold.settle({"tokens": 25})
        raise ZeroDivisionError
    assert list(map(server.used, limits)) == [25, 1, 0]
    with pytest.raises(RuntimeError, match="under way"):
        hold.settle(1)
    with pytest.raises(RuntimeError, match="used once"), hold:
        pytest.fail("the block ran")


def test_a_settle_that_the_server_rejects_releases_the_hold(weir):
    weir.set_stock("seats", 5)
    with pytest.raises(CommandError), weir.hold("seats", "stock") as hold:
        hold.settle(2)
    assert weir.stock("seats").available == 5


def test_a_refused_hold_raises(weir):
    with weir.hold("pool", "concurrent 1"):
        second = weir.hold("pool", "concurrent 1")
        with pytest.raises(Refused, match="refused as limited; try again in"), second:
            pytest.fail("the block ran")


def test_a_hold_outlives_its_ttl_while_its_block_runs(weir, server):
    with weir.hold("pool", "concurrent 1", ttl=1.2) as hold:
        eventually(lambda: server.calls("cl.renew") >= 4)
        assert not hold.lost and server.used("pool") == 1
    assert server.used("pool") == 0


def test_the_caller_learns_that_a_renewal_was_refused(weir, server):
    with pytest.raises(HoldLost) as loss, weir.hold("pool", "concurrent 1", ttl=1) as hold:
        server.call("DEL", "pool")
        eventually(lambda: hold.lost)
        with pytest.raises(HoldLost):
            hold.check()
    assert (loss.value.reason, loss.value.settled) == ("unknown", False)


@pytest.mark.parametrize(("limit", "used"), [("stock", 0), ("total 9", 1)])
def test_a_hold_that_expires_in_an_outage_is_lost(weir, server, limit, used):
    if limit == "stock":
        weir.set_stock("k", 9)
    with pytest.raises(HoldLost) as loss, weir.hold("k", limit, ttl=0.5) as hold, server.stalled():
        eventually(lambda: hold.lost)
        time.sleep(0.6)
    assert (loss.value.reason, loss.value.settled) == ("expired", bool(used))
    assert server.used("k") == used


def test_a_settle_whose_reply_is_missing_is_not_undone(connect, relay, server):
    weir = connect(relay.url, timeout=0.5)
    with pytest.raises(Unavailable) as outage, weir.hold("k", "total 9", cost=5) as hold:
        relay.is_silent = True
        hold.settle(3)
    assert outage.value.id == hold.id
    assert (server.used("k"), server.calls("cl.release")) == (3, 0)


def test_a_grant_that_never_arrived_is_released(connect, relay, server):
    weir = connect(relay.url, timeout=0.4)
    weir.peek("pool", "concurrent 1")
    relay.is_silent = True
    with pytest.raises(Unavailable), weir.hold("pool", "concurrent 1", ttl=600):
        pytest.fail("the block ran")
    relay.is_silent = False
    eventually(lambda: server.calls("cl.release") >= 1)
    assert (server.calls("cl.take"), server.used("pool")) == (1, 0)


HOLDER = """
import sys, time, weir_client
with weir_client.Weir.from_url(sys.argv[1], timeout=20).hold("pool", "concurrent 1", ttl=1.5):
    print("held", flush=True)
    time.sleep(600)
"""


def test_a_killed_process_keeps_its_slot_no_longer_than_its_ttl(python, server):
    holder = python("-c", HOLDER, server.url)
    assert holder.stdout.readline() == "held\n"
    eventually(lambda: server.calls("cl.renew"))
    assert server.used("pool") == 1
    holder.kill()
    holder.wait()
    server.call("PING")
    time.sleep(1.5)
    with Weir.from_url(server.url, timeout=20) as weir, weir.hold("pool", "concurrent 1") as hold:
        assert hold.decision


def test_blocking_outlasts_the_timeout_and_holds_up_no_other_call(connect, server):
    weir = connect(server.url, timeout=0.5)
    first = weir.take("pool", "concurrent 1", hold=600)

    def wait_for_the_slot():
        with weir.hold("pool", "concurrent 1", block=60) as hold:
            return hold.decision

    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(wait_for_the_slot)
        eventually(server.waiting)
        time.sleep(0.7)
        assert weir.take("other", "1/h") and not waiter.done()
        weir.release("pool", first.id)
        assert waiter.result().reason == "ok"


def test_blocking_ends_in_a_grant_or_the_usual_refusal(weir):
    assert all(weir.take("k", "1/100ms", block=30) for _ in range(3))
    weir.take("pool", "concurrent 1", hold=600)
    assert weir.take("pool", "concurrent 1", hold=600, block=0.1).reason == "limited"


FORKER = """
import os, sys, weir_client
weir = weir_client.Weir.from_url(sys.argv[1], timeout=20)
with weir.hold("pool", "concurrent 1") as hold:
    if (child := os.fork()) == 0:
        sys.exit(0)
    os.waitpid(child, 0)
    print(weir.id_status("pool", hold.id).status)
"""


def test_a_forked_child_leaves_its_parents_hold_alone(python, server):
    assert python("-c", FORKER, server.url).stdout.read() == "held\n"


def test_a_hold_settles_at_its_running_cost_however_it_ends(weir, server):
    with weir.hold("whole", "total 5000", cost=1000) as hold:
        hold.set_cost(1200)
    limits = {"broken": "total 5000", "slots": "concurrent 1"}
    with pytest.raises(ZeroDivisionError), weir.hold(limits, cost={"broken": 1000}) as hold:
        hold.set_cost({"broken": 900})
        raise ZeroDivisionError
    assert list(map(server.used, ["whole", "broken", "slots"])) == [1200, 900, 0]


@pytest.mark.parametrize("ending", ["closed", "cancelled"])
def test_a_stream_whose_reader_leaves_pays_for_what_was_read(server, ending):
    async def main():
        async with AsyncWeir.from_url(server.url, timeout=20) as weir:
            has_left = asyncio.Event()

            async def answer():
                async with weir.hold("tokens", "total 5000", cost=1000) as hold:
                    for token in range(1, 1001):
                        hold.set_cost(token)
                        if token == 900 and ending == "cancelled":
                            has_left.set()
                            await asyncio.sleep(600)
                        yield token

            async def read():
                async with aclosing(answer()) as tokens:
                    while await anext(tokens) < 900:
                        pass
                has_left.set()

            reader = asyncio.create_task(read())
            await has_left.wait()
            while not reader.done():  # As in a cancel scope, the clean-up is cancelled too.
                reader.cancel()
                await asyncio.sleep(0)

    asyncio.run(main())
    assert server.used("tokens") == 900


def test_a_hold_has_the_options_of_a_take(weir, server):
    for reason in ["ok", "replayed"]:
        with weir.hold("k", "total 9", cost=2, id="order", keep=1000) as hold:
            assert (hold.id, hold.decision.reason) == ("order", reason)
    assert weir.id_status("k", "order").time_left > 900
    with weir.hold("k", "total 9", cost=20, partial=True) as hold:
        assert hold.decision.granted == 7
    assert server.used("k") == 9
    with weir.hold("k", "total 9", force=True) as hold:
        assert hold.decision.reason == "forced"
