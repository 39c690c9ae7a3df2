"""Each option of the middleware, under ASGI and under WSGI."""

import asyncio
import gc
import hashlib
import json
from dataclasses import dataclass

import pytest
from starlette.background import BackgroundTask
from starlette.responses import JSONResponse, Response
from werkzeug.test import EnvironBuilder, run_wsgi_app
from werkzeug.wrappers import Response as WsgiResponse

from conftest import loop_in_a_thread
from servers import eventually
from weir_client import AsyncWeir, Weir, address_key, asgi, wsgi


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes


def as_asgi(handle):
    async def app(scope, receive, send):
        status = await asyncio.to_thread(handle, scope)
        await Response(status_code=status)(scope, receive, send)

    return app


async def call_asgi(app, method, root, path, headers, peer):
    sent = []

    async def send(message):
        sent.append(message)

    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": "http", "method": method, "path": root + path, "root_path": root}
    await app(scope | {"headers": pairs, "client": (peer, 1)}, None, send)
    start, body = sent
    found = {name.decode(): value.decode() for name, value in start["headers"]}
    return Answer(start["status"], found, body["body"])


def call_wsgi(app, method, root, path, headers, peer):
    base = {"REMOTE_ADDR": peer}
    request = EnvironBuilder(path, f"http://localhost{root}", None, method, headers=headers)
    body, status, found = run_wsgi_app(app, request.get_environ() | base, buffered=True)
    return Answer(int(status[:3]), {name.lower(): value for name, value in found}, b"".join(body))


