"""A flash sale: two items, one for each buyer, held while the buyer pays."""

import os
import uuid

import redis

server = redis.Redis.from_url(
    os.environ.get("REDIS_URL", "redis://localhost"), decode_responses=True
)


def buy(buyer: str, pays: bool) -> str:
    # The shop makes the id, and would send the same one again after a lost reply.
    keys, cart = ["{sale}:stock", f"{{sale}}:buyer:{buyer}"], uuid.uuid4().hex
    limited, _, (stock, _) = server.execute_command(
        "CL.MTAKE", 2, *keys, "stock", 1, "total 1", 1, "ID", cart, "HOLD", "10m"
    )
    if limited:
        return "sold out" if stock[0] else "has one already"
    if not pays:
        # Without this, the item would come back by itself after ten minutes.
        server.execute_command("CL.RELEASE", 2, *keys, cart)
        return "walked away"
    limited, reason = server.execute_command("CL.SETTLE", 2, *keys, cart, 1, 1)
    return f"gets the money back: {reason}" if limited else "bought"


server.execute_command("CL.STOCK", "{sale}:stock", "SET", 2, "NX")
for buyer, pays in [("a", True), ("a", True), ("b", False), ("c", True), ("d", True)]:
    print(buyer, buy(buyer, pays))
