"""A flash sale: carts of several items that can be edited, and at most four items for each buyer.

A step is confirmed only once a replica has it, so a failover can't sell a unit again. REPLICAS=0
runs this on a server that has no replica.
"""

import os
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from weir_client import Unavailable, Weir, key_for

T = TypeVar("T")
REPLICAS = int(os.environ.get("REPLICAS", 1 if "REDIS_URL" in os.environ else 0))
STOCK = {item: key_for("{sale}:stock", item) for item in ("hat", "mug", "shirt")}
CAP = "total 4"
CART_SECONDS = 600
weir = Weir.from_url(os.environ.get("REDIS_URL", "memory://"))


def persist(call: Callable[..., T]) -> T:
    """Repeats a call through an outage as long as a failover. It must be safe to repeat."""
    give_up_at = time.monotonic() + 60
    while True:
        try:
            return call()
        except Unavailable:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(0.2)


def open_sale(units: dict[str, int]) -> None:
    """Stocks each item once, however often it is called within 30 days."""
    for item, key in STOCK.items():
        persist(partial(weir.set_stock, key, 0, only_if_new=True))
        add = partial(weir.add_stock, key, units[item], id="opening", wait_for_replicas=REPLICAS)
        if not (stocked := persist(add)):
            raise RuntimeError(f"{item} could not be stocked: {stocked.reason}")


@dataclass
class Cart:
    """The shop stores this with the order, and sends one of its steps at a time.

    Every step names all the items, so they share one deadline, and it gives whole quantities and
    not changes, so it can be sent again.
    """

    buyer: str
    items: dict[str, int] = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The shop makes it, never the buyer."""

    @property
    def cap(self) -> str:
        return key_for("{sale}:buyer", self.buyer)

    @property
    def limits(self) -> dict[str, str]:
        return dict.fromkeys(STOCK.values(), "stock") | {self.cap: CAP}

    def costs(self, items: dict[str, int]) -> dict[str, int]:
        lines = {STOCK[item]: units for item, units in items.items()}
        return dict.fromkeys(STOCK.values(), 0) | lines | {self.cap: sum(items.values())}

    def edit(self, **items: int) -> str:
        """Makes these the cart's contents. After a refusal, it still has what it had."""
        held = persist(
            lambda: weir.take(
                self.limits,
                cost=self.costs(items),
                id=self.id,
                hold=CART_SECONDS,
                amend=True,
                wait_for_replicas=REPLICAS,
            )
        )
        if held:
            self.items = items
            return "held"
        if held.reason not in ("limited", "never") or held.parts is None:
            return f"refused as {held.reason}"
        return "not enough left" if held.parts[self.cap] else "too many for one buyer"

    def pay(self) -> str:
        """A repeat says "bought" again, so the shop's own records must say what it has sent."""
        costs = self.costs(self.items)
        sale = persist(lambda: weir.settle(costs, self.id, costs, wait_for_replicas=REPLICAS))
        return "bought" if sale else f"gets the money back: {sale.reason}"

    def leave(self) -> str:
        """Without this, the items would come back by themselves after ten minutes."""
        persist(lambda: weir.release(self.limits, self.id, wait_for_replicas=REPLICAS))
        return "walked away"


if __name__ == "__main__":
    open_sale({"hat": 3, "mug": 2, "shirt": 1})
    ada, bo = Cart("ada"), Cart("bo")
    print("ada", ada.edit(hat=2, mug=1))
    print("ada", ada.edit(hat=3, mug=2))
    print("bo", bo.edit(hat=2))
    print("ada", ada.edit(hat=1, mug=2, shirt=1))
    print("bo", bo.edit(hat=2))
    print("ada", ada.pay())
    print("bo", bo.leave())
