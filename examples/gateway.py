"""An HTTP gateway with limits for each address, each user and the whole site.

One CL.MTAKE checks all three, so a request that one limit refuses costs the others nothing.
Try it with: curl -i -H 'X-User: ada' localhost:8080
"""

import math
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import redis

server = redis.Redis.from_url(os.environ.get("REDIS_URL", "redis://localhost"))


def seconds(ms: int) -> int:
    return math.ceil(ms / 1000)


class Gateway(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # A real gateway takes the user from a verified token.
        user = self.headers.get("X-User", "anonymous")
        keys = [f"ip:{self.client_address[0]}", f"user:{user}", "site"]
        limits = ["@ip 20/1m", 1, "@user sliding 5/1m", 1, "@site 1000/1s", 1]
        limited, wait_ms, each = server.execute_command("CL.MTAKE", 3, *keys, *limits)

        self.send_response(429 if limited else 200)
        if wait_ms > 0:
            self.send_header("Retry-After", str(seconds(wait_ms)))
        # The headers describe the tightest limit. One that a policy has switched off shows -1.
        if enforced := [reply for reply in each if reply[1] >= 0]:
            _, limit, remaining, _, reset_ms, _, _ = min(enforced, key=lambda reply: reply[2])
            self.send_header("RateLimit-Limit", str(limit))
            self.send_header("RateLimit-Remaining", str(remaining))
            self.send_header("RateLimit-Reset", str(max(seconds(reset_ms), 0)))
        self.end_headers()
        self.wfile.write(b"slow down\n" if limited else b"hello\n")


ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", 8080))), Gateway).serve_forever()
