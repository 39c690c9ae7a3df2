"""One very busy limit, split evenly over the primaries of a cluster.

The shares add up to the limit, so it is never exceeded. With uneven traffic one share may refuse
while another has room. A primary that is away refuses only its own share.
"""

import os

from weir_client import Weir

# These fall on different primaries when three share the slots evenly; CLUSTER KEYSLOT shows where.
# The list is fixed, so that a reshard doesn't start fresh shares.
KEYS = ["site:{a}", "site:{b}", "site:{c}"]
SHARE = f"fixed {300 // len(KEYS)}/1m"

url = os.environ.get("REDIS_URL", "memory://")
with Weir.from_url(url, on_error="refuse") as weir:
    allowed = sum(weir.take(KEYS[n % len(KEYS)], SHARE).allowed for n in range(1_000))
print(f"{allowed} of 1000 allowed, over {len(KEYS)} shards")
