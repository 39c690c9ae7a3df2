"""One very busy limit, split evenly over the primaries of a cluster.

The shares add up to the limit, so it is never exceeded. With uneven traffic one share may refuse
while another has room.
"""

import itertools
import os

import redis

cluster = redis.RedisCluster.from_url(os.environ.get("REDIS_URL", "redis://localhost"))
LIMIT = 300


def one_key_on_each_primary() -> list[str]:
    """Keep the list in your configuration, so that a reshard doesn't start fresh shares."""
    keys: dict[str, str] = {}
    for key in (f"site:{number}" for number in itertools.count()):
        if node := cluster.get_node_from_key(key):
            keys.setdefault(node.name, key)
        if len(keys) == len(cluster.get_primaries()):
            break
    return list(keys.values())


keys = one_key_on_each_primary()
share = f"fixed {LIMIT // len(keys)}/1m"
replies = [cluster.execute_command("CL.TAKE", keys[n % len(keys)], share) for n in range(1_000)]
print(f"{sum(not limited for limited, *_ in replies)} of 1000 allowed, over {len(keys)} shards")
