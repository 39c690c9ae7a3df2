"""A proxy for a language model: hold an estimate, then pay for the tokens really used.

If the call to the model raises, the hold is released. In an outage no call starts.
"""

import os

from weir_client import HoldLost, Refused, Unavailable, Weir

weir = Weir.from_url(os.environ.get("REDIS_URL", "redis://localhost"), on_error="refuse")
TOKENS = "{team}:tokens"
LIMITS = {TOKENS: "sliding 10000/1m and calendar 1000000/month", "{team}:running": "concurrent 4"}
ESTIMATE = 4_000


def complete(prompt: str) -> str:
    try:
        with weir.hold(LIMITS, cost={TOKENS: ESTIMATE}, ttl=30) as hold:
            used = 500 * len(prompt.split())  # The call to the model goes here.
            hold.settle({TOKENS: used})
    except Refused as refusal:
        return str(refusal)
    except HoldLost as loss:
        return f"used {used} tokens, {'charged late' if loss.settled else 'not charged'}"
    except Unavailable as outage:
        # weir.settle, with this id, can finish the job when the server is back.
        return f"used {used} tokens; the charge for {outage.id!r} is unconfirmed"
    return f"used {used} tokens"


for prompt in [
    "hello",
    "a question that takes far more than the estimate to answer",
    "and more",
    "bye",
]:
    print(complete(prompt))
