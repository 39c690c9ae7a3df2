"""A FastAPI application that allows each address 100 requests a minute.

Run it with: uvicorn --app-dir examples middleware:app
"""

import os

from fastapi import FastAPI

from weir_client import AsyncWeir, asgi

weir = AsyncWeir.from_url(os.environ.get("REDIS_URL", "memory://"), on_error="allow")
app = FastAPI()
app.add_middleware(asgi.RateLimitMiddleware, weir=weir, limit="100/m")
