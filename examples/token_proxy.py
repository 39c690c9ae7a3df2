"""A proxy for a language model: reserve an estimate, then pay for the tokens really used."""

import os
import uuid

import redis

server = redis.Redis.from_url(
    os.environ.get("REDIS_URL", "redis://localhost"), decode_responses=True
)
KEYS = ["{team}:minute", "{team}:month", "{team}:running"]
ESTIMATE = 4_000


def complete(prompt: str) -> str:
    request = uuid.uuid4().hex
    limits = ["sliding 10000/1m", ESTIMATE, "calendar 1000000/month", ESTIMATE, "concurrent 4", 1]
    limited, wait_ms, _ = server.execute_command(
        "CL.MTAKE", 3, *KEYS, *limits, "ID", request, "HOLD", "2m"
    )
    if limited:
        return f"refused; try again in {wait_ms} ms"
    used = ESTIMATE
    try:
        used = 500 * len(prompt.split())  # The call to the model goes here.
    finally:
        server.execute_command("CL.SETTLE", 3, *KEYS, request, used, used, 1)
    return f"used {used} tokens"


for prompt in [
    "hello",
    "a question that takes far more than the estimate to answer",
    "and more",
    "bye",
]:
    print(complete(prompt))
