"""Middleware for Flask and any other WSGI application."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from ._native import Decision
from .admission import Admission
from .client import Weir
from .errors import Refused, Unavailable
from .http import DECISION, OUTAGE, TOO_MANY, Header, Middleware, Rejection, Request, added_headers
from .styles import run_blocking

Environ = dict[str, Any]
StartResponse = Callable[..., Any]
App = Callable[[Environ, Any], Iterable[bytes]]


class RateLimitMiddleware(Middleware[App, Weir]):
    """Limits requests. A Refused that the application lets through becomes a 429."""

    _client_type = Weir

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        request = self._read(environ)
        try:
            admission = run_blocking(self._admit(request, path_in(environ, "SCRIPT_NAME"), environ))
        except Unavailable:
            return reject(OUTAGE, environ, Starter(start_response, {}))
        start = Starter(start_response, self._headers_for(admission), admission)
        if admission is not None:
            if not admission.decision:
                return self._refuse(request, admission.decision, start)
            environ[DECISION] = admission.decision
        if admission is None or not admission.is_open:
            return self._run_app(request, start)
        try:
            body = self._run_app(request, start)
        except BaseException:
            run_blocking(admission.finished())
            raise
        return HeldBody(body, admission) if admission.is_open else body

    def _run_app(self, request: Request, start: "Starter") -> Iterable[bytes]:
        try:
            return self.app(request.raw, start)
        except Refused as refusal:
            start.headers = self._headers_of(refusal.decision)
            start.replaced_by = sys.exc_info() if start.has_begun else None
            return self._refuse(request, refusal.decision, start)

    def _refuse(self, request: Request, decision: Decision, start: "Starter") -> Iterable[bytes]:
        respond: App = partial(reject, TOO_MANY)
        if self._on_refusal is not None:
            respond = self._on_refusal(request, decision)
        return respond(request.raw, start)

    def _read(self, environ: Environ) -> Request:
        headers = {
            name.removeprefix("HTTP_").replace("_", "-").lower(): value
            for name, value in environ.items()
            if name.startswith("HTTP_") or name in ("CONTENT_TYPE", "CONTENT_LENGTH")
        }
        path = path_in(environ, "SCRIPT_NAME") + path_in(environ, "PATH_INFO")
        peer = environ.get("REMOTE_ADDR") or ""
        return self._request(environ["REQUEST_METHOD"], path, headers, peer, environ)


class Starter:
    """A `start_response` that adds a decision's headers."""

    def __init__(
        self, start: StartResponse, headers: Mapping[str, str], admission: Admission | None = None
    ) -> None:
        self.headers = headers
        self.has_begun = False
        self.replaced_by: Any = None
        """WSGI lets a response start again only with the exception that is the reason."""
        self._start = start
        self._admission = admission

    def __call__(self, status: str, own: list[Header], exc_info: Any = None) -> Any:
        self.has_begun = True
        if self._admission is not None and self._admission.is_open:
            run_blocking(self._admission.answered(int(status[:3])))
        added = added_headers(self.headers, (name for name, _ in own))
        return self._start(status, [*own, *added], exc_info or self.replaced_by)


class HeldBody:
    """Keeps the request's hold until the body has been sent, or the caller has left."""

    def __init__(self, body: Iterable[bytes], admission: Admission) -> None:
        self._body = body
        self._admission = admission

    def __iter__(self) -> Iterator[bytes]:
        # `yield from` would close the body a second time.
        for piece in self._body:  # noqa: UP028
            yield piece
        run_blocking(self._admission.finished())

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            run_blocking(self._admission.finished())


def path_in(environ: Environ, name: str) -> str:
    """WSGI gives a path's bytes as Latin-1."""
    text: str = environ.get(name, "")
    return text.encode("latin-1").decode(errors="replace")


def reject(rejection: Rejection, environ: Environ, start_response: StartResponse) -> list[bytes]:
    status = rejection.status
    start_response(f"{status.value} {status.phrase}", list(rejection.headers))
    return [] if environ["REQUEST_METHOD"] == "HEAD" else [rejection.body]
