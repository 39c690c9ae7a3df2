"""Applications for the tests of floods and of the middleware's options."""

import asyncio
import os
import resource

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse

from weir_client import AsyncWeir, asgi

URL = os.environ["REDIS_URL"]


def flooded():
    files = int(os.environ["FILES"])
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    app, weir = FastAPI(), AsyncWeir.from_url(URL, timeout=0.25, on_error="allow")
    app.add_middleware(asgi.RateLimitMiddleware, weir=weir, limit="fixed 1/h")

    @app.get("/")
    async def index():
        return "hello"

    return app


def mounted():
    weir = AsyncWeir.from_url(URL, timeout=20)
    app, inner = FastAPI(), FastAPI()
    app.mount("/inner", inner)

    @app.middleware("http")
    async def in_another_task(request, call_next):
        return await call_next(request)

    def refuse(request, decision):
        return JSONResponse({"rule": decision.refused_by.text}, 429)

    options = {"exempt": ["/health"], "on_refusal": refuse}
    app.add_middleware(asgi.RateLimitMiddleware, weir=weir, limit="@site total 99", **options)
    app.add_api_route("/health", lambda: "well")

    @app.get("/left")
    async def left(request: Request):
        return request.scope["weir.decision"].remaining

    @app.get("/stream")
    async def stream():
        async def for_ever():
            while True:
                yield "more\n"
                await asyncio.sleep(0.02)

        return StreamingResponse(for_ever())

    @inner.get("/report")
    @weir.limit("fixed 1/h")
    async def report():
        return "report"

    @inner.get("/broken")
    async def broken():
        raise ZeroDivisionError

    return app
