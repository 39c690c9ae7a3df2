"""An application that has used its client by the time that gunicorn or Celery forks."""

import os
import sys

from celery import Celery

from weir_client import Weir, wsgi

weir = Weir.from_url(os.environ["REDIS_URL"], timeout=20)
weir.take("started", "total 9")
jobs = Celery("preloaded", broker=f"{os.environ['REDIS_URL']}/1")


def hello(environ, start_response):
    start_response("200 OK", [("Content-Length", "2")])
    return [b"hi"]


site = wsgi.RateLimitMiddleware(hello, weir, "total 25")


@jobs.task(name="job")
def job():
    with weir.hold("jobs", "concurrent 1", block=60):
        weir.take("done", "total 99")


if __name__ == "__main__":
    for _ in range(int(sys.argv[1])):
        job.delay()
