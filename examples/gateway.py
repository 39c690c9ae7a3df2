"""An HTTP gateway with limits for each address, each user and the whole site.

A request that one limit refuses costs the others nothing, in a cluster too. In an outage, this
process enforces a quarter of each limit by itself.

Try it with: curl -i -H 'X-User: ada' localhost:8080
"""

import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from weir_client import Weir, key_for

weir = Weir.from_url(
    os.environ.get("REDIS_URL", "memory://"),
    on_error="local",
    local_share=0.25,
    remember_refusals=True,
)


class Gateway(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        user = self.headers.get("X-User", "anonymous")  # A real gateway reads a verified token.
        decision = weir.take(
            {
                key_for("ip", self.client_address[0]): "@ip 20/1m",
                key_for("user", user): "@user sliding 5/1m",
                "site": "@site 1000/1s",
            }
        )
        self.send_response(200 if decision else 429)
        for name, value in decision.headers().items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"hello\n" if decision else b"slow down\n")


ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", 8080))), Gateway).serve_forever()
