"""Takes and peeks, on one key or on several in any slots."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from time import monotonic

from .arguments import Costs, key_list, new_id, units
from .chains import check_slots, costs_by_key
from .decision import Decision, combine, read_decision, with_charge
from .ending import end, end_in_background, undo_in_background
from .errors import CommandError, Unavailable
from .keys import Key
from .lines import Lines
from .outages import Fallback
from .recent import Recent
from .request import Charge, Request
from .transport.sender import Sender, SeveralSlots

Limits = Key | Mapping[str, str] | Mapping[bytes, str]
"""One key, whose limit is the next argument, or several keys with a limit for each."""

LONGEST_REMEMBERED = 1.0


def charges_of(key: Limits, limit: str | None, cost: Costs) -> list[Charge]:
    if isinstance(key, str | bytes):
        own = cost if isinstance(cost, int) else costs_by_key("cost", cost, [key]).get(key, 1)
        return [Charge(key, limit_text(limit), units("cost", own))]
    if not isinstance(key, Mapping):
        kind = type(key).__name__
        raise TypeError(f"a key must be str, bytes, or a mapping of keys to limits, not {kind}")
    if limit is not None:
        raise TypeError("a mapping of keys to limits takes no other limit")
    costs = costs_by_key("cost", cost, key_list(key))
    return [Charge(each, limit_text(text), costs.get(each, 1)) for each, text in key.items()]


def limit_text(limit: object) -> str:
    if not isinstance(limit, str):
        raise TypeError(f"a limit must be text such as '100/1m', not {limit!r}")
    return limit


class Taker:
    def __init__(self, sender: Sender, fallback: Fallback, remember_refusals: bool) -> None:
        self.sender = sender
        self.fallback = fallback
        self._lines = Lines(sender)
        self._refusals: Recent[tuple[float, Decision]] | None = (
            Recent() if remember_refusals else None
        )

    async def take(self, request: Request, is_mapping: bool = False) -> Decision:
        """Decides a request, by `on_error` if the server can't."""
        started = monotonic()
        question = None
        if self._refusals is not None and is_plain(request):
            question = (*request.charges, request.partial, is_mapping)
            if memory := self._refusals.get(question):
                refused_at, refusal = memory
                if started - refused_at < remembered_for(refusal, LONGEST_REMEMBERED):
                    return refusal.after(started - refused_at)

        if is_mapping:
            try:
                decision = combine(await self._take_each(request))
            except SeveralSlots:
                decision = combine(await self._take_each(request))
        else:
            try:
                [decision] = await self.ask(request)
            except Unavailable as outage:
                [decision] = self.fallback.decide(request, outage)

        if self._refusals is not None and question and not decision and not decision.degraded:
            self._refusals.put(question, (started, decision))
        return decision

    async def ask(self, request: Request) -> list[Decision]:
        """The server's decision for each key. The keys must share a slot."""
        try:
            if request.block_until is None:
                reply = await self._lines.send(request)
            else:
                reply = await self._lines.wait(request, request.block_until)
        except BaseException as error:
            if request.is_disposable and may_have_run(error):
                undo_in_background(self.sender, [it.key for it in request.charges], request)
            raise
        decisions = [read_decision(row, request.id) for row in request.rows_of(reply)]
        self.fallback.observe(request, decisions)
        if request.amend:
            # The reply has the whole new cost, and not how much of it was held before.
            return [with_charge(decision, 0) for decision in decisions]
        return decisions

    async def _take_each(self, request: Request) -> dict[Key, Decision]:
        """Holds each slot's keys in turn, and gives them back if a later slot refuses."""
        charges = {charge.key: charge for charge in request.charges}
        *earlier, last = self.sender.by_slot(charges)
        if earlier:
            if request.amend:
                # A slot's old costs are unknown, so a later slot's refusal could not restore them.
                raise ValueError(
                    "keys that are amended together need a common hash tag in a cluster"
                )
            check_slots(request.costs(), [*earlier, last])
            request = replace(request, is_order=request.id is not None and request.takes_stock())
        provisional = self._provisional(request) if earlier else request
        parts: dict[Key, Decision] = {}
        held: list[Key] = []
        try:
            for keys in [*earlier, last]:
                # The last slot's verdict is final, so only the caller can want a hold there.
                terms = request if keys is last and request.hold_ms is None else provisional
                group = [charges[key] for key in keys]
                try:
                    decisions = await self.ask(replace(terms, charges=group))
                    if earlier and terms.hold_ms is not None and all(decisions):
                        held += keys
                except Unavailable as outage:
                    decisions = self.fallback.decide(replace(request, charges=group), outage)
                for key, decision in zip(keys, decisions, strict=True):
                    parts[key] = decision._replace(id=request.id)
                if not all(decisions) and not request.peek:
                    break
        except BaseException as error:
            # After an outage, a caller who has the id may repeat the call, and needs the holds.
            if held and (provisional.is_disposable or isinstance(error, CommandError)):
                undo_in_background(self.sender, held, provisional)
            raise

        if held and not all(parts.values()):
            await self._release(provisional, held)
        elif held and request.hold_ms is None:
            parts |= await self._settle(request, provisional, [charges[key] for key in held])
        if not all(parts.values()):
            for key, part in parts.items():
                if part.degraded and part.granted:
                    self.fallback.give_back(charges[key], part.granted)
            parts = {key: part._replace(granted=0) for key, part in parts.items()}
        return {key: parts[key] for key in charges if key in parts}

    async def _release(self, provisional: Request, held: list[Key]) -> None:
        """Ends the holds that a later slot's refusal made useless."""
        assert provisional.id is not None
        try:
            await end(self.sender, "CL.RELEASE", held, provisional.id)
        except Unavailable:
            undo_in_background(self.sender, held, provisional)

    async def _settle(
        self, request: Request, provisional: Request, held: list[Charge]
    ) -> dict[Key, Decision]:
        """Ends the holds that stood in for a take.

        Holds that are not settled return to their pools, so after a failure they are no grant.
        It then returns what `on_error` decides in their place.
        """
        assert provisional.id is not None
        id, costs = provisional.id, {charge.key: charge.cost for charge in held}
        try:
            if not await end(self.sender, "CL.SETTLE", list(costs), id, costs, request.replicas):
                raise Unavailable(
                    "the units held in one slot expired before another answered", True
                )
            return {}
        except Unavailable as outage:
            outage.may_have_run = True
            decisions = self.fallback.decide(replace(request, charges=held), outage)
        if all(decisions):
            end_in_background(self.sender, "CL.SETTLE", list(costs), id, costs)
        return dict(zip(costs, decisions, strict=True))

    def _provisional(self, request: Request) -> Request:
        """The terms for a slot whose units must last until the other slots have answered."""
        if request.peek:
            return request
        hold_ms = (request.hold_ms or ceil(self.sender.timeout * 5000) + 1000) + request.block_ms()
        if request.id is None:
            return replace(request, id=new_id(), hold_ms=hold_ms, keep_ms=0, is_disposable=True)
        return replace(request, hold_ms=hold_ms)


def may_have_run(error: BaseException) -> bool:
    """A cancellation or an interrupt can come at any point of a call."""
    if isinstance(error, Unavailable):
        return error.may_have_run
    return not isinstance(error, Exception)


def is_plain(request: Request) -> bool:
    """Whether an earlier refusal of the same keys and costs answers this request too."""
    waits = request.block_until is not None or request.max_wait_ms is not None
    return request.id is None and not (request.peek or request.force or waits)


def remembered_for(refusal: Decision, longest: float) -> float:
    return longest if refusal.retry_after is None else min(refusal.retry_after, longest)