class Site:
    """An application behind the middleware. `handle` gives each response its status."""

    def __init__(self, weir, loop):
        self.weir, self._loop = weir, loop
        self.handle = lambda raw: 200

    def limit(self, limit, **options):
        if self._loop:
            app = as_asgi(lambda scope: self.handle(scope))
            self._app = asgi.RateLimitMiddleware(app, self.weir, limit, **options)
        else:

            def app(environ, start):
                return WsgiResponse(status=self.handle(environ))(environ, start)

            self._app = wsgi.RateLimitMiddleware(app, self.weir, limit, **options)

    def json(self, value, status, headers):
        if self._loop:
            return JSONResponse(value, status, headers)
        return WsgiResponse(json.dumps(value), status, headers)

    def get(self, path="/", method="GET", root="", peer="192.0.2.1", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        request = (self._app, method, root, path, headers, peer)
        if self._loop:
            return asyncio.run_coroutine_threadsafe(call_asgi(*request), self._loop).result()
        return call_wsgi(*request)

    def statuses(self, count, **request):
        return [self.get(**request).status for _ in range(count)]


@pytest.fixture(params=["asgi", "wsgi"])
def site(request, server):
    options = {"timeout": 20, "on_error": "local", "local_share": 0.5}
    if request.param == "wsgi":
        with Weir.from_url(server.url, **options) as weir:
            yield Site(weir, None)
    else:
        with loop_in_a_thread() as loop:
            yield Site(AsyncWeir.from_url(server.url, **options), loop)


def test_the_handler_reads_the_decision_and_the_application_writes_the_refusal(site):
    def refuse(request, decision):
        cors = {"Access-Control-Allow-Origin": request.headers["origin"]}
        return site.json([decision.refused_by.text], 429, cors)

    site.limit("9/s and fixed 1/h", on_refusal=refuse)
    site.handle = lambda raw: 200 + raw["weir.decision"].granted
    assert site.get().status == 201
    refused = site.get(origin="https://shop.example")
    assert (refused.status, json.loads(refused.body)) == (429, ["fixed 1/1h"])
    assert refused.headers["access-control-allow-origin"] == "https://shop.example"
    assert "retry-after" in refused.headers


def test_preflights_are_counted_unless_they_are_exempt(site):
    preflight = {"method": "OPTIONS", "origin": "null", "access_control_request_method": "PUT"}
    site.limit("total 1", exempt_preflights=True)
    assert site.statuses(3, **preflight) == [200] * 3
    assert site.statuses(2, method="OPTIONS") == [200, 429]
    site.limit("total 1", exempt=None, trusted_proxies=None)
    assert site.statuses(1, **preflight) == [429]


def test_an_exempt_path_may_leave_out_the_root_path(site):
    site.limit("total 0", exempt=["/health", "/api/ready"])
    paths = ["/health", "/ready", "/other"]
    assert [site.get(path, root="/api").status for path in paths] == [200, 200, 429]


@pytest.mark.parametrize("source", ["text", "policy", "override"])
def test_a_concurrent_limit_holds_a_slot_while_the_request_lasts(site, server, source):
    key = address_key("192.0.2.1")
    site.limit("concurrent 2" if source == "text" else "@site 9/s")
    if source == "policy":
        server.call("CL.POLICY", "SET", "site", "concurrent 2")
    if source == "override":
        server.call("CL.OVERRIDE", key, "SET", "concurrent 2")
    seen = []

    def nest(raw):
        seen.append(server.used(key))
        seen.append(site.get().status)
        return 200

    site.handle = nest
    assert site.get().status == 200
    assert (seen, server.used(key)) == ([1, 2, 429, 200], 0)

    site.handle = lambda raw: 1 // 0
    with pytest.raises(ZeroDivisionError):
        site.get()
    assert server.used(key) == 0


def test_a_policy_that_is_concurrent_no_longer_charges_each_request(site, server):
    site.limit("@site total 2")
    server.call("CL.POLICY", "SET", "site", "concurrent 1")
    assert site.statuses(3) == [200] * 3
    server.call("CL.POLICY", "DEL", "site")
    assert site.statuses(3) == [200, 200, 429]
    assert server.calls("cl.settle") == 1


def test_in_an_outage_slots_follow_on_error(site, server):
    site.limit("concurrent 2")
    assert site.statuses(1) == [200]
    server.kill()
    assert site.statuses(3, peer="192.0.2.2") == [200] * 3
    site.handle = lambda raw: 201 if site.get().status == 429 else 500
    assert site.statuses(2) == [201, 201]


@pytest.mark.parametrize(("rule", "failure"), [(True, 401), (lambda status: status == 200, 200)])
def test_only_failures_are_counted(site, rule, failure):
    site.limit("sliding 3/h lockout=1h", only_failures=rule)
    site.handle = lambda raw: 302
    assert site.statuses(5) == [302] * 5
    site.handle = lambda raw: failure
    assert site.statuses(1) == [failure]
    site.handle = lambda raw: 1 // 0
    with pytest.raises(ZeroDivisionError):
        site.get()

    # A guess that is sent while the last one is being checked can't slip past.
    site.handle = lambda raw: failure if site.get().status == 429 else 500
    assert site.statuses(2) == [failure, 429]


CHAIN = {"x_forwarded_for": "198.51.100.1, 203.0.113.7, 10.0.0.1"}
CLOUDFLARE = {"cf_connecting_ip": "203.0.113.9", **CHAIN}
ADDRESSES = [
    ({"trusted_hops": 1}, CHAIN, "10.0.0.1"),
    ({"trusted_hops": 2}, CHAIN, "203.0.113.7"),
    ({"trusted_hops": 9}, CHAIN, "198.51.100.1"),
    ({"trusted_hops": 2}, {}, "192.0.2.1"),
    ({"trusted_hops": 1, "trusted_proxies": ["10.0.0.0/8"]}, CHAIN, "203.0.113.7"),
    ({}, CLOUDFLARE, "192.0.2.1"),
    ({"trusted_header": "CF-Connecting-IP"}, CLOUDFLARE, "203.0.113.9"),
    ({"trusted_header": "CF-Connecting-IP"}, {"cf_connecting_ip": "{tag}"}, "192.0.2.1"),
    ({"trusted_header": "CF-Connecting-IP", "trusted_proxies": ["::1"]}, CLOUDFLARE, "192.0.2.1"),
    ({"ipv6_prefix": 48}, {"peer": "2001:db8:1:2::3"}, "2001%3Adb8%3A1%3A%3A/48"),
]


def test_whose_address_counts(site, server):
    for options, request, address in ADDRESSES:
        server.call("FLUSHALL")
        site.limit("total 1", **options)
        site.get(**request)
        assert server.redis.keys() == [f"http:address:{address}".encode()], options


def test_a_key_of_your_own_can_group_a_network(site):
    site.limit("total 1", key=lambda request: f"{request.path}:{request.network}")
    statuses = [site.get(peer=f"2001:db8::{number}").status for number in range(50)]
    assert statuses == [200] + [429] * 49


@pytest.mark.parametrize("address", ["203.0.113.9", "::ffff:203.0.113.9", " 2001:DB8::9 "])
def test_an_address_can_be_banned(site, server, address):
    site.limit("9/s")
    server.call("CL.SUSPEND", address_key(address), "1d")
    assert [site.get(peer=peer).status for peer in [address, "192.0.2.1"]] == [429, 200]


def test_a_secret_key_is_hashed(site, server):
    site.limit("total 1", key=lambda request: request.headers.get("x-key"), hash_key=True)
    assert site.statuses(2, x_key="secret") == [200, 429] and site.statuses(1) == [200]
    digest = hashlib.sha256(b"secret").hexdigest()[:32]
    assert set(server.redis.keys()) == {f"http:{digest}".encode(), b"http:address:192.0.2.1"}


def test_the_older_header_style(site):
    site.limit("@free-plan fixed 100/d and fixed 5/h", header_style="draft-8")
    headers = site.get().headers
    assert headers["ratelimit"] == '"free_plan";r=4;t=3600, "free_plan_2";r=99;t=86400'
    assert headers["ratelimit-policy"] == '"free_plan";q=5;w=3600, "free_plan_2";q=100;w=86400'


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"header_style": "newest"}, "header_style must be one of"),
        ({"trusted_header": "X-Real-IP:"}, "name of a header"),
        ({"ipv6_prefix": 129}, "from 0 to 128"),
        ({"trusted_hops": "2"}, "trusted_hops must be a whole number"),
        ({"only_failures": [401]}, "function of the status"),
        ({"on_refusal": "slow down"}, "on_refusal must be a function"),
    ],
)
def test_a_bad_option(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        wsgi.RateLimitMiddleware(None, Weir.from_url("redis://127.0.0.1:1"), "1/s", **options)


def test_a_500_does_not_wait_for_its_background_task(server):
    async def main():
        was_sent = asyncio.Event()

        async def send(message):
            if message["type"] == "http.response.body":
                was_sent.set()

        app = Response(status_code=500, background=BackgroundTask(was_sent.wait))
        async with AsyncWeir.from_url(server.url, timeout=20) as weir:
            limited = asgi.RateLimitMiddleware(app, weir, "1/s")
            scope = {"type": "http", "path": "/", "headers": []}
            await asyncio.wait_for(limited(scope, None, send), 20)
        return was_sent.is_set()

    assert asyncio.run(main())


def test_a_body_that_is_dropped_unclosed_gives_up_its_slot(server):
    with Weir.from_url(server.url, timeout=20) as weir:
        limited = wsgi.RateLimitMiddleware(WsgiResponse("hello"), weir, "concurrent 1")
        body = limited({"REQUEST_METHOD": "GET"}, lambda *_: None)
        assert server.used("http:address:") == 1
        del body
        gc.collect()
        eventually(lambda: server.used("http:address:") == 0, 10)
