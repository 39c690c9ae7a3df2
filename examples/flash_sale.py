"""A flash sale: two items, one for each buyer, held while the buyer pays.

A sale is confirmed only once a replica has it, so a failover can't sell it again. REPLICAS=0 runs
this on a server that has no replica.
"""

import os
import time
import uuid
from collections.abc import Callable
from typing import TypeVar

from weir_client import Unavailable, Weir, key_for

T = TypeVar("T")
REPLICAS = int(os.environ.get("REPLICAS", 1))
STOCK = "{sale}:stock"
weir = Weir.from_url(os.environ.get("REDIS_URL", "redis://localhost"))


def persist(call: Callable[[], T]) -> T:
    """Repeats a call through an outage as long as a failover. It must be safe to repeat."""
    give_up_at = time.monotonic() + 60
    while True:
        try:
            return call()
        except Unavailable:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(0.5)


def buy(cart: str, buyer: str, pays: bool) -> str:
    """Any step can be sent again, because the cart's id was made before the first try."""
    limits = {STOCK: "stock", key_for("{sale}:buyer", buyer): "total 1"}
    held = persist(lambda: weir.take(limits, id=cart, hold=600, wait_for_replicas=REPLICAS))
    if not held:
        return "sold out" if held.parts and not held.parts[STOCK] else "has one already"
    if not pays:
        # Without this, the item would come back by itself after ten minutes.
        persist(lambda: weir.release(limits, cart))
        return "walked away"
    sale = persist(lambda: weir.settle(limits, cart, 1, wait_for_replicas=REPLICAS))
    return "bought" if sale else f"gets the money back: {sale.reason}"


persist(lambda: weir.set_stock(STOCK, 2, only_if_new=True))
for buyer, pays in [("a", True), ("a", True), ("b", False), ("c", True), ("d", True)]:
    cart = uuid.uuid4().hex  # The shop makes it, never the buyer, and stores it with the order.
    print(buyer, buy(cart, buyer, pays))
