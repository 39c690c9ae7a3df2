"""Sharing a supplier's limit, and following what the supplier says."""

import asyncio
import os
import re
import threading
import time
from collections import Counter
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from servers import ROOT, eventually
from weir_client import AsyncWeir, Refused, Weir
from weir_client.httpx import AsyncLimitedTransport, LimitedTransport

REQUESTS, TOKENS = ("requests", "100/h"), ("tokens", "9000/h")


@pytest.mark.parametrize("store", ["server", "memory://"])
def test_urgent_callers_go_first_and_tenants_share_by_weight(server, store):
    async def main():
        weir, served = AsyncWeir.from_url(server.url if store == "server" else store), []

        async def wait(name, **standing):
            assert await weir.take("k", "stock", block=60, **standing)
            served.append(name)

        await weir.set_stock("k", 0)
        tasks = [asyncio.create_task(wait("big", tenant="big")) for _ in range(100)]
        await asyncio.sleep(0.2)
        tasks += [asyncio.create_task(wait("small", tenant=7, weight=2)) for _ in range(30)]
        tasks.append(asyncio.create_task(wait("urgent", priority=1)))
        await asyncio.sleep(0.3)
        for count in range(1, 32):
            await weir.add_stock("k", 1)
            while len(served) < count:
                await asyncio.sleep(0.005)
        for task in tasks:
            task.cancel()
        return served

    first, *others = asyncio.run(main())
    assert first == "urgent" and 19 <= Counter(others)["small"] <= 21


def test_batch_work_leaves_a_reserve(weir):
    assert sum(weir.take("k", "10/h", leave="30%").allowed for _ in range(10)) == 7
    assert not weir.peek("k", "10/h", leave=3) and weir.peek("k", "10/h", leave=2)
    with pytest.raises(Refused), weir.hold("k", "10/h", leave=3):
        pytest.fail("the block ran")
    assert weir.drain("k", "10/h", leave=1) == 2 and weir.take("k", "10/h")


@pytest.mark.parametrize(
    ("headers", "left"),
    [
        ({"x-ratelimit-remaining-requests": "7", "x-ratelimit-remaining-tokens": "70"}, (7, 70)),
        ({"Anthropic-RateLimit-Requests-Remaining": "7"}, (7, 9000)),
        ({"anthropic-ratelimit-tokens-remaining": "70"}, (100, 70)),
        ({"RateLimit": '"minute";r=9;t=30, "day";r=7;t=900'}, (7, 9000)),
        ({"RateLimit": '"api";a=7;w=30'}, (7, 9000)),
        (
            {"x-ratelimit-remaining-requests": "500", "x-ratelimit-remaining-tokens": "-1"},
            (100, 9000),
        ),
        ({"x-ratelimit-remaining-requests": "many", "Retry-After": "30"}, (100, 9000)),
    ],
)
def test_a_count_of_what_remains_drains_its_key(headers, left):
    weir = Weir.from_url("memory://")
    weir.follow(200, headers, requests=REQUESTS, tokens=TOKENS)
    assert (weir.peek(*REQUESTS).remaining, weir.peek(*TOKENS).remaining) == left
    assert weir.peek(*REQUESTS)


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_suspends_the_keys(weir, form):
    later = "120" if form == "seconds" else formatdate(time.time() + 120, usegmt=True)
    weir.follow(429, {"Retry-After": later}, requests=REQUESTS, tokens=TOKENS)
    for key in (REQUESTS, TOKENS):
        refusal = weir.peek(*key)
        assert (refusal.reason, refusal.retry_after) == ("suspended", pytest.approx(120, abs=20))


@pytest.mark.parametrize("style", ["blocking", "asyncio"])
def test_the_transport_waits_before_a_request_and_follows_its_response(server, style):
    options = {"requests": REQUESTS, "tokens": TOKENS, "block": 0.05}
    options["estimate"] = lambda request: len(request.content)
    options["transport"] = httpx.MockTransport(
        lambda request: httpx.Response(200, headers={"x-ratelimit-remaining-requests": "0"})
    )
    if style == "blocking":
        post = httpx.Client(transport=LimitedTransport(Weir.from_url(server.url), **options)).post
    else:
        transport = AsyncLimitedTransport(AsyncWeir.from_url(server.url), **options)

        def post(url, content):
            return asyncio.run(httpx.AsyncClient(transport=transport).post(url, content=content))

    assert post("http://supplier.test", content="12345").is_success
    with pytest.raises(Refused):
        post("http://supplier.test", content="12345")
    assert (server.used("requests"), server.used("tokens")) == (100, 5)


class Supplier(ThreadingHTTPServer):
    """It gives half of what the example is told, from buckets that hold a second's worth."""

    rates = {"requests": 50, "tokens": 10_000}

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.lock, self.left, self.at = threading.Lock(), dict(self.rates), time.monotonic()

    def charge(self, tokens):
        costs = {"requests": 1, "tokens": tokens}
        with self.lock:
            elapsed, self.at = time.monotonic() - self.at, time.monotonic()
            for name, rate in self.rates.items():
                self.left[name] = min(self.left[name] + rate * elapsed, rate)
            fits = all(self.left[name] >= cost for name, cost in costs.items())
            for name, cost in costs.items():
                self.left[name] -= cost * fits
            return fits, dict(self.left)


class Answer(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        prompt = self.rfile.read(int(self.headers["Content-Length"]))
        fits, left = self.server.charge(len(prompt) // 4)
        time.sleep(0.02)
        self.send_response(200 if fits else 429)
        for name, units in left.items():
            self.send_header(f"x-ratelimit-remaining-{name}", str(int(units)))
        if not fits:
            self.send_header("Retry-After", "1")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *message):
        pass


@pytest.mark.parametrize("store", ["server", "memory://"])
def test_the_example_is_seldom_refused_though_it_is_told_twice_the_limit(python, server, store):
    with Supplier() as supplier:
        threading.Thread(target=supplier.serve_forever, daemon=True).start()
        environment = os.environ | {"SUPPLIER_URL": f"http://127.0.0.1:{supplier.server_port}"}
        environment["REDIS_URL"] = server.url if store == "server" else store
        example = python(ROOT / "examples/supplier.py", env=environment)
        eventually(lambda: example.poll() is not None, 100)
        supplier.shutdown()
    answered, refused = map(int, re.findall(r"\d+", line := example.stdout.read()))
    print(line)
    assert answered + refused == 300 and refused < 0.02 * 300
