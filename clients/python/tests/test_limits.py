"""The storage for the `limits` package."""

import asyncio
import time

import pytest
from limits import aio, parse
from limits.errors import StorageError
from limits.storage import storage_from_string
from limits.strategies import STRATEGIES
from pytest import approx

import weir_client.limits  # noqa: F401

NAMES = ["fixed-window", "moving-window", "sliding-window-counter", "weir-fixed", "weir-gcra"]


@pytest.mark.parametrize("name", NAMES)
def test_each_strategy_in_a_cluster(cluster, name):
    storage = storage_from_string(f"weir+{cluster.url}", timeout=20)
    limiter, item = STRATEGIES[name](storage), parse("3/hour")
    assert limiter.get_window_stats(item, "ada").remaining == 3
    assert limiter.hit(item, "ada", cost=2) and limiter.test(item, "ada")
    assert not limiter.test(item, "ada", cost=2)
    reset_at, remaining = limiter.get_window_stats(item, "ada")
    assert remaining == 1
    assert reset_at - time.time() == approx(2400 if name == "weir-gcra" else 3600, abs=60)

    assert not limiter.hit(item, "ada", cost=2)
    assert limiter.hit(item, "ada") is (name != "fixed-window")
    limiter.clear(item, "ada")
    assert limiter.hit(item, "ada", cost=3)

    assert all(limiter.hit(item, f"{{one tag}}{number}") for number in range(20))
    assert all(node.redis.dbsize() for node in cluster.nodes)
    cluster.owner("other").call("SET", "other", "kept")
    assert storage.reset() == 21
    assert sum(node.redis.dbsize() for node in cluster.nodes) == 1
    storage.weir.close()


def test_an_outage_is_reported_as_limits_expects(server):
    storage = storage_from_string(f"weir+{server.url}", wrap_exceptions=True, timeout=20)
    assert storage.check()
    server.kill()
    assert not storage.check()
    with pytest.raises(StorageError):
        storage.incr("k", 60)
    storage.weir.close()


@pytest.mark.parametrize("name", NAMES[:3])
def test_costs_and_prefixes_work_as_on_the_redis_storage(server, name):
    item, costs = parse("3/hour"), [2, -1, 1, 1]

    def outcomes(storage):
        limiter = STRATEGIES[name](storage)
        hits = [limiter.hit(item, "ada", cost=cost) for cost in costs]
        return hits, limiter.get_window_stats(item, "ada").remaining, limiter.hit(item, "ada")

    async def awaited_outcomes():
        storage = storage_from_string(f"async+weir://127.0.0.1:{server.port}", key_prefix="async")
        limiter = aio.strategies.STRATEGIES[name](storage)
        hits = [await limiter.hit(item, "ada", cost=cost) for cost in costs]
        remaining = (await limiter.get_window_stats(item, "ada")).remaining
        results = hits, remaining, await limiter.hit(item, "ada")
        assert await storage.check() and await storage.reset() >= 1
        await storage.weir.close()
        return results

    own = storage_from_string(f"weir+{server.url}", key_prefix="sh[o]p", timeout=20)
    expected = outcomes(storage_from_string(server.url, key_prefix="sh[o]p"))
    of_redis = set(server.redis.keys())
    assert outcomes(own) == asyncio.run(awaited_outcomes()) == expected
    assert all(key.startswith(b"sh[o]p:") for key in server.redis.keys())  # noqa: SIM118
    assert own.reset() >= 1 and set(server.redis.keys()) == of_redis
    own.weir.close()
