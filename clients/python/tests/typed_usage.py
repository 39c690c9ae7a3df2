"""mypy checks this, to show that a type checker tells the two styles apart.

Under --strict, an ignore comment that hides no error is itself an error.
"""

from weir_client import REST, AsyncWeir, Decision, Weir


async def use(weir: Weir, awaiting: AsyncWeir) -> list[Decision]:
    weir.take("k", "1/s", cost="one")  # type: ignore[arg-type]
    print(awaiting.take("k", "1/s").allowed)  # type: ignore[attr-defined]
    costs = {"k": 2}
    async with awaiting.hold({"k": "1/s"}, cost=costs) as hold:
        await hold.amend(costs)
        await hold.settle(costs)
    weir.take({"plan": "1/s", "wallet": "total 0"}, cost={"plan": 2, "wallet": REST})
    return [weir.take("k", "1/s"), await awaiting.take("k", "1/s")]
