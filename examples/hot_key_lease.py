"""One very busy limit. Each gateway leases units in batches and spends them locally.

The price: a lease may be spent a little later than it was charged, and what a gateway doesn't
spend in time is lost.
"""

import os
import time

import redis

server = redis.Redis.from_url(os.environ.get("REDIS_URL", "redis://localhost"))


class Gateway:
    def __init__(self) -> None:
        self.units = self.calls = 0
        self.good_until = 0.0

    def allow(self) -> bool:
        if time.monotonic() >= self.good_until:
            self.calls += 1
            _, _, _, _, _, self.units, _ = server.execute_command(
                "CL.TAKE", "site", "@site fixed 250/1m", "COST", 100, "PARTIAL"
            )
            # A refusal is kept too, so that a flood doesn't reach the server.
            self.good_until = time.monotonic() + 5
        if self.units == 0:
            return False
        self.units -= 1
        if self.units == 0:
            self.good_until = 0
        return True


gateways = [Gateway(), Gateway()]
allowed = sum(gateways[request % 2].allow() for request in range(1_000))
print(f"{allowed} of 1000 allowed, with {sum(gateway.calls for gateway in gateways)} calls")
