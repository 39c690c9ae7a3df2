"""Middleware for FastAPI, Starlette and any other ASGI application."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from .client import AsyncWeir
from .errors import Refused
from .http import Header, Middleware, Rejection, Request, added_headers, too_many

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]


class RateLimitMiddleware(Middleware[App, AsyncWeir]):
    """Limits requests and WebSocket handshakes. A Refused from the application becomes a 429."""

    _client_type = AsyncWeir

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        decision = await self._decide(self._read(scope))
        if isinstance(decision, Rejection):
            return await reject(scope, send, decision)
        has_begun = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                added = added_headers(decision, (name.decode("latin-1") for name, _ in own))
                message = {**message, "headers": own + encoded(added)}
            await send(message)

        try:
            await self.app(scope, receive, send_with_headers)
        except Refused as refusal:
            if has_begun:
                raise
            await reject(scope, send, too_many(refusal.decision))

    def _read(self, scope: Message) -> Request:
        headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        peer = scope["client"][0] if scope.get("client") else ""
        method = scope.get("method", "GET")
        return Request(method, scope["path"], headers, self._caller(peer, headers), scope)


async def reject(scope: Message, send: Send, rejection: Rejection) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close"})  # The server answers the handshake with 403.
    status, headers = rejection.status.value, encoded(rejection.headers)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": rejection.body})


def encoded(headers: list[Header]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers]
