"""Lost replies, and servers that stall or die."""

import time

import pytest
from redis.backoff import NoBackoff
from redis.retry import Retry

from servers import eventually
from weir_client import NotReplicated, Refused, Unavailable

TIMEOUT = 0.4


def answered(weir, key="probe"):
    try:
        return not weir.peek(key, "1/s").degraded
    except Unavailable:
        return False


@pytest.fixture
def eager(connect, relay):
    """A client whose driver was told to retry everything."""
    url = f"{relay.url}?retry_on_timeout=true"
    weir = connect(url, timeout=TIMEOUT, retry=Retry(NoBackoff(), 10))
    eventually(lambda: answered(weir))
    return weir


@pytest.mark.parametrize(
    "call",
    [
        lambda weir: weir.take("k", "total 9"),
        lambda weir: weir.take("k", "total 9", id="forgotten at once", keep=0),
        lambda weir: weir.take("k", "total 9", id="forgotten in line", keep=3, block=30),
        lambda weir: weir.take({"k": "total 9", "j": "total 9"}),
        lambda weir: weir.prefetch("k", "total 9").take(),
    ],
)
def test_a_take_that_the_server_would_not_know_again_is_not_resent(eager, relay, server, call):
    relay.replies_to_cut, relay.cuts_start_with = 1, b"total"
    with pytest.raises(Unavailable) as outage:
        call(eager)
    assert outage.value.may_have_run
    assert eager.peek("k", "total 9").remaining == 8


def test_a_counter_is_not_resent(eager, relay, server):
    relay.replies_to_cut, relay.cuts_start_with = 1, b"ok"
    with pytest.raises(Unavailable):
        eager.incr("n")
    assert server.call("GET", "n") == b"1"


def test_calls_with_ids_survive_lost_replies_and_are_charged_once(connect, relay, server):
    weir = connect(relay.url)
    relay.replies_to_cut, relay.cuts_start_with = 1, b"total"
    assert weir.take("k", "total 9", id="order").reason == "replayed"
    relay.replies_to_cut, relay.cuts_start_with = 1, b"total"
    with weir.hold("k", "total 9", cost=5):
        relay.replies_to_cut, relay.cuts_start_with = 1, b"ok"
    assert (server.used("k"), server.calls("cl.take"), server.calls("cl.settle")) == (6, 4, 2)


def test_a_reply_that_never_comes_is_charged_once(eager, relay, server):
    # A silent relay would keep a new connection from opening, and the take from being sent at all.
    eventually(lambda: answered(eager, "k"))
    for id in [None, "order"]:
        relay.is_silent = True
        with pytest.raises(Unavailable) as outage:
            eager.take("k", "total 9", id=id)
        assert outage.value.id == id
        relay.is_silent = False
        eventually(lambda: answered(eager, "k"))
    assert eager.take("k", "total 9", id="order").reason == "replayed"
    assert server.used("k") == 2


@pytest.mark.parametrize("on_error", ["raise", "allow", "refuse", "local"])
def test_each_on_error_through_a_stall(connect, server, on_error):
    weir = connect(server.url, timeout=TIMEOUT, on_error=on_error, local_share=0.25)
    eventually(lambda: answered(weir))
    assert weir.take("another user", "fixed 20/h")

    outcomes, waits = [], []
    with server.stalled():
        for _ in range(50):
            started = time.monotonic()
            try:
                decision = weir.take("k", "fixed 20/h")
                assert decision.degraded
                outcomes.append(decision.allowed)
            except Unavailable:
                outcomes.append("raised")
            waits.append(time.monotonic() - started)

    expected = {
        "raise": ["raised"] * 50,
        "allow": [True] * 50,
        "refuse": [False] * 50,
        "local": [True] * 5 + [False] * 45,
    }
    assert outcomes == expected[on_error]
    assert max(waits) < TIMEOUT + 2
    eventually(lambda: answered(weir))
    # Only the first call was sent, since no new connection was answered. It ran once.
    eventually(lambda: server.used("k") >= 1)
    assert weir.take("k", "fixed 20/h").remaining == 18


def test_a_client_recovers_from_a_restart_without_being_called(connect, server, caplog):
    weir = connect(server.url, on_error="refuse")
    assert weir.take("k", "9/h")
    server.kill()
    assert [weir.take("k", "9/h").reason for _ in range(5)] == ["unavailable"] * 5
    server.start()
    eventually(lambda: "answers again" in caplog.text)
    eventually(lambda: weir.take("k", "9/h"))


def test_a_connection_that_the_server_closed_while_idle_costs_no_call(weir, server):
    assert weir.take("k", "total 9")
    assert server.call("CLIENT", "KILL", "TYPE", "normal") >= 1
    time.sleep(0.1)
    assert weir.take("k", "total 9").remaining == 7


def test_a_server_that_is_full_or_demoted_is_an_outage(connect, start):
    server = start()
    weir = connect(server.url, on_error="allow")
    assert not weir.take("old", "9/h").degraded
    server.call("CONFIG", "SET", "maxmemory", 1)
    assert all(weir.take("new", "9/h").degraded for _ in range(5))
    assert not weir.take("old", "9/h").degraded
    server.call("CONFIG", "SET", "maxmemory", 0)
    server.call("REPLICAOF", "127.0.0.1", start().port)
    assert weir.take("old", "9/h").degraded


