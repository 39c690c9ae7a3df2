"""A Django site in one file."""

import asyncio
import os

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path

from weir_client import Weir
from weir_client.django import RateLimitMiddleware

weir = Weir.from_url(os.environ["REDIS_URL"], timeout=20)


class LoginLimit(RateLimitMiddleware):
    setting = "LOGIN_LIMIT"


settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    MIDDLEWARE=["weir_client.django.RateLimitMiddleware", f"{__name__}.LoginLimit"],
    WEIR_RATE_LIMIT={
        "weir": weir,
        "limit": "@site total 9",
        "key": lambda request: request.raw.GET.get("user"),
        "exempt": ["/report"],
    },
    LOGIN_LIMIT={
        "weir": weir,
        "limit": "fixed 1/h",
        "prefix": "login",
        "only_failures": True,
        "exempt": lambda request: request.path != "/login",
    },
)


@weir.limit("fixed 1/h")
def report(request):
    return HttpResponse("report")


def login(request):
    return HttpResponse(status=200 if "right" in request.GET else 401)


def stream(request):
    async def for_ever():
        while True:
            yield "more\n"
            await asyncio.sleep(0.02)

    is_wsgi = "wsgi.version" in request.META
    return StreamingHttpResponse(iter(lambda: "more\n", None) if is_wsgi else for_ever())


urlpatterns = [
    path("left", lambda request: HttpResponse(str(request.META["weir.decision"].remaining))),
    path("report", report),
    path("login", login),
    path("stream", stream),
]
asgi, wsgi = get_asgi_application(), get_wsgi_application()

if __name__ == "__main__":
    from django.core.servers.basehttp import run

    run("127.0.0.1", int(os.environ["PORT"]), wsgi, threading=True)
