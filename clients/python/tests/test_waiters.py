"""Many callers that wait for units, over few connections."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from servers import eventually
from weir_client import FOREVER, AsyncWeir, NotReplicated

CROWD = """
import asyncio, json, resource, sys, time, weir_client
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
weir, ran = weir_client.AsyncWeir.from_url(sys.argv[1], on_error="allow"), []

@weir.limit("sliding 20/s", block=600)
async def work(number):
    ran.append(number)

async def main():
    started = time.monotonic()
    tasks = [asyncio.create_task(work(number)) for number in range(1200)]
    while len(ran) < 60:
        await asyncio.sleep(0.01)
    print(json.dumps([ran, time.monotonic() - started]))

asyncio.run(main())
"""


def test_1200_waiters_keep_to_the_limit_and_to_their_order(python, server):
    before = server.connections()
    ran, seconds = json.load(python("-c", CROWD, server.url).stdout)
    assert len(ran) <= 20 * (1 + int(seconds))
    assert server.connections() - before <= 16 + 4  # Those for waiting, and the shared ones.
    # The 16 at the front have a connection each, so they may pass one another.
    assert all(number < place + 16 for place, number in enumerate(ran))


def test_waiters_behind_the_front_are_served_in_order_or_time_out(server):
    async def main():
        async with AsyncWeir.from_url(server.url, timeout=20, max_connections=1) as weir:
            served = []

            async def work(number, block):
                async with weir.hold("pool", "concurrent 1", block=block):
                    served.append(number)

            first = await weir.take("pool", "concurrent 1", hold=600)
            tasks = [asyncio.create_task(work(number, 60)) for number in range(30)]
            late = await weir.take("pool", "concurrent 1", hold=600, block=0.05)
            later = await weir.take("pool", "concurrent 1", hold=600, block=0.05)
            assert (late.reason, later.reason) == ("limited", "limited")
            replay = await weir.take("pool", "concurrent 1", id=first.id, hold=600, block=60)
            assert replay.reason == "replayed"
            for task in tasks[::3]:
                task.cancel()
            await weir.release("pool", first.id)
            await asyncio.wait(tasks)
            return served

    served, line = asyncio.run(main()), [number for number in range(30) if number % 3]
    assert sorted(served) == line
    # Those of the 8 at the front that have no connection try on the shared one, and so may pass.
    assert all(line.index(number) < place + 8 for place, number in enumerate(served))


def test_waiters_that_have_every_connection_hold_up_no_other_key(connect, server):
    before = server.connections()
    weir = connect(server.url, max_connections=4)
    keys = [f"shut:{number}" for number in range(6)]
    for key in keys:
        weir.suspend(key, FOREVER)
    with ThreadPoolExecutor(6) as pool:
        waiters = [pool.submit(weir.take, key, "1/s", block=60) for key in keys]
        eventually(lambda: server.waiting() == 4)
        assert all(weir.take("open", "1/100ms", block=60) for _ in range(3))
        assert weir.take("open", "1/100ms", cost=2, block=60).reason == "never"
        assert not any(waiter.done() for waiter in waiters)
        for key in keys:
            weir.resume(key)
        assert all(waiter.result() for waiter in waiters)
    assert server.connections() - before <= 4 + 4  # Those for waiting, and the shared ones.


@pytest.mark.parametrize("rights", ["+@all", "-ping"])
def test_a_grant_after_a_wait_is_confirmed_only_by_a_replica_that_has_it(connect, start, rights):
    """Redis 6.2 is the server on which WAIT straight after BLOCK confirms too early."""
    primary = start()
    replica = start(f"replicaof 127.0.0.1 {primary.port}")
    eventually(replica.follows_its_primary)
    primary.call("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all", rights)
    weir = connect(primary.url, timeout=0.4, username="app", password="secret")

    def start_waiting(key):
        primary.call("CL.SUSPEND", key, "FOREVER")
        waiter = pool.submit(weir.take, key, "total 9", block=60, wait_for_replicas=1)
        eventually(primary.waiting)
        # The replica acknowledges all that came before the grant.
        primary.call("SET", "latest", 1)
        eventually(lambda: primary.call("WAIT", 1, 100))
        return waiter

    with ThreadPoolExecutor() as pool:
        waiter = start_waiting("a")
        with replica.stalled():
            primary.call("CL.RESUME", "a")
            assert isinstance(waiter.exception(), NotReplicated)
        waiter = start_waiting("b")
        primary.call("CL.RESUME", "b")
        assert waiter.result().reason == "ok"
    assert (replica.used("a"), replica.used("b")) == (1, 1)
