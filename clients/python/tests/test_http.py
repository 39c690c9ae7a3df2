"""FastAPI, Flask, slowapi and Flask-Limiter applications, over real HTTP."""

import httpx
import pytest
from pytest import approx


def statuses(http, count, path="/", method="GET", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return [http.request(method, path, headers=headers).status_code for _ in range(count)]


@pytest.fixture(params=[("asgi", "apps:fastapi"), ("wsgi", "apps:flask()")], ids=["asgi", "wsgi"])
def http(request, serve, server):
    return serve(*request.param, server.url)


def test_the_middleware_limits_by_the_request_and_survives_an_outage(http, server):
    first = http.get("/")
    name = first.headers["RateLimit"].partition(";")[0]
    assert "hello" in first.text and "Retry-After" not in first.headers
    assert first.headers["RateLimit-Policy"] == f"{name};q=3;w=3600"
    assert first.headers["RateLimit"] == f"{name};a=2;w=3600"
    legacy = [first.headers[f"X-RateLimit-{part}"] for part in ("Limit", "Remaining", "Reset")]
    assert legacy == ["3", "2", "3600"]

    assert statuses(http, 3) == [200, 200, 429]
    refused = http.get("/")
    assert refused.text == "Too Many Requests\n"
    assert int(refused.headers["Retry-After"]) == approx(3600, abs=60)
    assert ";a=0;" in refused.headers["RateLimit"]

    assert statuses(http, 2, method="POST", x_user="ada") == [200, 429]
    assert statuses(http, 5, x_user="bob", x_partner="yes") == [200] * 5
    assert statuses(http, 5, "/health") == [200] * 5
    assert "RateLimit" not in http.get("/health").headers

    assert statuses(http, 2, "/report?topic=sales") == [200, 429]
    assert "Retry-After" in http.get("/report?topic=sales").headers
    assert statuses(http, 1, "/report?topic=costs") == [200]

    server.kill()
    assert statuses(http, 5) == [200] * 5


def test_callers_choose_neither_their_address_nor_a_hash_tag(http, server):
    def key_of(client, **headers):
        server.call("FLUSHALL")
        assert statuses(client, 1, **headers) == [200]
        [key] = server.redis.keys()
        return key.decode()

    assert key_of(http, x_forwarded_for="203.0.113.7") == "http:address:127.0.0.1"
    assert key_of(http, x_user="{site}") == "http:%7Bsite%7D"
    assert key_of(http, x_user="address:127.0.0.1") == "http:address%3A127.0.0.1"
    assert len(key_of(http, x_user="x" * 5000)) < 100

    transport = httpx.HTTPTransport(local_address="127.0.0.2")
    with httpx.Client(base_url=http.base_url, transport=transport, trust_env=False) as proxy:
        for forwarded, address in [
            ("198.51.100.1, 203.0.113.7, 10.1.2.3", "203.0.113.7"),
            ("203.0.113.7:4711", "203.0.113.7"),
            ("::ffff:203.0.113.7", "203.0.113.7"),
            ("[2001:db8::1]:4711", "2001%3Adb8%3A%3A/64"),
            ("64:ff9b::192.0.2.1", "192.0.2.1"),
            ("64:ff9b::192.0.2.2", "192.0.2.2"),
            ("64:ff9b:1::192.0.2.1", "64%3Aff9b%3A1%3A%3Ac000%3A201/128"),
            ("2001:0:4136:e378:8000:63bf:3fff:fdd2", "192.0.2.45"),
            ("203.0.113.7, {tag}", "127.0.0.2"),
        ]:
            assert key_of(proxy, x_forwarded_for=forwarded) == f"http:address:{address}"


@pytest.mark.parametrize("strategy", [{}, {"STRATEGY": "weir-gcra"}], ids=["default", "gcra"])
@pytest.mark.parametrize("app", [("asgi", "apps:slowapi"), ("wsgi", "apps:flask_limiter()")])
def test_an_application_on_limits_moves_with_an_import_and_a_url(serve, server, app, strategy):
    http = serve(*app, server.url, **strategy)
    assert http.get("/").headers["X-RateLimit-Remaining"] == "2"
    assert statuses(http, 3) == [200, 200, 429]
    wait = int(http.get("/").headers["Retry-After"])
    assert wait == approx(1200 if strategy else 3600, abs=60)
    assert server.calls("cl.take" if strategy else "cl.incr") == 5

    server.kill()  # The application's own fallback takes over.
    assert statuses(http, 4) == [200, 200, 200, 429]
