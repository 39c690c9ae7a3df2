"""What only the asyncio client does: shared writes, and cancellation."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from servers import eventually
from weir_client import AsyncWeir, CommandError


def run(server, test, timeout=20):
    async def main():
        async with AsyncWeir.from_url(server.url, timeout=timeout) as weir:
            await weir.peek("connect", "1/s")
            await test(weir)

    asyncio.run(main())


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def test_concurrent_calls_share_a_write_and_each_gets_its_own_reply(server):
    def reads():
        return server.redis.info("stats")["total_reads_processed"]

    async def test(weir):
        calls = [weir.take(f"k{n}", f"total {n}" if n != 7 else "bad") for n in range(1, 101)]
        before = reads()
        replies = await asyncio.gather(*calls, return_exceptions=True)
        assert reads() - before <= 5
        assert isinstance(replies.pop(6), CommandError)
        assert [reply.limit for reply in replies] == [n for n in range(1, 101) if n != 7]

    run(server, test)


def test_cancelled_calls_leave_the_others_their_replies(server):
    async def test(weir):
        tasks = [asyncio.create_task(weir.take(f"k{n}", f"total {n}")) for n in range(1, 21)]
        await asyncio.sleep(0)
        for task in tasks[::2]:
            task.cancel()
        assert [(await task).limit for task in tasks[1::2]] == list(range(2, 21, 2))

    run(server, test)


def test_a_task_cancelled_at_any_point_leaves_no_slot_held(server):
    async def test(weir):
        async def work():
            async with weir.hold("pool", "concurrent 1000", ttl=600):
                await asyncio.sleep(600)

        for step in range(100):
            task, cancel_at = asyncio.create_task(work()), time.monotonic() + step**2 / 1e6
            while time.monotonic() < cancel_at:
                await asyncio.sleep(0)
            while not task.done():  # As in a cancel scope, the clean-up is cancelled too.
                task.cancel()
                await asyncio.sleep(0)

    run(server, test)
    assert server.calls("cl.take") > 20
    eventually(lambda: server.used("pool") == 0)


def test_a_cancelled_waiter_leaves_the_line(server):
    async def test(weir):
        async def wait():
            async with weir.hold("pool", "concurrent 1", ttl=600, block=600):
                pytest.fail("the block ran")

        async with weir.hold("pool", "concurrent 1"):
            waiter = asyncio.create_task(wait())
            await until(server.waiting)
            waiter.cancel()
            await until(lambda: not server.waiting())
        assert await weir.peek("pool", "concurrent 1")

    run(server, test)


def test_one_client_serves_two_running_loops_over_the_same_connections(server):
    weir, in_step = AsyncWeir.from_url(server.url, timeout=20), threading.Barrier(2)

    async def take_in_turns():
        for _ in range(30):
            in_step.wait(20)
            assert await weir.take("k", "total 99")

    before = server.connections()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: asyncio.run(take_in_turns()), range(2)))
    assert (server.used("k"), server.connections() - before) == (60, 4)


def test_one_client_serves_one_event_loop_after_another(server):
    weir = AsyncWeir.from_url(server.url, timeout=20)
    assert [asyncio.run(weir.take("k", "total 9")).remaining for _ in range(3)] == [8, 7, 6]


def test_closing_leaves_no_connection_or_task(server):
    async def test(weir):
        await weir.take("k", "1/s")
        await weir.close()
        await until(lambda: len(server.redis.client_list()) == 1)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    run(server, test)


def test_a_cancelled_hold_is_released_even_if_its_take_arrives_after_the_release(server, relay):
    async def test(weir):
        relay.holds_back = b"BLOCK"
        task = asyncio.create_task(
            weir.hold("pool", "concurrent 1", ttl=600, block=60).__aenter__()
        )
        await until(relay.is_holding.is_set)
        task.cancel()
        await until(lambda: server.calls("cl.release"))
        relay.let_pass.set()
        await until(lambda: server.calls("cl.take"))
        await asyncio.wait_for(until(lambda: server.used("pool") == 0), 30)

    run(relay, test)
