"""One busy limit, charged on the server in batches and spent inside the process."""

from dataclasses import dataclass
from math import ceil, inf
from threading import Lock
from time import monotonic

from .arguments import duration, new_id, units
from .decision import Decision
from .ending import end
from .errors import Unavailable
from .forks import start_in_each_process
from .keys import Key
from .request import Charge, Request
from .styles import Awaiting, Blocking, operation, run_blocking
from .taking import Taker, charges_of, remembered_for

LONGEST_REFUSAL = 0.5
# A batch is at most this fraction of the capacity, so that one process can't hoard the limit.
LARGEST_SHARE = 0.1


@dataclass(slots=True)
class Batch:
    """Units that the server has charged, and the decision that their spenders share."""

    decision: Decision
    id: Key | None = None
    asked: int = 0
    granted: int = 0
    left: int = 0
    asked_at: float = -inf
    good_until: float = -inf


@dataclass(frozen=True, slots=True)
class Refusal:
    """What callers are told, until a time, if they want at least `cost` and no batch has it."""

    decision: Decision
    cost: int
    since: float
    until: float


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

    def _start_afresh(self) -> None:
        self._lock = Lock()
        self._batch = Batch(Decision(False, "limited", -1, -1, None, None, 0))
        self._refusal: Refusal | None = None
        self._is_fetching = False
        self._sweep_at = -inf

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
        with self._lock:
            # While one caller fetches a batch, others ask for just their own cost. So nobody
            # waits for another's call, and an outage costs each of them one timeout.
            is_fetcher = cost > 0 and not self._is_fetching
            self._is_fetching |= is_fetcher
        own = Request([self._charge._replace(cost=cost)])
        if not is_fetcher:
            return await self._taker.take(own)
        try:
            return await self._fetch(cost)
        except Unavailable as outage:
            return self._taker.fallback.decide(own, outage)[0]
        finally:
            self._is_fetching = False

    async def _fetch(self, cost: int) -> Decision:
        """Gets a new batch, and spends `cost` of it."""
        old = self._batch
        size = max(self._next_size(old) // cost, 1) * cost
        deadline = monotonic() + self._sender.timeout
        batch = await self._ask(size, cost, deadline)
        if not batch.decision and cost > 1 and size > cost:
            # PARTIAL could grant less than one cost, which nobody could spend.
            batch = await self._ask(cost, cost, deadline)
        answer = batch.decision

        self._refusal = self._refusal_after(batch, cost)
        if not answer:
            # What is left of the old batch may still serve a smaller cost.
            return self._refusal.decision if self._refusal else answer
        reason = "ok" if answer.reason in ("partial", "replayed") else answer.reason
        batch.decision = answer._replace(reason=reason, granted=1, id=None)
        batch.left = batch.granted - cost
        with self._lock:
            self._batch = batch
        if old.left:
            self._sender.runtime.later(0, lambda: self._give_back(old))
        if batch.left:
            self._sweep_by(batch.good_until)
        return batch.decision._replace(granted=cost)

    def _next_size(self, old: Batch) -> int:
        """Enough for half of `max_age` at the recent pace.

        Batches grow by only a quarter at a time, because a bucket takes back little of what a
        burst leaves unspent.
        """
        pace = (old.granted - old.left) / max(monotonic() - old.asked_at, 1e-6)
        size = min(pace * self._max_age / 2, old.asked * 1.25 + 1)
        if any(rule.enforced for rule in old.decision.rules):
            size = min(size, old.decision.limit * LARGEST_SHARE)
        return int(min(size, 10**15))

    async def _ask(self, size: int, cost: int, deadline: float) -> Batch:
        request = Request([Charge(self._charge.key, self._charge.limit, size)])
        if size > cost:
            request.id, request.keep_ms, request.is_disposable = new_id(), self._keep_ms, True
            request.partial = cost == 1
        # The age counts from before the call, so it is never less than the true one.
        now = monotonic()
        [answer] = await self._taker.ask(request, deadline)
        return Batch(answer, request.id, size, answer.granted, 0, now, now + self._max_age)

    def _refusal_after(self, batch: Batch, cost: int) -> Refusal | None:
        """Once the server has run dry, it is left alone until a batch is worth fetching."""
        if batch.granted == batch.asked:
            return None
        answer = batch.decision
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
        with self._lock:
            unspent, batch.left = batch.left, 0
            batch.granted -= unspent
        if unspent and batch.id is not None:
            await end(self._sender, "CL.REFUND", [self._charge.key], batch.id, batch.granted)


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
