"""The programs in examples/, on a working server and in an outage."""

import ast
import os

import httpx
import pytest

from servers import ROOT, eventually, free_port, is_listening

EXAMPLES = ROOT / "examples"


@pytest.fixture
def launch(python):
    def launch(name, url, **environment):
        environment = os.environ | environment | {"REDIS_URL": url}
        return python(EXAMPLES / f"{name}.py", env=environment)

    return launch


def lines(process):
    output = process.stdout.read().splitlines()
    assert process.wait() == 0
    return output


def test_a_limited_fastapi_application_takes_six_lines(serve, server):
    source = (EXAMPLES / "middleware.py").read_text()
    _, *statements = ast.parse(source).body
    assert sum(it.end_lineno - it.lineno + 1 for it in statements) <= 6
    http = serve("asgi", "middleware:app", server.url, PYTHONPATH=str(EXAMPLES))
    assert http.get("/docs").headers["X-RateLimit-Remaining"] == "99"
    eventually(lambda: http.get("/docs").status_code == 429)


@pytest.mark.parametrize("layout", ["server", "cluster"])
def test_the_gateway_spares_the_other_limits(launch, request, layout):
    backend, port = request.getfixturevalue(layout), free_port()
    launch("gateway", backend.url, PORT=str(port))
    eventually(lambda: is_listening(port))

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as http:

        def get(user):
            return http.get("/", headers={"X-User": user})

        assert [get("a").headers["X-RateLimit-Remaining"] for _ in range(5)] == list("43210")
        for _ in range(30):
            refused = get("a")
            assert refused.status_code == 429 and "Retry-After" in refused.headers
        assert get("b").status_code == 200
        if layout == "server":
            backend.kill()
            assert [get("c").status_code for _ in range(2)] == [200, 429]


def test_the_flash_sale_edits_its_carts_through_lost_replies(launch, server, relay, start):
    replica = start(f"replicaof 127.0.0.1 {server.port}")
    eventually(replica.follows_its_primary)
    relay.replies_to_cut, relay.cuts_start_with = 4, b"stock"  # The first cart's grant.
    assert lines(launch("flash_sale", relay.url)) == [
        *["ada held", "ada too many for one buyer", "bo not enough left"],
        *["ada held", "bo held", "ada bought", "bo walked away"],
    ]
    sold = [replica.used(f"{{sale}}:stock:{item}") for item in ["hat", "mug", "shirt"]]
    assert (sold, relay.replies_to_cut) == ([1, 2, 1], 0)


def test_the_token_proxy_pays_for_what_it_used(launch, server):
    *served, last = lines(launch("token_proxy", server.url))
    assert served == ["read 3 of 3 words", "read 25 of 25 words", "read 12 of 40 words"]
    assert last == "cut off after 30 words: limited"


def test_the_login_locks(launch, server):
    wrong = [f"wrong; {left} left" for left in (2, 1, 0)]
    expected = [wrong[0], "welcome", *wrong, "locked for 30 minutes"]
    assert lines(launch("login", server.url)) == expected


def test_no_crawler_goes_before_its_turn(launch, server):
    times = [int(line.split()[2]) for line in lines(launch("crawler", server.url))]
    assert len(times) == 8 and all(ms >= turn * 100 - 1 for turn, ms in enumerate(times))


def test_a_hot_key_keeps_its_limit_when_prefetched_or_split(launch, server, cluster):
    [line] = lines(launch("hot_key_prefetch", server.url))
    assert 2250 <= int(line.split()[0]) == server.used("site") <= 2500
    assert server.calls("cl.take") < 500
    assert lines(launch("hot_key_shards", cluster.url)) == ["300 of 1000 allowed, over 3 shards"]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("flash_sale", "bo walked away"),
        ("hot_key_shards", "300 of 1000 allowed, over 3 shards"),
        ("login", "locked for 30 minutes"),
        ("token_proxy", "cut off after 30 words: limited"),
    ],
)
def test_an_example_needs_no_server(python, name, line):
    environment = {it: value for it, value in os.environ.items() if it != "REDIS_URL"}
    assert lines(python(EXAMPLES / f"{name}.py", env=environment))[-1] == line


def test_plain_redis(launch, server):
    *allowed, refused = lines(launch("plain_redis", server.url))
    assert allowed == ["allowed; 1 left", "allowed; 0 left"] and refused.startswith("refused; ")


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("login", "try again shortly"),
        ("hot_key_prefetch", "10000 of 10000 allowed"),
        ("plain_redis", "allowed, unchecked"),
    ],
)
def test_an_outage(launch, server, name, line):
    server.kill()
    assert set(lines(launch(name, server.url))) == {line}
