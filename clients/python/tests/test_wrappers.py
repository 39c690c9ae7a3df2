"""Headers, the decorator, and the corners of the middleware."""

import asyncio

import pytest

from weir_client import AsyncWeir, Refused, Weir, asgi, key_for, wsgi


@pytest.fixture
def weir(server):
    with Weir.from_url(server.url, timeout=20) as weir:
        yield weir


def test_headers_list_each_enforced_rule_with_the_tightest_first(weir):
    limits = {"k": "10/h and 2/d shadow", "trial": "total 3", "experiment": "1/h shadow"}
    decision = weir.take(limits)
    hourly, _, total, _ = (rule.text for rule in decision.rules)
    assert decision.headers() == {
        "X-RateLimit-Limit": "3",
        "X-RateLimit-Remaining": "2",
        "RateLimit-Policy": f'"{total}";q=3, "{hourly}";q=10;w=3600',
        "RateLimit": f'"{total}";a=2, "{hourly}";a=9;w=360',
    }


def test_headers_promise_nothing_that_is_not_so(weir):
    assert weir.take("off", "off").headers() == {}
    assert weir.take("trial", "1/h shadow").headers() == {}
    assert "Retry-After" not in weir.take("k", "1/h", cost=2).headers()
    huge = weir.take("huge", f"total {10**15}").headers()
    assert huge["RateLimit-Policy"].endswith(";q=999999999999999")
    assert weir.take("b", "10/s burst=100").headers()["RateLimit-Policy"].endswith(";q=100;w=10")

    weir.suspend("banned", 600)
    banned = weir.take("banned", "10/100ms").headers()
    assert banned["X-RateLimit-Remaining"] == "0"
    assert banned["RateLimit"].endswith(f";a=0;w={banned['Retry-After']}")
    assert banned["RateLimit-Policy"].endswith(";q=100;w=1")


def test_different_parts_never_make_the_same_key():
    parts = [("a:b",), ("a", "b"), ("a%3Ab",), ("\ud800",), (b"\xff",), ("x" * 999,), ("x" * 998,)]
    assert len({key_for("user", *each) for each in parts}) == len(parts)
    assert key_for("{shop}:user", "{a}\r\n", 7) == "{shop}:user:%7Ba%7D%0D%0A:7"
    with pytest.raises(TypeError, match="NoneType"):
        key_for("user", None)


def test_the_decorator_takes_by_the_arguments(weir, server):
    @weir.limit("total 5", key=lambda user, pages: user, cost=lambda user, pages: pages, prefix="p")
    def render(user, pages):
        return pages

    assert render("ada", 4) == render("bob", pages=4) == 4
    with pytest.raises(Refused):
        render("ada", 2)
    assert (server.used("p:ada"), render.__name__) == (4, "render")


def test_the_decorator_can_wait_its_turn(server):
    weir = AsyncWeir.from_url(server.url, timeout=20)

    @weir.limit("1/50ms", block=30)
    async def fetch(page):
        return page

    async def main():
        async with weir:
            return await asyncio.gather(*map(fetch, range(4)))

    assert asyncio.run(main()) == [0, 1, 2, 3]


def test_a_client_of_the_wrong_style_is_rejected(weir, server):
    awaiting = AsyncWeir.from_url(server.url)
    with pytest.raises(TypeError, match="use AsyncWeir"):
        weir.limit("1/s")(asyncio.sleep)
    with pytest.raises(TypeError, match="use Weir"):
        awaiting.limit("1/s")(print)
    with pytest.raises(TypeError, match="needs AsyncWeir, not Weir"):
        asgi.RateLimitMiddleware(None, weir, "1/s")
    with pytest.raises(TypeError, match="a list, not one string"):
        wsgi.RateLimitMiddleware(None, weir, "1/s", exempt="/health")


def test_websockets_are_limited_and_the_lifespan_is_not(server):
    seen = []

    async def app(scope, receive, send):
        seen.append(scope["type"])

    async def send(message):
        seen.append(message["type"])

    async def plan(request):
        return "total 1"

    async def main():
        async with AsyncWeir.from_url(server.url, timeout=20) as weir:
            limited = asgi.RateLimitMiddleware(app, weir, plan)
            for kind in ["websocket", "websocket", "lifespan"]:
                await limited({"type": kind, "path": "/", "headers": []}, None, send)

    asyncio.run(main())
    assert seen == ["websocket", "websocket.close", "lifespan"]


def test_stacked_middleware_behind_a_proxy_on_a_unix_socket(weir, server):
    @weir.limit("total 1")
    def app(environ, start_response):
        start_response("200 OK", [])
        return []

    inner = wsgi.RateLimitMiddleware(app, weir, "total 5", trusted_proxies=["unix"])
    outer = wsgi.RateLimitMiddleware(inner, weir, "total 9", key=lambda _: "all", prefix="site")
    responses = []
    for _ in range(2):
        environ = {"REQUEST_METHOD": "GET", "HTTP_X_FORWARDED_FOR": "203.0.113.7"}
        outer(environ, lambda status, headers, error: responses.append((status[:3], headers)))

    assert [status for status, _ in responses] == ["200", "429"]
    names = [name for name, _ in responses[0][1]]
    assert (names.count("X-RateLimit-Limit"), names.count("RateLimit")) == (1, 2)
    assert (server.used("http:address:203.0.113.7"), server.used("site:all")) == (2, 2)


def test_an_outage_that_would_raise_is_answered_with_503(weir, server):
    server.kill()
    statuses = []
    limited = wsgi.RateLimitMiddleware(None, weir, "1/s")
    body = limited({"REQUEST_METHOD": "GET"}, lambda status, *_: statuses.append(status))
    assert (statuses, body) == (["503 Service Unavailable"], [b"Service Unavailable\n"])


@pytest.mark.parametrize(
    ("limit", "policy"),
    [("100/s burst=10", "q=100;w=1"), ("100/m burst=10", "q=10;w=6"), ("3/1500ms", "q=4;w=2")],
)
def test_the_policy_header_gives_the_true_rate(weir, limit, policy):
    assert weir.take("k", limit).headers()["RateLimit-Policy"].endswith(f'";{policy}')


def test_the_decorator_awaits_an_async_key(weir, server):
    async def name_of(user):
        return user.lower()

    async def main():
        async with AsyncWeir.from_url(server.url, timeout=20) as awaiting:
            return await awaiting.limit("total 5", key=name_of, prefix="p")(name_of)("ADA")

    assert (asyncio.run(main()), server.used("p:ada")) == ("ada", 1)
    with pytest.raises(TypeError, match="needs AsyncWeir"):
        weir.limit("1/s", key=name_of)(print)
