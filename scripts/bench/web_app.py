"""A FastAPI application whose one route decides on a prefetched limit."""

import os

from fastapi import FastAPI, Response

from weir_client import AsyncWeir

app = FastAPI()
site = AsyncWeir.from_url(os.environ["REDIS_URL"]).prefetch("site", os.environ["LIMIT"])


@app.get("/")
async def index() -> Response:
    return Response(status_code=200 if await site.take() else 429)
