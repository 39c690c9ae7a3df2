"""One busy limit, charged on the server in batches and spent inside the process."""

import atexit
from dataclasses import dataclass
from math import ceil, inf
from threading import Lock
from time import monotonic
from weakref import WeakSet

from .arguments import duration, new_id, units
from .batches import Batch, windows_of
from .decision import Decision, with_charge
from .ending import end
from .errors import Unavailable
from .forks import start_in_each_process
from .keys import Key
from .request import Request
from .styles import Awaiting, Blocking, operation, run_blocking
from .taking import Taker, charges_of, remembered_for
from .transport.runtime import Signal, in_background
from .transport.sender import Sender
from .transport.threaded import Threads

LONGEST_REFUSAL = 0.5


@dataclass(frozen=True, slots=True)
class Refusal:
    """What callers are told, until a time, if they want at least `cost` and no batch has it."""

    decision: Decision
    cost: int
    since: float
    until: float


@dataclass(slots=True, eq=False)
class Waiter:
    """A caller that found no units. It is woken with an answer, or else to fetch a batch."""

    cost: int
    signal: Signal
    answer: Decision | Unavailable | None = None


class BasePrefetch:
    """Use `Weir.prefetch` to make one, and keep it: it learns the demand as it goes."""

    def __init__(self, taker: Taker, key: Key, limit: str, max_age: float) -> None:
        [self._charge] = charges_of(key, limit, 1)
        self._taker = taker
        self._sender = taker.sender
        self._max_age = duration("max_age", max_age)
        # An id must outlive its batch, and the calls that fetch it and give it back.
        self._keep_ms = ceil((max_age + 3 * self._sender.timeout + 1) * 1000)
        start_in_each_process(self)
        every_prefetch.add(self)

    def _start_afresh(self) -> None:
        self._lock = Lock()
        self._batch = Batch(Decision(False, "limited", -1, -1, None, None, 0))
        self._returning: set[Batch] = set()
        self._refusal: Refusal | None = None
        self._waiters: dict[Waiter, None] = {}
        """In order of arrival. The first one fetches for all."""
        self._sweep_at = self._scarce_until = -inf

    @operation
    async def close(self) -> None:
        """Gives back the unspent units now. They go back after `max_age` anyway."""
        await self._give_back(self._batch)

    def _take_here(self, cost: int) -> Decision | None:
        """The decision, if it needs no call to the server."""
        if type(cost) is not int or cost < 0:
            units("cost", cost)
        with self._lock:
            now = monotonic()
            batch = self._batch
            if batch.left >= cost and now < batch.good_until:
                batch.left -= cost
                return batch.decision if cost == 1 else batch.decision._replace(granted=cost)
        refusal = self._refusal
        if refusal is not None and now < refusal.until and cost >= refusal.cost:
            return refusal.decision.after(now - refusal.since)
        return None

    async def _take_from_server(self, cost: int) -> Decision:
        if cost == 0:
            return await self._taker.take(self._request(cost))
        waiter = Waiter(cost, self._sender.runtime.signal())
        with self._lock:
            is_first = not self._waiters
            self._waiters[waiter] = None
        try:
            if not is_first:
                await waiter.signal.wait(None)
            if waiter.answer is None:
                # Callers that are about to ask, in this turn of an event loop, join the batch.
                await self._sender.runtime.sleep(0)
                waiter.answer = self._take_here(cost)  # Another thread's batch may just have come.
            if waiter.answer is None:
                await self._fetch(waiter)
        finally:
            self._leave(waiter)
        if isinstance(waiter.answer, Unavailable):
            return self._taker.fallback.decide(self._request(cost), waiter.answer)[0]
        assert waiter.answer is not None
        return waiter.answer

    def _leave(self, waiter: Waiter) -> None:
        """If it was the first, the next one takes over."""
        with self._lock:
            was_first = next(iter(self._waiters), None) is waiter
            self._waiters.pop(waiter, None)
            if was_first and self._waiters:
                next(iter(self._waiters)).signal.set()

    def _request(self, cost: int) -> Request:
        return Request([self._charge._replace(cost=cost)])

    async def _fetch(self, first: Waiter) -> None:
        """Gets a new batch, and answers `first` and as many other waiters as it can."""
        with self._lock:
            group = list(self._waiters)
        old, cost, waiting = self._batch, first.cost, sum(waiter.cost for waiter in group)
        size = old.next_size(waiting, is_scarce=monotonic() < self._scarce_until)
        size = max(size - max(size - waiting, 0) % cost, cost)
        try:
            batch = await self._ask(size, cost)
            if not batch.decision and size > cost > 1:
                # PARTIAL could grant less than one cost, which nobody could spend.
                there_is = min(batch.decision.remaining, waiting) // cost * cost
                batch = await self._ask(max(there_is, cost), cost)
                if not batch.decision and batch.asked > cost:
                    batch = await self._ask(cost, cost)
        except Unavailable as outage:
            with self._lock:
                for waiter in list(self._waiters):
                    self._answer(waiter, outage, first)
            return

        self._refusal = self._refusal_after(batch, cost)
        if answer := batch.decision:
            reason = "ok" if answer.reason in ("partial", "replayed") else answer.reason
            batch.decision = with_charge(answer._replace(reason=reason, granted=1, id=None), 0)
        self._share_out(batch, group)
        if isinstance(first.answer, Decision) and first.answer and answer.reason != "replayed":
            # Of all who spend the batch, only its fetcher learns what it crossed.
            first.answer = with_charge(first.answer, answer.granted)
        # After a refusal, what is left of the old batch may still serve a smaller cost.
        if answer and old.left:
            self._returning.add(old)
            self._sender.runtime.later(0, lambda: self._give_back(old))
        if batch.left:
            self._sweep_by(batch.good_until)

    def _share_out(self, batch: Batch, group: list[Waiter]) -> None:
        """The `group` that it was asked for gets the answer however slow the reply was."""
        refusal, now = self._refusal, monotonic()
        with self._lock:
            if batch.decision:
                self._batch = batch
            asked_for = set(group)
            for waiter in list(self._waiters):
                if now >= batch.good_until and waiter not in asked_for:
                    break
                if waiter.cost <= batch.left:
                    batch.left -= waiter.cost
                    self._answer(waiter, batch.decision._replace(granted=waiter.cost), group[0])
                elif refusal is not None and waiter.cost >= refusal.cost:
                    self._answer(waiter, refusal.decision, group[0])

    def _answer(self, waiter: Waiter, answer: Decision | Unavailable, first: Waiter) -> None:
        """The first one keeps its place until it leaves, so that no two fetch at once."""
        waiter.answer = answer
        if waiter is not first:
            del self._waiters[waiter]
            waiter.signal.set()

    async def _ask(self, size: int, cost: int) -> Batch:
        request = self._request(size)
        if size > cost:
            request.id, request.keep_ms, request.is_disposable = new_id(), self._keep_ms, True
            request.partial = cost == 1
        # The age counts from before the call, so it is never less than the true one.
        now = monotonic()
        [answer] = await self._taker.ask(request)
        granted, good_until = answer.granted, now + self._max_age
        return Batch(answer, request.id, size, granted, granted, now, monotonic(), good_until)

    def _refusal_after(self, batch: Batch, cost: int) -> Refusal | None:
        """Once the server has run dry, it is left alone until a batch is worth fetching."""
        if batch.granted == batch.asked:
            return None
        answer = batch.decision
        if spent := [rule for rule in windows_of(answer) if rule.remaining < cost]:
            # Until it has refilled, and has then lasted for a whole period.
            times = [(rule.reset_after or 0) + (rule.period or 0) for rule in spent]
            self._scarce_until = batch.arrived_at + max(times)
        # A tenth of the time to refill, so that a bucket doesn't overflow meanwhile.
        pause = min(self._max_age, answer.reset_after or 0.0) / 10
        wait = None if answer.retry_after is None else max(answer.retry_after, pause)
        reason = "limited" if answer else answer.reason
        refusal = answer._replace(
            allowed=False, reason=reason, retry_after=wait, granted=0, id=None
        )
        until = batch.asked_at + remembered_for(refusal, LONGEST_REFUSAL)
        return Refusal(refusal, cost, batch.asked_at, until)

    def _sweep_by(self, when: float) -> None:
        """One timer at a time looks after whichever batch is the present one when it fires."""
        now = monotonic()
        if self._sweep_at <= now:
            self._sweep_at = when
            self._sender.runtime.later(max(when - now, 0), lambda: self._sweep(when))

    async def _sweep(self, due: float) -> None:
        if due != self._sweep_at:
            return  # This timer was late, and another has taken its place.
        self._sweep_at = -inf
        batch = self._batch
        if monotonic() >= batch.good_until:
            await self._give_back(batch)
        elif batch.left:
            self._sweep_by(batch.good_until)

    async def _give_back(self, batch: Batch) -> None:
        try:
            if self._stop_spending(batch):
                await self._refund(batch, self._sender)
        finally:
            self._returning.discard(batch)

    def _stop_spending(self, batch: Batch) -> bool:
        """Whether it had unspent units, which must now be refunded."""
        with self._lock:
            unspent, batch.left = batch.left, 0
            batch.granted -= unspent
            if unspent:
                self._returning.add(batch)
        return unspent > 0

    async def _refund(self, batch: Batch, sender: Sender) -> None:
        if batch.id is not None:
            await end(sender, "CL.REFUND", [self._charge.key], batch.id, batch.granted)

    async def _give_back_at_exit(self) -> None:
        """Blocks, whatever the client's style: by now event loops and timers have ended."""
        self._stop_spending(self._batch)
        if batches := list(self._returning):
            sender = Sender(self._sender.target, Threads(), self._sender.timeout)
            for batch in batches:
                self._stop_spending(batch)
                await self._refund(batch, sender)
            sender.servers.close()


every_prefetch: WeakSet[BasePrefetch] = WeakSet()


@atexit.register
def give_back_at_exit() -> None:
    for prefetch in list(every_prefetch):
        run_blocking(in_background(prefetch._give_back_at_exit))


# `take` is written out for each style, since starting a coroutine would double its usual cost.


class Prefetch(BasePrefetch, Blocking):
    def take(self, cost: int = 1) -> Decision:
        """Spends `cost` units. `remaining` is as the server gave it for the batch."""
        decision = self._take_here(cost)
        return run_blocking(self._take_from_server(cost)) if decision is None else decision


class AsyncPrefetch(BasePrefetch, Awaiting):
    async def take(self, cost: int = 1) -> Decision:
        """Spends `cost` units. `remaining` is as the server gave it for the batch."""
        decision = self._take_here(cost)
        return await self._take_from_server(cost) if decision is None else decision
