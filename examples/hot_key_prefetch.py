"""One very busy limit. Each process charges units in batches, and spends them by itself.

The price: a unit may be spent up to `max_age` after it was charged. In an outage, requests pass.
"""

import os

from weir_client import Weir

with Weir.from_url(os.environ.get("REDIS_URL", "memory://"), on_error="allow") as weir:
    site = weir.prefetch("site", "@site fixed 2500/1h", max_age=0.1)
    allowed = sum(site.take().allowed for _ in range(10_000))
print(f"{allowed} of 10000 allowed")
