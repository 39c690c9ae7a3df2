"""A proxy for a language model. A team pays from its monthly allowance, and then from its wallet.

Tokens are held before they are sent, a step at a time, and the team pays for those that were sent,
also if the reader leaves. The hold on the rate grows. A cost that keys share by REST can't grow, so
each step is paid by a further hold. A wallet thus never goes into debt, and an answer is cut off
when the team can't pay for one more whole step. In an outage no answer starts.
"""

import os
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from itertools import islice

from weir_client import REST, Cost, Refused, Weir, hashed

weir = Weir.from_url(os.environ.get("REDIS_URL", "memory://"), on_error="refuse")
RATE, SLOTS = "sliding 20000/1m", "concurrent 4"
ALLOWANCE, WALLET = "calendar 5000/month", "wallet"
STEP = 1_000
"""The estimate for an answer, and how much more is held each time that it outgrows that."""


def key(team: str, name: str) -> str:
    return f"tokens:{{{hashed(team)}}}:{name}"


def top_up(team: str, tokens: int, payment_id: str) -> bool:
    """The payment provider may repeat its notice, which then adds nothing."""
    return weir.credit(key(team, "wallet"), WALLET, tokens, id=payment_id).ok


def stream(team: str, answer: Iterable[tuple[str, int]]) -> Generator[str, None, None]:
    """Passes on the model's pieces of text, which come with their numbers of tokens.

    Raises Refused when the team may have no more, and Unavailable in an outage. Close it if the
    reader leaves, which FastAPI doesn't do by itself. The guide has a form for FastAPI.
    """
    rate, slots, allowance, wallet = (key(team, it) for it in ("rate", "slots", "plan", "wallet"))
    funds = {allowance: ALLOWANCE, wallet: WALLET}
    one_step: dict[str, Cost] = {allowance: STEP, wallet: REST}
    with ExitStack() as holds:
        # The first hold has everything, so an answer that is refused at the start costs nothing.
        limits = {rate: RATE, slots: SLOTS} | funds
        first = holds.enter_context(weir.hold(limits, cost=one_step | {rate: STEP}, ttl=30))
        first.set_cost({rate: 0, allowance: 0})
        steps, sent = [first], 0
        for text, tokens in answer:
            while sent + tokens > len(steps) * STEP:
                if not (grown := first.amend({rate: (len(steps) + 1) * STEP})):
                    raise Refused(grown)
                steps.append(holds.enter_context(weir.hold(funds, cost=one_step, ttl=30)))
                steps[-1].set_cost(0)
            sent += tokens
            first.set_cost({rate: sent})
            for number, step in enumerate(steps):
                step.check()
                step.set_cost({allowance: min(max(sent - number * STEP, 0), STEP)})
            yield text


if __name__ == "__main__":
    top_up("ada", 2_000, "payment-1")
    for length, patience in [(3, 99), (25, 99), (40, 12), (99, 99)]:
        read = []
        model = [("word", 100)] * length  # The call to the model goes here.
        try:
            with closing(stream("ada", model)) as words:
                for word in islice(words, patience):
                    read.append(word)
            print(f"read {len(read)} of {length} words")
        except Refused as refusal:
            print(f"cut off after {len(read)} words: {refusal.decision.reason}")