@pytest.mark.parametrize("on_error", ["allow", "local"])
def test_stock_and_holds_never_fail_open(connect, server, on_error):
    weir = connect(server.url, on_error=on_error, local_share=1)
    weir.set_stock("seats", 100)
    for limit in ["stock", "@sale STOCK"]:
        assert weir.take("seats", limit)
    assert weir.take("k", "@stock 100/h")
    server.kill()

    assert weir.take("k", "@stock 100/h")
    assert not weir.take("seats", "stock") and not weir.take("seats", "@sale STOCK")
    assert not weir.take("seats", "stock;")
    assert not weir.take({"k": "@stock 100/h", "seats": "stock"})
    assert not weir.prefetch("seats", "stock").take()
    assert not weir.take("k", "@stock 100/h", hold=60)
    with pytest.raises(Refused) as refusal, weir.hold("k", "@stock 100/h"):
        pytest.fail("the block ran")
    assert refusal.value.decision.degraded
    with pytest.raises(Unavailable):
        weir.take("k", "@stock 100/h", wait_for_replicas=1)


def test_local_limits_follow_the_rules_last_seen(connect, server):
    weir = connect(server.url, on_error="local", local_share=0.5)
    weir.set_policy("api", "100/h and fixed 8/d and 2/w shadow")
    weir.set_override("partner", "total 20")
    weir.set_override("friend", "off")
    for key in ["user", "partner", "friend"]:
        weir.take(key, "@api 2/h")
    weir.take("quick", "2/500ms")
    weir.throttle("old", 3, 4, 3600)
    server.kill()

    def allowed(key):
        return sum(weir.take(key, "@api 2/h").allowed for _ in range(30))

    assert weir.peek("user", "@api 2/h", cost=4) and not weir.peek("user", "@api 2/h", cost=5)
    assert list(map(allowed, ["user", "newcomer", "partner", "friend"])) == [4, 4, 9, 30]
    assert not weir.take({"spared": "@api 2/h", "user": "@api 2/h"})
    assert weir.take("spared", "@api 2/h", cost=9, partial=True).granted == 4
    assert sum(weir.throttle("old", 3, 4, 3600).allowed for _ in range(9)) == 2
    assert weir.take("user", "@never_seen").reason == "unavailable"

    eventually(lambda: not weir.take("quick", "2/500ms"))
    time.sleep(weir.peek("quick", "2/500ms").retry_after + 0.001)
    assert weir.take("quick", "2/500ms")


def test_a_local_limit_is_a_share_of_the_rule_and_not_of_one_keys_state(connect, server):
    weir = connect(server.url, on_error="local", local_share=0.1)
    weir.credit("vip", "fixed 100/d", 1_000_000)
    weir.suspend("banned", 86_400)
    weir.take("spent", "total 100", cost=100)
    for key, limit in [("vip", "fixed 100/d"), ("banned", "1/h burst=1000")]:
        weir.take(key, limit)
    server.kill()

    assert weir.peek("anyone", "fixed 100/d").limit == 10
    assert weir.take("anyone", "1/h burst=1000", cost=100)
    assert weir.take("anyone", "1/h burst=1000").retry_after == pytest.approx(36_000, abs=60)
    assert not weir.take("spent", "total 100") and weir.take("unseen", "total 100").remaining == 9


def test_waiting_for_a_replica_confirms_only_what_it_has(connect, start):
    primary = start()
    replica = start(f"replicaof 127.0.0.1 {primary.port}")
    eventually(replica.follows_its_primary)
    patient = connect(primary.url)
    patient.set_stock("seats", 9)
    with patient.hold("seats", "stock", wait_for_replicas=1):
        assert replica.used("seats") == 1

    with replica.stalled():
        with pytest.raises(NotReplicated) as first:
            connect(primary.url, timeout=TIMEOUT).take("seats", "stock", wait_for_replicas=1)
        # On a new connection the repeat writes nothing, and a bare WAIT would confirm it.
        fresh = connect(primary.url, timeout=TIMEOUT)
        with pytest.raises(NotReplicated):
            fresh.take("seats", "stock", id=first.value.id, wait_for_replicas=1)

    repeat = patient.take("seats", "stock", id=first.value.id, wait_for_replicas=1)
    assert (repeat.reason, replica.used("seats")) == ("replayed", 2)


def test_a_credit_that_the_server_would_not_know_again_is_not_resent(eager, relay):
    relay.replies_to_cut, relay.cuts_start_with = 1, b"ok"
    with pytest.raises(Unavailable):
        eager.credit("wallet", "total 0", 5, id="forgotten at once", keep=0)
    assert eager.peek("wallet", "total 0").limit == 5


def test_local_unseen_decides_for_a_name_that_the_process_never_saw(connect, server):
    weir = connect(server.url, on_error="local", local_unseen="allow")
    assert weir.take("k", "fixed 20/h")
    server.kill()
    assert all(weir.take("k", "@new") for _ in range(5)) and not weir.take("seats", "stock")
    both = {"new": "@new", "k": "fixed 20/h"}
    assert [weir.take(both).allowed for _ in range(3)] == [True, True, False]
