import asyncio
import importlib.util
import inspect
import os
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest

from relay import Relay
from servers import ROOT, Cluster, Server, eventually, free_port, is_listening
from weir_client import AsyncHold, AsyncPrefetch, AsyncWeir, Weir

PATIENT = 20  # A timeout that a loaded machine doesn't reach.


@contextmanager
def starter(folder):
    with ExitStack() as stack:

        def start(*settings, **options):
            server = Server(folder, *settings, **options)
            stack.callback(server.kill)
            return server

        yield start


@pytest.fixture
def start(tmp_path):
    """Starts servers that end with the test."""
    with starter(tmp_path) as start:
        yield start


@pytest.fixture
def server(start):
    return start()


@pytest.fixture(scope="session")
def lasting_cluster(tmp_path_factory):
    with starter(tmp_path_factory.mktemp("cluster")) as start:
        yield Cluster(start)


@pytest.fixture
def cluster(lasting_cluster):
    for node in lasting_cluster.nodes:
        node.call("FLUSHALL")
        node.call("CL.STATS", "RESET")
        node.call("CONFIG", "RESETSTAT")
    return lasting_cluster


@pytest.fixture
def relay(server):
    relay = Relay(server)
    yield relay
    relay.close()


class OnLoop:
    """Lets a blocking test use an asyncio object, so that one test covers both clients."""

    def __init__(self, inner, loop):
        self._inner, self._loop = inner, loop

    def _finish(self, value):
        if inspect.iscoroutine(value):
            value = asyncio.run_coroutine_threadsafe(value, self._loop).result()
        return OnLoop(value, self._loop) if isinstance(value, AsyncHold | AsyncPrefetch) else value

    def __getattr__(self, name):
        value = getattr(self._inner, name)
        if inspect.ismethod(value):
            return lambda *args, **kwargs: self._finish(value(*args, **kwargs))
        return value

    def __enter__(self):
        return self._finish(self._inner.__aenter__())

    def __exit__(self, *error):
        return self._finish(self._inner.__aexit__(*error))


@contextmanager
def loop_in_a_thread():
    started, errors = threading.Event(), []
    state = {}

    async def run():
        state.update(loop=asyncio.get_running_loop(), stop=asyncio.Event())
        state["loop"].set_exception_handler(lambda _, context: errors.append(context))
        started.set()
        await state["stop"].wait()

    thread = threading.Thread(target=lambda: asyncio.run(run()))
    thread.start()
    started.wait()
    try:
        yield state["loop"]
    finally:
        state["loop"].call_soon_threadsafe(state["stop"].set)
        thread.join()
    assert errors == []


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request, start):
    """Makes clients of each style, which are closed before the servers end."""
    with ExitStack() as stack:
        loop = stack.enter_context(loop_in_a_thread()) if request.param == "asyncio" else None

        def connect(url, timeout=PATIENT, **options):
            if loop is None:
                return stack.enter_context(Weir.from_url(url, timeout=timeout, **options))
            client = OnLoop(AsyncWeir.from_url(url, timeout=timeout, **options), loop)
            stack.callback(client.close)
            return client

        yield connect


@pytest.fixture
def weir(connect, server):
    return connect(server.url)


@pytest.fixture
def python():
    """Starts Python processes that end with the test."""
    with ExitStack() as stack:

        def python(*arguments, **options):
            command = [sys.executable, *map(str, arguments)]
            options = {"cwd": Path(__file__).parent, "stdout": subprocess.PIPE} | options
            process = stack.enter_context(subprocess.Popen(command, text=True, **options))
            stack.callback(process.kill)
            return process

        yield python


@pytest.fixture
def load(monkeypatch):
    """Imports an example."""

    def load(name, url):
        monkeypatch.setenv("REDIS_URL", url)
        spec = importlib.util.spec_from_file_location(name, ROOT / f"examples/{name}.py")
        example = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, example)
        spec.loader.exec_module(example)
        return example

    return load


@pytest.fixture
def serve(python):
    """Serves an application over HTTP, and returns a client for it."""
    with ExitStack() as stack:

        def serve(framework, app, url, *options, **environment):
            port = free_port()
            arguments = {
                "asgi": [
                    "uvicorn",
                    app,
                    *(["--factory"] if app.startswith(("apps:", "small_apps:")) else []),
                    "--host",
                    "127.0.0.1",
                    "--no-proxy-headers",
                    "--no-access-log",
                ],
                "wsgi": ["flask", "--app", app, "run", "--host", "127.0.0.1"],
            }[framework]
            environment = os.environ | environment | {"REDIS_URL": url}
            process = python("-m", *arguments, *options, "--port", port, env=environment)
            eventually(lambda: process.poll() is not None or is_listening(port), 60)
            client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False)
            return stack.enter_context(client)

        yield serve
