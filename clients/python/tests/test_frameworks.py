"""Django, and the corners of FastAPI, over real HTTP."""

import os

import httpx
import pytest

from servers import eventually, free_port, is_listening


@pytest.fixture(params=["wsgi", "asgi"])
def django(request, python, serve, server):
    if request.param == "asgi":
        yield serve("asgi", "django_site:asgi", server.url)
        return
    port = free_port()
    python("django_site.py", env=os.environ | {"REDIS_URL": server.url, "PORT": str(port)})
    eventually(lambda: is_listening(port), 60)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as http:
        yield http


def check_that_a_stream_keeps_its_slot(http, server):
    server.call("FLUSHALL")
    server.call("CL.POLICY", "SET", "site", "concurrent 1")
    assert [http.get("/left").text for _ in range(5)] == ["0"] * 5
    with http.stream("GET", "/stream") as stream:
        lines = stream.iter_lines()
        assert next(lines) == "more"
        assert http.get("/left").status_code == 429
    eventually(lambda: http.get("/left").status_code == 200, 8)


def test_django(django, server):
    first = django.get("/left?user=ada")
    assert (first.text, first.headers["X-RateLimit-Remaining"]) == ("8", "8")
    assert [django.get("/left?user=ada").status_code for _ in range(9)] == [200] * 8 + [429]

    assert django.get("/report").status_code == 200
    refused = django.get("/report")
    assert refused.status_code == 429 and "Retry-After" in refused.headers

    tries = [django.get(f"/login?{word}") for word in ["right", "right", "wrong", "right"]]
    assert [response.status_code for response in tries] == [200, 200, 401, 429]
    assert tries[0].headers["RateLimit-Policy"] == '"fixed 1/1h";q=1;w=3600, "total 9";q=9'

    check_that_a_stream_keeps_its_slot(django, server)
    server.kill()
    assert django.get("/left").status_code == 503


def test_fastapi_with_a_mounted_application_under_a_root_path(serve, server):
    http = serve("asgi", "small_apps:mounted", server.url, "--root-path", "/api")
    assert http.get("/health").status_code == 200 and server.redis.keys() == []
    assert http.get("/left").json() == 98

    assert http.get("/inner/report").status_code == 200
    refused = http.get("/inner/report")
    assert (refused.status_code, refused.json()) == (429, {"rule": "fixed 1/1h"})
    assert "Retry-After" in refused.headers
    broken = http.get("/inner/broken", headers={"Connection": "close"})
    assert (broken.status_code, broken.text) == (500, "Internal Server Error")

    check_that_a_stream_keeps_its_slot(http, server)
