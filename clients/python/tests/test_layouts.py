"""Sentinel, Cluster, TLS and Unix sockets."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from servers import Cluster, eventually, make_certificate, start_with_tls
from weir_client import FOREVER, CommandError, Denied, Refused, Unavailable


@contextmanager
def repeating(call, threads=3):
    """Makes the call over and over while the block runs, and yields the list of results."""
    results, stop = [], threading.Event()

    def repeat():
        while not stop.wait(0.002):
            results.append(call())

    with ThreadPoolExecutor(threads) as pool:
        workers = [pool.submit(repeat) for _ in range(threads)]

        def more(count=20):
            goal = len(results) + count
            eventually(lambda: len(results) >= goal or any(it.done() for it in workers), 60)

        try:
            more()
            yield results, more
            more()
        finally:
            stop.set()
        for worker in workers:
            worker.result()


def sell(weir):
    """Sells one seat however long it takes, as the manual says to."""
    id = None
    while True:
        try:
            return weir.take("seats", "stock", id=id, wait_for_replicas=1)
        except Unavailable as outage:
            id = outage.id
            time.sleep(0.05)


def test_sentinel_through_a_failover_loses_and_doubles_no_confirmed_sale(connect, start):
    primary = start()
    heir = start(f"replicaof 127.0.0.1 {primary.port}")
    spare = start(f"replicaof 127.0.0.1 {primary.port}", "replica-priority 0")
    eventually(lambda: heir.follows_its_primary() and spare.follows_its_primary())
    sentinel = start(
        f"sentinel monitor shop 127.0.0.1 {primary.port} 1",
        "sentinel down-after-milliseconds shop 1500",
        "sentinel failover-timeout shop 5000",
        sentinel=True,
    )
    eventually(lambda: len(sentinel.call("SENTINEL", "REPLICAS", "shop")) == 2)
    absent = start(sentinel=True)
    absent.kill()
    hosts = f"127.0.0.1:{absent.port},127.0.0.1:{sentinel.port}"
    with pytest.raises(ValueError, match='watches no group named "other"'):
        connect(f"redis+sentinel://{hosts}/other", on_error="allow").take("k", "1/s")

    weir = connect(f"redis+sentinel://{hosts}/shop", timeout=2)
    weir.set_stock("seats", 1_000_000)
    idle = connect(f"redis+sentinel://{hosts}/shop")
    assert idle.take("k", "total 9", wait_for_replicas=2)
    with weir.hold("pool", "concurrent 1"):
        with repeating(lambda: sell(weir)) as (sales, more):
            # Only the replica that can be promoted may confirm the last sales.
            with spare.stalled():
                more()
                primary.kill()
            more()
        assert heir.used("pool") == 1
    assert all(sales) and heir.used("seats") == len(sales)
    assert heir.used("pool") == 0
    assert idle.take("k", "total 9").remaining == 7


def test_resharding_under_load_loses_no_count_and_fails_no_call(connect, cluster):
    weir = connect(cluster.url)
    pair = {"{a}1": "total 1000000", "{a}2": "total 1000000"}

    def work():
        with weir.hold(pair):
            return weir.take("{a}3", "total 1000000")

    with repeating(work) as (results, more):
        for _ in range(3):
            with cluster.moving("{a}") as move:
                move("{a}3", "{a}1")
                time.sleep(0.05)  # The pair is now on two nodes, which gets TRYAGAIN.
                move("{a}2")
                more()  # Now every call gets ASK.
            more()
    assert all(results)
    assert [cluster.used(f"{{a}}{n}") for n in (1, 2, 3)] == [len(results)] * 3


def test_a_waiter_follows_its_slot(connect, cluster):
    weir = connect(cluster.url)
    first = weir.take("{w}pool", "concurrent 1", hold=600)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(weir.take, "{w}pool", "concurrent 1", hold=600, block=60)
        for _ in range(3):
            eventually(cluster.owner("{w}").waiting)
            with cluster.moving("{w}"):
                pass
        eventually(cluster.owner("{w}").waiting)
        weir.release("{w}pool", first.id)
        assert waiter.result().reason == "ok"


def test_waiting_for_keys_in_several_slots(connect, cluster):
    weir = connect(cluster.url)
    limits = {"a": "1/100ms", "b": "1/300ms", "c": "total 9"}
    assert all(weir.take(limits, block=30) for _ in range(3))
    assert cluster.used("c") == 3


def test_a_cluster_outage_is_confined_to_its_shard_and_ends_with_the_failover(connect, start):
    cluster = Cluster(start, "cluster-require-full-coverage no")
    doomed = cluster.owner("b")
    assert doomed is cluster.nodes[0] and doomed is not cluster.owner("a")
    heir = cluster.add_replica(doomed)
    weir = connect(cluster.url, on_error="allow")
    for _ in range(2):
        assert weir.take("b", "total 9", id="order", wait_for_replicas=1).remaining == 8

    doomed.kill()
    assert all(weir.take("b", "total 9").degraded for _ in range(5))
    both = weir.take({"a": "total 9", "b": "total 9"})
    assert both and (both.parts["a"].degraded, both.parts["b"].degraded) == (False, True)
    heir.call("CLUSTER", "FAILOVER", "TAKEOVER")
    eventually(lambda: not weir.take("b", "total 9").degraded)
    assert heir.used("b") == 2


def test_keys_in_several_slots_are_given_back_on_a_refusal(connect, cluster):
    weir = connect(cluster.url)
    for number, narrow in enumerate("abc"):
        limits = {
            f"{{{tag}}}{number}": "total 2" if tag == narrow else "fixed 9/h" for tag in "abc"
        }
        assert weir.take(limits, cost=2) and not weir.peek(limits)
        refused = weir.take(limits)
        assert not refused and (refused.limit, refused.granted) == (2, 0)
        assert list(map(cluster.used, limits)) == [2, 2, 2]
        assert all(weir.holds(key).holds == [] for key in limits)


@pytest.mark.parametrize("on_error", ["raise", "allow"])
def test_stock_whose_settle_fails_across_slots_is_no_sale(connect, cluster, on_error):
    weir, first = connect(cluster.url, on_error=on_error), cluster.owner("b")
    weir.set_stock("b", 1)
    weir.suspend("a", FOREVER)
    with ThreadPoolExecutor() as pool:
        sale = pool.submit(weir.take, {"b": "stock", "a": "total 1"}, block=60)
        eventually(cluster.owner("a").waiting)
        first.call("CONFIG", "SET", "min-replicas-to-write", 1)
        try:
            weir.resume("a")
            failure = sale.exception()
        finally:
            first.call("CONFIG", "SET", "min-replicas-to-write", 0)
    if on_error == "raise":
        assert isinstance(failure, Unavailable) and failure.may_have_run
    else:
        assert not sale.result() and sale.result().degraded
    eventually(lambda: weir.stock("b").available == 1)
    assert weir.stock("b").sold == 0


def test_a_refused_call_charges_no_local_limit_in_another_slot(connect, start):
    cluster = Cluster(start, "cluster-require-full-coverage no")
    weir = connect(cluster.url, on_error="local", local_share=0.25)
    assert weir.take({"b": "100/d", "a": "3/d"})
    cluster.owner("b").kill()
    assert sum(weir.take({"b": "100/d", "a": "3/d"}).allowed for _ in range(50)) == 2
    assert weir.peek("b", "100/d").remaining == 23


def test_an_id_and_a_hold_reach_every_slot(connect, cluster):
    weir = connect(cluster.url)
    limits = {"a": "total 9", "b": "total 9", "c": "total 9"}
    assert [weir.take(limits, id="order").reason for _ in range(2)] == ["ok", "replayed"]
    with weir.hold(limits, cost=5) as hold:
        with pytest.raises(Refused), weir.hold(limits, cost={"a": 4}):
            pytest.fail("the block ran")
        hold.settle({"a": 2})
    assert list(map(cluster.used, limits)) == [3, 6, 6]

    with pytest.raises(CommandError, match="bad limit"):
        weir.take(limits | {"a": "plenty"})
    eventually(lambda: list(map(cluster.used, limits)) == [3, 6, 6])
    with pytest.raises(ValueError, match="common hash tag"):
        weir.incr_all({"x": (1, None), "y": (1, None)})


def test_keys_in_one_slot_take_one_call(connect, cluster):
    assert connect(cluster.url).take({"{u}:minute": "9/m", "{u}:day": "99/d"})
    owner = cluster.owner("{u}")
    assert (owner.calls("cl.mtake"), owner.calls("cl.take"), owner.calls("cl.settle")) == (1, 0, 0)


def test_node_commands_cover_the_cluster(connect, cluster):
    weir = connect(cluster.url)
    weir.set_policy("api", "total 1")
    keys = [f"user:{number}" for number in range(12)]
    assert len(set(map(cluster.owner, keys))) == 3
    assert sum(weir.take(key, "@api 9/s").allowed for key in keys * 2) == 12
    assert weir.stats()["api"].refused == len(weir.top(50)) == 12
    assert weir.delete_policy("api")


def test_tls_checks_both_certificates(connect, start, tmp_path):
    own, foreign = (make_certificate(tmp_path, name) for name in ["weir", "stranger"])
    server, url = start_with_tls(start, own)
    certificate = own["ssl_certfile"]
    assert connect(url, ssl_ca_certs=certificate, **own).take("k", "total 9")
    with pytest.raises(Denied, match="UnknownIssuer"):
        connect(url, on_error="allow", **own).take("k", "total 9")
    for identity in [{}, foreign]:
        weir = connect(url, on_error="allow", ssl_ca_certs=certificate, **identity)
        for _ in range(40):  # Now and then a write meets the server's reset before its alert.
            with pytest.raises(Denied, match="alert"):
                weir.take("k", "total 9")
    assert server.used("k") == 1


def test_tls_checks_the_host_unless_told_not_to(connect, start, tmp_path):
    root = make_certificate(tmp_path, "root")
    own = make_certificate(tmp_path, "weir", signed_by=root)
    _, url = start_with_tls(start, own, root)
    other_name = url.replace("127.0.0.1", "localhost")
    trust = {"ssl_ca_data": Path(root["ssl_certfile"]).read_text()}
    assert connect(url, **trust, **own).take("k", "total 9")
    with pytest.raises(Denied, match="not valid for name"):
        connect(other_name, **trust, **own).take("k", "total 9")
    assert connect(f"{other_name}?ssl_check_hostname=false", **trust, **own).take("k", "total 9")
    assert connect(other_name, ssl_cert_reqs=None, **own).take("k", "total 9")


def test_a_unix_socket_and_a_database(connect, start):
    server = start("unixsocket socket")
    server.call("PING")
    assert connect(f"unix://{server.folder}/socket?db=3").take("k", "total 9")
    assert connect(f"{server.url}/3").take("k", "total 9").remaining == 7
    assert connect(f"{server.url}/3/").take("k", "total 9").remaining == 6
    assert list(server.redis.info("keyspace")) == ["db3"]


def test_tls_follows_a_renewed_certificate(connect, start, tmp_path):
    own, in_use = (make_certificate(tmp_path, name) for name in ["weir", "expired"])
    _, url = start_with_tls(start, own)
    trust = {"ssl_ca_certs": own["ssl_certfile"]}
    weir = connect(url, **trust, **in_use)
    with pytest.raises(Denied):
        weir.take("k", "total 9")
    for name, path in own.items():
        shutil.copyfile(path, in_use[name])
    assert weir.take("k", "total 9")


@pytest.mark.parametrize(
    "first_call",
    [
        lambda weir: weir.take("a", "total 9"),
        lambda weir: weir.take({"a": "total 9", "b": "total 9"}),
        lambda weir: weir.release(["a", "b"], "order").reason == "unknown",
        lambda weir: [key for key, _ in weir.top()] == [b"{a}spent"],
    ],
)
def test_a_plain_url_may_name_a_node_of_a_cluster(connect, cluster, first_call):
    cluster.owner("a").call("CL.TAKE", "{a}spent", "total 0")
    weir = connect(cluster.owner("b").url)
    assert first_call(weir)
    assert weir.take({f"{{{tag}}}later": "total 9" for tag in "abc"})


def test_a_policy_is_shared_from_any_database(connect, server):
    weir = connect(f"{server.url}/1")
    weir.share("api", "total 4")
    assert weir.take("k", "@api 9/s").limit == 4 and weir.unshare("api")
    assert server.redis.info("keyspace")["db1"]["keys"] == 1 and not server.used("k")


def test_sentinels_that_know_nothing_or_name_a_replica_are_passed_over(connect, start):
    primary = start()
    replica = start(f"replicaof 127.0.0.1 {primary.port}")
    ignorant, mistaken, right = (start(sentinel=True) for _ in range(3))

    def watch(sentinel, server):
        sentinel.call("SENTINEL", "MONITOR", "shop", "127.0.0.1", server.port, 9)

    # Sentinels that could publish would find one another, and come to agree.
    for server in (primary, replica):
        server.call("ACL", "SETUSER", "default", "-publish", "-info", "-multi")
    watch(mistaken, replica)
    watch(right, primary)
    hosts = ",".join(f"127.0.0.1:{it.port}" for it in (ignorant, mistaken, right))
    weir = connect(f"redis+sentinel://{hosts}/shop", on_error="allow")
    assert [weir.take("k", "total 1").allowed for _ in range(2)] == [True, False]

    # After a failover, it is the Sentinel that was right that names a replica.
    replica.call("REPLICAOF", "NO", "ONE")
    primary.call("REPLICAOF", "127.0.0.1", replica.port)
    eventually(lambda: not weir.take("new", "total 1").degraded)
    assert replica.used("new") == 1
