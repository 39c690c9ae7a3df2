"""Middleware for Django's MIDDLEWARE setting, under WSGI or ASGI."""

from collections.abc import Callable, Mapping

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from ._native import Decision
from .admission import Admission
from .client import Weir
from .errors import Refused, Unavailable
from .http import DECISION, OUTAGE, TOO_MANY, Middleware, Rejection, Request, added_headers
from .styles import run_blocking

GetResponse = Callable[[HttpRequest], HttpResponseBase]


class RateLimitMiddleware(Middleware[GetResponse, Weir]):
    """Limits requests. A Refused from a view becomes a 429.

    Its arguments are the dictionary in the setting WEIR_RATE_LIMIT. For a second limit, give a
    subclass another `setting`.
    """

    setting = "WEIR_RATE_LIMIT"
    _client_type = Weir

    def __init__(self, get_response: GetResponse) -> None:
        options = getattr(settings, self.setting, None)
        if not isinstance(options, Mapping) or not {"weir", "limit"} <= options.keys():
            raise ImproperlyConfigured(f'{self.setting} must be a dict with "weir" and "limit"')
        super().__init__(get_response, **options)

    def __call__(self, raw: HttpRequest) -> HttpResponseBase:
        request = self._read(raw)
        try:
            admission = run_blocking(
                self._admit(request, raw.META.get("SCRIPT_NAME", ""), raw.META)
            )
        except Unavailable:
            return response_of(OUTAGE)
        if admission is None:
            return self.app(raw)
        if admission.decision:
            raw.META[DECISION] = admission.decision
            response = self._run_view(raw, admission)
        else:
            response = self._refusal(request, admission.decision)
        return with_headers(response, self._headers_for(admission))

    def process_exception(self, raw: HttpRequest, error: Exception) -> HttpResponseBase | None:
        if not isinstance(error, Refused):
            return None
        response = self._refusal(self._read(raw), error.decision)
        return with_headers(response, self._headers_of(error.decision))

    def _run_view(self, raw: HttpRequest, admission: Admission) -> HttpResponseBase:
        response = None
        try:
            response = self.app(raw)
            run_blocking(admission.answered(response.status_code))
            return response
        finally:
            if response is not None and response.streaming and admission.is_open:
                finish_on_close(response, admission)
            else:
                run_blocking(admission.finished())

    def _refusal(self, request: Request, decision: Decision) -> HttpResponseBase:
        if self._on_refusal is None:
            return response_of(TOO_MANY)
        return self._on_refusal(request, decision)

    def _read(self, raw: HttpRequest) -> Request:
        headers = {name.lower(): value for name, value in raw.headers.items()}
        return self._request(raw.method, raw.path, headers, raw.META.get("REMOTE_ADDR") or "", raw)


class RefusedMiddleware(MiddlewareMixin):  # type: ignore[misc]
    """Only turns a Refused from a view into a 429, for a site that limits in some other way."""

    def process_exception(self, raw: HttpRequest, error: Exception) -> HttpResponseBase | None:
        if not isinstance(error, Refused):
            return None
        return with_headers(response_of(TOO_MANY), error.decision.headers())


def finish_on_close(response: HttpResponseBase, admission: Admission) -> None:
    close = response.close

    def finish_and_close() -> None:
        run_blocking(admission.finished())
        close()

    response.close = finish_and_close


def response_of(rejection: Rejection) -> HttpResponse:
    return HttpResponse(rejection.body, status=rejection.status, headers=dict(rejection.headers))


def with_headers(response: HttpResponseBase, headers: Mapping[str, str]) -> HttpResponseBase:
    for name, value in added_headers(headers, response.headers):
        response[name] = f"{response[name]}, {value}" if name in response else value
    return response
