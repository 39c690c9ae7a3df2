"""A login that locks after three wrong passwords, for twice as long each time.

In an outage nobody logs in, since guesses could not be counted.
"""

import os
from contextlib import suppress

from weir_client import Unavailable, Weir, key_for

weir = Weir.from_url(os.environ.get("REDIS_URL", "memory://"), on_error="refuse")


def log_in(account: str, password: str) -> str:
    # Charging first means that guesses sent all at once can't slip past the count.
    key = key_for("login", account)
    attempt = weir.take(key, "@login sliding 3/15m lockout=30m..1d")
    if attempt.degraded:
        return "try again shortly"
    if not attempt:
        wait = attempt.retry_after
        return "locked" if wait is None else f"locked for {round(wait / 60)} minutes"
    if password != "correct horse":  # The check of the password's hash goes here.
        return f"wrong; {attempt.remaining} left"
    # A reset forgives the earlier mistakes too. To give back just this attempt, release a hold.
    with suppress(Unavailable):  # Then the attempts stay counted until they age out.
        weir.reset(key)
    return "welcome"


for password in ["guess", "correct horse", "guess", "guess", "guess", "correct horse"]:
    print(log_in("account-1", password))
