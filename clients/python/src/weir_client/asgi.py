"""Middleware for FastAPI, Starlette and any other ASGI application."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from functools import partial
from typing import Any

from ._native import Decision
from .admission import Admission
from .client import AsyncWeir
from .errors import Refused, Unavailable
from .http import DECISION, OUTAGE, TOO_MANY, Header, Middleware, Rejection, Request, added_headers
from .styles import result_of

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

WAIT_FOR_EXCEPTION = 0.5
MOST_MESSAGES_KEPT = 8


class RateLimitMiddleware(Middleware[App, AsyncWeir]):
    """Limits requests and WebSocket handshakes. A Refused from the application becomes a 429."""

    _client_type = AsyncWeir

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        request = self._read(scope)
        try:
            admission = await self._admit(request, scope.get("root_path", ""), scope)
        except Unavailable:
            return await reject(OUTAGE, scope, receive, send)
        headers = self._headers_for(admission)
        if admission is not None:
            if not admission.decision:
                return await self._refuse(request, admission.decision, headers, receive, send)
            scope[DECISION] = admission.decision

        response = Response(partial(send_with_headers, send, headers), admission)
        try:
            await self.app(scope, receive, response.send)
        except Refused as refusal:
            if response.has_begun:
                raise
            response.drop_error_page()
            headers = self._headers_of(refusal.decision)
            refusing = Response(send, admission)
            await self._refuse(request, refusal.decision, headers, receive, refusing.pass_on)
        finally:
            await response.finish()

    async def _refuse(
        self,
        request: Request,
        decision: Decision,
        headers: Mapping[str, str],
        receive: Receive,
        send: Send,
    ) -> None:
        respond: App = partial(reject, TOO_MANY)
        if self._on_refusal is not None and request.raw["type"] == "http":
            respond = await result_of(self._on_refusal(request, decision))
        await respond(request.raw, receive, partial(send_with_headers, send, headers))

    def _read(self, scope: Message) -> Request:
        headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        peer = scope["client"][0] if scope.get("client") else ""
        return self._request(scope.get("method", "GET"), scope["path"], headers, peer, scope)


class Response:
    """The application's messages on their way out.

    A mounted Starlette application answers an exception with a 500 before it raises it. So a 500
    is kept back for a moment, in case a Refused follows.
    """

    def __init__(self, send: Send, admission: Admission | None) -> None:
        self.has_begun = False
        self._send = send
        self._admission = admission
        self._error_page: list[Message] = []
        self._timer: asyncio.Task[None] | None = None

    async def send(self, message: Message) -> None:
        if message.get("status") == 500 and message["type"] == "http.response.start":
            # If the application goes on to a background task, the caller must not wait for that.
            self._timer = asyncio.create_task(self._send_error_page(WAIT_FOR_EXCEPTION))
        if self._timer and not self.has_begun and len(self._error_page) < MOST_MESSAGES_KEPT:
            self._error_page.append(message)
            return
        if self._timer is not None:
            await self._stop_keeping_back(self._timer)
        await self.pass_on(message)

    async def pass_on(self, message: Message) -> None:
        self.has_begun = True
        if self._admission is not None and self._admission.is_open:
            if "status" in message:
                await self._admission.answered(message["status"])
            elif message["type"] == "websocket.accept":
                await self._admission.answered(101)
            elif is_last(message):
                await self._admission.finished()  # The caller's next request finds the slot free.
        await self._send(message)

    def drop_error_page(self) -> None:
        self._error_page = []

    async def finish(self) -> None:
        try:
            if self._timer is not None:
                await self._stop_keeping_back(self._timer)
        finally:
            if self._admission is not None:
                await self._admission.finished()

    async def _stop_keeping_back(self, timer: asyncio.Task[None]) -> None:
        self._timer = None
        if self.has_begun:
            await timer
        else:
            timer.cancel()
            await self._send_error_page()

    async def _send_error_page(self, delay: float = 0) -> None:
        if delay:
            await asyncio.sleep(delay)
        while self._error_page:
            await self.pass_on(self._error_page.pop(0))


def is_last(message: Message) -> bool:
    return message["type"] == "http.response.body" and not message.get("more_body")


async def send_with_headers(send: Send, headers: Mapping[str, str], message: Message) -> None:
    if message["type"] == "http.response.start":
        own = list(message.get("headers", ()))
        added = added_headers(headers, (name.decode("latin-1") for name, _ in own))
        message = {**message, "headers": own + encoded(added)}
    await send(message)


async def reject(rejection: Rejection, scope: Message, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close"})  # The server answers the handshake with 403.
    status, headers = rejection.status.value, encoded(rejection.headers)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": rejection.body})


def encoded(headers: list[Header]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers]
