"""The client in the processes that Python programs really have: forked, green, or interrupted."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from servers import eventually, free_port, is_listening
from weir_client import Weir

FORKER = """
import asyncio, os, sys, threading, weir_client
options = {"timeout": 20, "module": sys.argv[2] == "module"}
weir = weir_client.Weir.from_url(sys.argv[1], **options)
awaiting = weir_client.AsyncWeir.from_url(sys.argv[1], **options)

def work():
    with weir.hold("pool", "concurrent 9"):
        return weir.take("k", "total 999") and asyncio.run(awaiting.take("k", "total 999"))

def keep_busy():
    while True:
        weir.peek("other", "1/s")

assert work()
threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(20):
    if (child := os.fork()) == 0:
        sys.exit(0 if work() else 1)
    assert work() and os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize("mode", ["module", "no module"])
def test_clients_that_are_in_use_work_on_both_sides_of_a_fork(python, server, mode):
    assert python("-W", "ignore", "-c", FORKER, server.url, mode).wait() == 0
    assert (server.used("k"), server.used("pool")) == (2 * 41, 0)


@pytest.mark.parametrize("worker", ["sync", "gthread", "gevent"])
def test_gunicorn_with_preload(python, server, worker):
    port, environment = free_port(), os.environ | {"REDIS_URL": server.url}
    options = ["--preload", "--workers", 3, "--worker-class", worker, "--bind", f"127.0.0.1:{port}"]
    master = python("-m", "gunicorn", *options, "preloaded:site", env=environment)
    try:
        eventually(lambda: is_listening(port), 60)
        with httpx.Client(trust_env=False, timeout=30) as http, ThreadPoolExecutor(6) as pool:
            answers = pool.map(lambda _: http.get(f"http://127.0.0.1:{port}/"), range(60))
            assert Counter(it.status_code for it in answers) == {200: 25, 429: 35}
    finally:
        master.terminate()
    assert master.wait() == 0 and server.used("started") == 1


def test_celerys_prefork_pool(python, server):
    environment = os.environ | {"REDIS_URL": server.url, "C_FORCE_ROOT": "yes"}
    options = ["--pool", "prefork", "--concurrency", 2, "--max-tasks-per-child", 4]
    options += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    assert python("-m", "preloaded", 20, env=environment).wait() == 0
    worker = python("-m", "celery", "--app", "preloaded:jobs", "worker", *options, env=environment)
    try:
        eventually(lambda: server.used("done") == 20, 90)
    finally:
        worker.terminate()
    assert worker.wait() == 0 and server.used("jobs") == 0


GREENLETS = """
from gevent import monkey; monkey.patch_all()
import gevent, json, sys, weir_client
weir = weir_client.Weir.from_url(sys.argv[1], timeout=20)
events = []

def work(name):
    with weir.hold("pool", "concurrent 1", block=30):
        events.append(f"{name} began")
        gevent.sleep(0.2)
        events.append(f"{name} ended")

def give_up():
    with gevent.Timeout(0.05, False):
        work("never")
    events.append("gave up")

gevent.spawn(work, "first")
while not events:
    gevent.sleep(0.001)
gevent.spawn(work, "second"), gevent.spawn(give_up)
gevent.wait()
print(json.dumps(events))
"""


@pytest.mark.parametrize("store", ["server", "memory://"])
def test_under_gevent_a_waiting_call_lets_other_greenlets_run(python, server, store):
    events = json.load(python("-c", GREENLETS, server.url if store == "server" else store).stdout)
    assert events == ["first began", "gave up", "first ended", "second began", "second ended"]


WAITER = """
import signal, sys, weir_client
# A test run that was started in the background hands down an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
weir = weir_client.Weir.from_url(sys.argv[1], timeout=20)
try:
    with weir.hold("mine", "concurrent 1", ttl=600), weir.hold("pool", "concurrent 1", block=500):
        print("the block ran")
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_ends_a_blocking_call(python, server):
    server.call("CL.TAKE", "pool", "concurrent 1", "ID", "other", "HOLD", "100s")
    waiter = python("-c", WAITER, server.url)
    eventually(server.waiting)
    waiter.send_signal(signal.SIGINT)
    assert (waiter.stdout.read(), waiter.wait()) == ("interrupted\n", 0)
    assert server.used("mine") == 0
    eventually(lambda: not server.waiting())


LEAVER = """
import asyncio, sys, threading, time, weir_client
weir = weir_client.Weir.from_url(sys.argv[1], timeout=20)
awaiting = weir_client.AsyncWeir.from_url(sys.argv[1], timeout=20)
holds = [weir.hold("pool", "concurrent 9", ttl=0.3).__enter__()]
holds.append(asyncio.run(awaiting.hold("pool", "concurrent 9", ttl=0.3).__aenter__()))

def keep_calling():
    while True:
        with weir.hold("pool", "concurrent 9", ttl=0.3):
            weir.take("k", "1000/s", block=1)

for _ in range(3):
    threading.Thread(target=keep_calling, daemon=True).start()
time.sleep(0.2)
"""


def test_the_interpreter_exits_cleanly_with_holds_open(server):
    for _ in range(5):
        exited = subprocess.run([sys.executable, "-c", LEAVER, server.url], capture_output=True)
        assert (exited.returncode, exited.stderr) == (0, b"")
        eventually(lambda: server.used("pool") == 0)


def test_open_holds_need_no_thread_of_their_own(server):
    def threads():
        return len(list(Path("/proc/self/task").iterdir()))

    with Weir.from_url(server.url, timeout=20) as weir, ExitStack() as holds:
        before = threads()
        for _ in range(200):
            holds.enter_context(weir.hold("pool", "concurrent 200", ttl=3))
        eventually(lambda: server.calls("cl.renew") >= 200)
        assert threads() - before <= 3


NOISY = """
import sys, weir_client
weir = weir_client.Weir.from_url(sys.argv[1], timeout=20)
weir.take("k", "total 9999")

def switches():
    with open("/proc/thread-self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("voluntary"))

def switches_of_others():
    import resource
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - switches()

before = switches_of_others()
for _ in range(3000):
    weir.take("k", "total 9999")
print(switches_of_others() - before)
"""


def test_a_blocking_call_wakes_no_other_thread(python, server):
    assert int(python("-c", NOISY, server.url).stdout.read()) < 1500
