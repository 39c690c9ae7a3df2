"""The application behind each proxy. It counts the runs of each handler, and tells them at /ran."""

import asyncio
import os
from collections import Counter

from fastapi import FastAPI, Request, Response

from weir_client import AsyncWeir, asgi

app = FastAPI()
runs = Counter()
may_answer = asyncio.Event()


@app.get("/ran/{handler}")
async def ran(handler: str):
    return runs[handler]


@app.post("/answer")
async def answer():
    may_answer.set()


@app.post("/login")
async def login(request: Request):
    runs["login"] += 1
    return Response(status_code=200 if await request.body() == b"right" else 401)


@app.get("/session")
async def session(request: Request):
    return Response(status_code=200 if request.cookies.get("session") == "good" else 401)


@app.get("/plan")
async def plan(request: Request):
    is_pro = request.headers.get("x-api-key") == "k-1f3a9c"
    return Response(headers={"X-Plan": "pro"} if is_pro else {})


@app.api_route("/api/{rest:path}", methods=["GET", "HEAD"])
async def api(rest: str):
    runs["api"] += 1


@app.post("/upload")
async def upload(request: Request):
    return len(await request.body())


@app.get("/slow")
async def slow():
    runs["slow"] += 1
    await may_answer.wait()


@app.post("/v1/chat")
async def chat(tokens: int):
    runs["chat"] += 1
    await may_answer.wait()
    return {"usage": {"total_tokens": tokens}}


@app.get("/{rest:path}")
async def page(rest: str):
    runs["page"] += 1


def limited_by_itself():
    weir = AsyncWeir.from_url(os.environ["REDIS_URL"], timeout=60)
    return asgi.RateLimitMiddleware(app, weir=weir, limit="total 7", exempt=["/health"])
