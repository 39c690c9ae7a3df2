"""A login that locks after three wrong passwords, for twice as long each time."""

import os

import redis

server = redis.Redis.from_url(
    os.environ.get("REDIS_URL", "redis://localhost"), decode_responses=True
)


def log_in(account: str, password: str) -> str:
    # Charging first means that guesses sent all at once can't slip past the count.
    key = f"login:{account}"
    limited, _, remaining, wait_ms, *_ = server.execute_command(
        "CL.TAKE", key, "@login sliding 3/15m lockout=30m..1d"
    )
    if limited:
        return f"locked for {round(wait_ms / 60_000)} minutes"
    if password != "correct horse":  # The check of the password's hash goes here.
        return f"wrong; {remaining} left"
    server.delete(key)
    return "welcome"


for password in ["guess", "correct horse", "guess", "guess", "guess", "correct horse"]:
    print(log_in("account-1", password))
