"""Middleware for Flask, Django and any other WSGI application."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from .client import Weir
from .errors import Refused
from .http import Header, Middleware, Rejection, Request, added_headers, too_many
from .styles import run_blocking

Environ = dict[str, Any]
StartResponse = Callable[..., Any]
App = Callable[[Environ, Any], Iterable[bytes]]


class RateLimitMiddleware(Middleware[App, Weir]):
    """Limits requests. A Refused that the application lets through becomes a 429."""

    _client_type = Weir

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        decision = run_blocking(self._decide(self._read(environ)))
        if isinstance(decision, Rejection):
            return reject(environ, start_response, decision)
        has_begun = False

        def start_with_headers(status: str, own: list[Header], exc_info: Any = None) -> Any:
            nonlocal has_begun
            has_begun = True
            added = added_headers(decision, (name for name, _ in own))
            return start_response(status, [*own, *added], exc_info)

        try:
            return self.app(environ, start_with_headers)
        except Refused as refusal:
            error = sys.exc_info() if has_begun else None
            return reject(environ, start_response, too_many(refusal.decision), error)

    def _read(self, environ: Environ) -> Request:
        headers = {
            name.removeprefix("HTTP_").replace("_", "-").lower(): value
            for name, value in environ.items()
            if name.startswith("HTTP_") or name in ("CONTENT_TYPE", "CONTENT_LENGTH")
        }
        # WSGI gives the path's bytes as Latin-1.
        path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
        path = path.encode("latin-1").decode(errors="replace")
        address = self._caller(environ.get("REMOTE_ADDR") or "", headers)
        return Request(environ["REQUEST_METHOD"], path, headers, address, environ)


def reject(
    environ: Environ, start_response: StartResponse, rejection: Rejection, exc_info: Any = None
) -> list[bytes]:
    status = rejection.status
    start_response(f"{status.value} {status.phrase}", rejection.headers, exc_info)
    return [] if environ["REQUEST_METHOD"] == "HEAD" else [rejection.body]
