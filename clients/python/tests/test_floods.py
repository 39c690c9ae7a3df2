"""The process's own slowness, or its lack of files, must not pass for an outage."""

import asyncio
import json
import resource
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from servers import make_certificate, start_with_tls
from weir_client import AsyncWeir, Weir

TIMEOUT = 0.25
SPENT = "total 0"


def run(url, test, **options):
    async def main():
        async with AsyncWeir.from_url(url, timeout=TIMEOUT, on_error="allow", **options) as weir:
            return await test(weir)

    return asyncio.run(main())


def verdicts(decisions):
    return Counter((decision.allowed, decision.degraded) for decision in decisions)


@pytest.mark.parametrize(("connections", "files"), [(2000, 4096), (300, 200)])
def test_a_flood_on_a_spent_key_lets_none_through(serve, server, connections, files):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    server.call("CL.TAKE", "http:address:127.0.0.1", "fixed 1/h")
    http = serve("asgi", "small_apps:flooded", server.url, FILES=str(files))
    with ExitStack() as stack:
        place = ("127.0.0.1", http.base_url.port)
        flood = [stack.enter_context(socket.create_connection(place)) for _ in range(connections)]
        for connection in flood:
            connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
        statuses = Counter(connection.recv(4096)[9:12] for connection in flood)
    assert statuses == {b"429": connections}


@pytest.mark.parametrize(("calls", "blocked_turns"), [(2000, [0]), (1, [0, 2]), (1, [1, 2])])
def test_a_blocked_loop_is_no_outage(server, calls, blocked_turns):
    async def test(weir):
        await weir.peek("connect", "1/s")
        pending = [asyncio.create_task(weir.take("k", SPENT)) for _ in range(calls)]
        for turn in range(3):
            await asyncio.sleep(0)
            if turn in blocked_turns:
                time.sleep(0.3)
        return await asyncio.gather(*pending)

    assert verdicts(run(server.url, test)) == {(False, False): calls}


async def with_slow_turns(call, seconds=0.05):
    task = asyncio.ensure_future(call)
    while not task.done():
        time.sleep(seconds)
        await asyncio.sleep(0)
    return task.result()


def test_a_new_client_on_a_slow_loop_gets_through_a_handshake_and_a_login(start, tmp_path):
    identity = make_certificate(tmp_path, "weir")
    server, url = start_with_tls(start, identity)
    server.call("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all")
    options = {"username": "app", "password": "secret", "ssl_ca_certs": identity["ssl_certfile"]}
    decision = run(
        f"{url}/1", lambda weir: with_slow_turns(weir.take("k", SPENT)), **options, **identity
    )
    assert not decision and not decision.degraded


def test_a_new_client_on_a_slow_loop_finds_its_way_in_a_cluster(cluster):
    limits = {"b": "total 9", "a": SPENT}
    decision = run(cluster.url, lambda weir: with_slow_turns(weir.take(limits), 0.03))
    assert not decision and not decision.degraded


def test_a_name_lookup_that_waits_for_a_free_thread_is_no_outage(server):
    async def test(weir):
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, time.sleep, 2 * TIMEOUT)
        return await weir.take("k", SPENT)

    assert not run(server.url.replace("127.0.0.1", "localhost"), test).degraded


def test_a_slow_loop_still_notices_a_silent_server(server):
    async def test(weir):
        await weir.peek("connect", "1/s")
        with server.stalled():
            return await with_slow_turns(weir.take("k", SPENT))

    assert run(server.url, test).degraded


WITHOUT_FILES = """
import asyncio, contextlib, json, os, resource, sys, weir_client
url = sys.argv[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

async def main():
    cases = [("127.0.0.1", "allow"), ("localhost", "allow"), ("127.0.0.1", "raise")]
    clients = [
        kind.from_url(url.replace("127.0.0.1", host), timeout=0.1, on_error=on_error)
        for kind in (weir_client.Weir, weir_client.AsyncWeir)
        for host, on_error in cases
    ]

    async def take(weir):
        try:
            decision = weir.take("k", "total 99")
            return (await decision if asyncio.iscoroutine(decision) else decision).allowed
        except weir_client.Unavailable as error:
            return type(error).__name__

    files = []
    with contextlib.suppress(OSError):
        while True:
            files.append(os.dup(1))
    during = [await take(weir) for weir in clients + clients[:1] * 3]
    for file in files:
        os.close(file)
    print(json.dumps([during, [await take(weir) for weir in clients]]))

asyncio.run(main())
"""


def test_a_process_without_a_free_file_allows_nothing_and_recovers_at_once(python, server):
    during, after = json.load(python("-c", WITHOUT_FILES, server.url).stdout)
    assert during == [False, False, "Overloaded"] * 2 + [False] * 3
    assert after == [True] * 6 and server.used("k") == 6


def at_once(threads, call):
    everyone = threading.Barrier(threads)
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda _: (everyone.wait(), call())[1], range(threads)))


@pytest.mark.parametrize("options", [{}, {"block": 0.01}])
def test_connections_that_a_nat_dropped_cost_one_call(connect, relay, server, options):
    weir = connect(relay.url, timeout=0.5, on_error="allow")
    relay.delay = 0.1  # So that the calls overlap, and each needs a connection.
    at_once(32, lambda: weir.take("k", SPENT, **options))
    relay.delay = 0
    relay.drop_connections_silently()
    assert [weir.take("k", SPENT, **options).allowed for _ in range(40)] == [True] + [False] * 39


def test_threads_over_tls_share_a_few_connections(start, tmp_path):
    identity = make_certificate(tmp_path, "weir")
    server, url = start_with_tls(start, identity)
    options = {"ssl_ca_certs": identity["ssl_certfile"], "max_connections": 20, **identity}
    before = server.connections()
    with Weir.from_url(url, timeout=TIMEOUT, on_error="allow", **options) as weir:
        assert verdicts(at_once(64, lambda: weir.take("k", SPENT))) == {(False, False): 64}
    assert server.connections() - before <= 4


def test_a_wait_for_a_free_connection_is_no_outage(relay, server):
    relay.delay, before = 0.05, server.connections()
    with Weir.from_url(f"{relay.url}?max_connections=2", timeout=0.4, on_error="allow") as weir:
        assert verdicts(at_once(24, lambda: weir.take("k", SPENT))) == {(False, False): 24}
    assert server.connections() - before <= 4


def test_callers_that_queue_to_connect_share_one_timeout(connect, server):
    """The stalled server's system accepts each connection, and nobody answers the SELECT."""
    weir = connect(f"{server.url}/1", timeout=TIMEOUT, on_error="refuse")
    before = server.connections()
    with server.stalled():
        assert verdicts(at_once(16, lambda: weir.take("k", SPENT, block=60))) == {(False, True): 16}
    assert server.connections() - before <= 10
