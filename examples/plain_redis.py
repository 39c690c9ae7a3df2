"""A take with no Weir client, as you would write it on any language's Redis driver."""

import os
import uuid

import redis

server = redis.Redis.from_url(
    os.environ.get("REDIS_URL", "redis://localhost"), socket_timeout=1, socket_connect_timeout=1
)


def check(user_number: int, request_id: str) -> str:
    try:
        # Many drivers resend a command whose reply was lost. With ID, the repeat is free.
        limited, _, remaining, wait_ms, *_ = server.execute_command(
            "CL.TAKE", f"user:{user_number}", "2/1h", "ID", request_id, "KEEP", "1m"
        )
    except redis.AuthenticationError:
        raise  # redis-py counts this mistake among the connection errors.
    except (redis.ConnectionError, redis.TimeoutError):
        return "allowed, unchecked"
    return f"refused; wait {wait_ms} ms" if limited else f"allowed; {remaining} left"


for _ in range(3):
    print(check(1, uuid.uuid4().hex))
