"""Measures gateways that have a limit for each caller beside one for the whole site."""

import argparse
import asyncio
import statistics
import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from .gateway import Service, gateway_with
from .report import table
from .rust_client import cluster
from .server import Server, free_port, start

LOAD = "target/gateway/examples/load"
TURNS = 5
SECONDS = 2
# No run reaches these limits.
RULES = """
routes:
  - {name: caller, by: address, limit: fixed 1000000000/1h}
  - {name: site, limit: fixed 1000000000/1h}
"""


def pace(gateways: Sequence[Service], connections: int) -> float:
    """Requests a second. Each connection is a caller of its own, and must always be granted."""
    addresses = ",".join(f"127.0.0.1:{gateway.http}" for gateway in gateways)
    command = [LOAD, "auth", addresses, str(connections), str(SECONDS)]
    requests, grants, seconds = subprocess.check_output(command, text=True).split()
    if grants != requests:
        raise SystemExit(f"only {grants} of {requests} requests were granted")
    return int(requests) / float(seconds)


def compare(name: str, baseline: Sequence[Service], other: Sequence[Service]) -> list[object]:
    turns = [(pace(baseline, 256), pace(other, 256)) for _ in range(TURNS)]
    return row(name, turns)


def row(name: str, turns: Sequence[tuple[float, float]]) -> list[object]:
    paces = [statistics.median(each) for each in zip(*turns, strict=True)]
    return [name, *paces, statistics.median(other / baseline for baseline, other in turns)]


def start_distant_relay(server: Server, delay: float) -> int:
    """A port that leads to `server`, and holds each request back for `delay` seconds."""

    async def pipe(source: asyncio.StreamReader, sink: asyncio.StreamWriter, late: float) -> None:
        with suppress(ConnectionError):
            while piece := await source.read(1 << 20):
                asyncio.get_running_loop().call_later(late, sink.write, piece)
        sink.close()

    async def relay(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, upstream = await asyncio.open_unix_connection(server.folder / "socket")
        await asyncio.gather(pipe(requests, upstream, delay), pipe(replies, client, 0))

    loop, port = asyncio.new_event_loop(), free_port()
    loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", port))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return port


def rows(weir: Path) -> Iterator[list[object]]:
    with ExitStack() as stack:
        port = free_port()
        server = stack.enter_context(start(weir, "--port", port))
        rules = server.folder / "rules.yaml"
        rules.write_text(RULES)

        def gateways(count: int, port: int, *flags: str) -> list[Service]:
            # Under `raise` an outage can't pass for a grant.
            words = ["--url", f"redis://127.0.0.1:{port}", "--on-error", "raise", *flags]
            return [stack.enter_context(gateway_with(rules, words)) for _ in range(count)]

        with_module, without = gateways(4, port), gateways(4, port, "--no-module")
        yield compare("One gateway without the module", with_module[:1], without[:1])
        yield compare("Four gateways without the module", with_module, without)

        far, turns = gateways(1, start_distant_relay(server, 0.010), "--no-module"), []
        for _ in range(TURNS):
            alone = pace(far, 16)
            with ThreadPoolExecutor() as pool:
                near = pool.submit(pace, without[:1], 64)
                turns.append((alone, pace(far, 16)))
            near.result()
        yield row("A gateway 10 ms away, beside a near one", turns)

        cluster_port, _ = stack.enter_context(cluster(weir))
        yield compare("One gateway on a cluster", with_module[:1], gateways(1, cluster_port))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weir", type=Path, help="the path of libweir.so")
    weir = parser.parse_args().weir.resolve()
    build = ["cargo", "build", "--profile", "gateway", "--locked", "--target-dir", "target"]
    targets = ["-p", "weir-gateway", "-p", "weir-client", "--bins", "--example", "load"]
    subprocess.run([*build, *targets], check=True)
    columns = ["Set-up", "The baseline", "This", "Ratio"]
    table("A caller's key and a shared one, in requests a second", columns, rows(weir))


if __name__ == "__main__":
    main()
