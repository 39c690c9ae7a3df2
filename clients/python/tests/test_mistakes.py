"""A mistake raises an error that names it, even where an outage would be allowed through."""

import pytest
from redis import CredentialProvider

from weir_client import CommandError, Denied, ModuleMissing, Weir


def test_a_bad_limit_or_a_foreign_key(connect, server):
    weir = connect(server.url, on_error="allow")
    server.call("LPUSH", "list", "item")
    for _ in range(5):
        with pytest.raises(CommandError, match="bad limit '100/60'"):
            weir.take("k", "100/60")
    with pytest.raises(CommandError, match="WRONGTYPE"):
        weir.take("list", "1/s")
    with pytest.raises(CommandError, match="bad limit"):
        weir.prefetch("k", "plenty").take()
    with pytest.raises(CommandError, match="bad limit"), weir.hold("k", "plenty"):
        pytest.fail("the block ran")
    assert not weir.take("k", "1/s").degraded


def test_a_missing_module(connect, start):
    weir = connect(start(module=False).url, on_error="allow")
    with pytest.raises(ModuleMissing, match="doesn't know CL.TAKE: load the Weir .*module=False"):
        weir.take("k", "1/s")


def test_a_denied_command_or_login(connect, server):
    server.call("ACL", "SETUSER", "app", "on", ">p@ss", "~*", "+cl.peek")
    address = server.url.removeprefix("redis://")
    weir = connect(f"redis://app:p%40ss@{address}", on_error="allow")
    assert weir.peek("k", "1/s")
    with pytest.raises(Denied, match="cl.take"):
        weir.take("k", "1/s")

    server.call("CONFIG", "SET", "requirepass", "secret")
    for url in [f"redis://app:wrong@{address}", server.url]:
        stranger = connect(url, on_error="allow")
        for _ in range(5):
            with pytest.raises(Denied):
                stranger.take("k", "1/s")
        with pytest.raises(Denied):
            stranger.take(dict.fromkeys("abc", "1/s"))


def test_a_bad_login_option(connect, server):
    class Vault(CredentialProvider):
        def get_credentials(self):
            raise KeyError("no such secret")

        async def get_credentials_async(self):
            return self.get_credentials()

    with pytest.raises(Denied, match="no such secret"):
        connect(server.url, on_error="allow", credential_provider=Vault()).take("k", "1/s")
    with pytest.raises(TypeError, match="password must be text"):
        connect(server.url, on_error="allow", password=["secret"]).take("k", "1/s")


@pytest.mark.parametrize("password", ["se/cret", "secret?", "secret#"])
def test_an_error_quotes_no_part_of_a_password(password):
    with pytest.raises(ValueError, match="In a password, write") as error:
        Weir.from_url(f"redis://:{password}@127.0.0.1")
    assert "cret" not in str(error.value)


def test_the_longest_durations_work(connect, server):
    ten_years = 3653 * 86_400
    assert connect(server.url, timeout=ten_years).take("k", "1/s", block=ten_years - 1)


def test_a_clusters_url_may_name_a_lone_server(connect, server):
    assert connect(server.url.replace("redis", "redis+cluster")).take("k", "1/s")


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda weir: weir.take("k"), "a limit must be text"),
        (lambda weir: weir.take(None, "1/s"), "a key must be str"),
        (lambda weir: weir.take({}), "at least one key"),
        (lambda weir: weir.take({"k": "1/s"}, "2/s"), "no other limit"),
        (lambda weir: weir.take({"k": "1/s", b"k": "1/s"}), "twice"),
        (lambda weir: weir.take({"k": "1/s"}, cost={"j": 1}), "'j', which is not a key"),
        (lambda weir: weir.take({"j": "1/s", "k": "1/s"}, partial=True), "single key"),
        (lambda weir: weir.take("k", "1/s", cost=0.5), "cost must be a whole number"),
        (lambda weir: weir.take("k", "1/s", cost=-1), "cost must be 0 or more"),
        (lambda weir: weir.take("k", "1/s", block=True), "block must be a number of seconds"),
        (
            lambda weir: weir.take("k", "1/s", block=float("inf")),
            "block must be .* at most ten years",
        ),
        (lambda weir: weir.take("k", "1/s", block=1e12), "block must be .* at most ten years"),
        (lambda weir: weir.hold("k", "1/s", ttl="1m"), "ttl must be a number of seconds"),
        (lambda weir: weir.prefetch("k", "1/s", max_age=0), "max_age must be above 0"),
        (lambda weir: weir.prefetch("k", "1/s").take(-1), "cost must be 0 or more"),
        (lambda weir: weir.settle(["j", "k"], "id", {"j": 1}), "no cost for the key 'k'"),
        (lambda weir: weir.incr(None), "NoneType"),
    ],
)
def test_a_bad_argument(connect, server, call, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        call(connect(server.url, on_error="allow"))
    assert server.redis.keys() == []


@pytest.mark.parametrize(
    ("url", "options", "complaint"),
    [
        ("127.0.0.1:6379", {}, "must start with one of redis://"),
        ("redis://127.0.0.1,127.0.0.2", {}, "several hosts need"),
        ("redis://127.0.0.1/cache", {}, "database in the URL must be a number"),
        ("redis+sentinel://127.0.0.1", {}, "needs the service's name"),
        ("redis://127.0.0.1", {"on_error": "ignore"}, "on_error must be one of"),
        ("redis://127.0.0.1", {"timeout": 0}, "timeout must be"),
        ("redis://127.0.0.1", {"local_share": 2}, "local_share must be"),
        ("redis://127.0.0.1", {"local_unseen": "maybe"}, "local_unseen must be one of"),
        ("redis://127.0.0.1", {"max_connections": -1}, "max_connections must be"),
        ("redis://127.0.0.1", {"timout": 1}, "timout"),
        ("rediss://127.0.0.1", {"ssl_ca_certs": "mistyped.crt"}, "ssl_ca_certs .* No such file"),
        ("rediss://127.0.0.1", {"ssl_certfile": __file__}, "no private key in PEM form"),
        ("rediss://127.0.0.1", {"ssl_ciphers": "ALL"}, "no option 'ssl_ciphers'"),
        ("redis://127.0.0.1?client_name=app", {}, "no option 'client_name'"),
        ("redis://127.0.0.1", {"ssl_ca_certs": "ca.crt"}, "'ssl_ca_certs' for redis://"),
    ],
)
def test_a_bad_setting_raises_before_anything_connects(url, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        Weir.from_url(url, **options)
