"""The applications that the HTTP tests serve. Each function makes one."""

import os

from fastapi import FastAPI, Request, Response
from flask import Flask, request
from flask_limiter import Limiter as FlaskLimiter
from flask_limiter.util import get_remote_address as flask_address
from slowapi import Limiter, _rate_limit_exceeded_handler
from slowapi.errors import RateLimitExceeded
from slowapi.util import get_remote_address

import weir_client.limits  # noqa: F401
from weir_client import AsyncWeir, Refused, Weir, asgi, wsgi

URL = os.environ["REDIS_URL"]
OPTIONS = {"timeout": 20, "on_error": "allow"}
SETTINGS = {
    "limit": lambda request: "fixed 100/h" if "x-partner" in request.headers else "fixed 3/h",
    "key": lambda request: request.headers.get("x-user"),
    "cost": lambda request: 2 if request.method == "POST" else 1,
    "exempt": ["/health", "/report"],
    "trusted_proxies": ["127.0.0.2", "10.0.0.0/8"],
}


def fastapi():
    app, weir = FastAPI(), AsyncWeir.from_url(URL, **OPTIONS)
    app.add_middleware(asgi.RateLimitMiddleware, weir=weir, **SETTINGS)
    for path in ["/", "/health"]:
        app.add_api_route(path, lambda: "hello", methods=["GET", "POST"])

    @app.get("/report")
    @weir.limit("fixed 1/h", key=lambda topic: topic)
    async def report(topic: str):
        return topic

    return app


def flask():
    app, weir = Flask(__name__), Weir.from_url(URL, **OPTIONS)
    app.wsgi_app = wsgi.RateLimitMiddleware(app.wsgi_app, weir, **SETTINGS)
    app.register_error_handler(Refused, lambda error: ("", 429, error.decision.headers()))
    for path in ["/", "/health"]:
        app.add_url_rule(path, path, lambda: "hello", methods=["GET", "POST"])

    @app.get("/report")
    @weir.limit("fixed 1/h", key=lambda: request.args["topic"])
    def report():
        return request.args["topic"]

    return app


def limiter_settings():
    return {
        "storage_uri": URL.replace("redis", "weir"),
        "storage_options": {"timeout": 20},
        "strategy": os.environ.get("STRATEGY"),
        "headers_enabled": True,
        "in_memory_fallback_enabled": True,
    }


def slowapi():
    app = FastAPI()
    limiter = app.state.limiter = Limiter(get_remote_address, **limiter_settings())
    app.add_exception_handler(RateLimitExceeded, _rate_limit_exceeded_handler)

    @app.get("/")
    @limiter.limit("3/hour")
    async def index(request: Request):
        return Response("hello")

    return app


def flask_limiter():
    app = Flask(__name__)
    FlaskLimiter(flask_address, app=app, default_limits=["3/hour"], **limiter_settings())
    app.add_url_rule("/", "index", lambda: "hello")
    return app
