"""Measures weir-gateway: its CPU, the server's work, the latency it adds, and its memory."""

import argparse
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .report import table
from .server import Server, free_port, start

GATEWAY = "target/gateway/weir-gateway"
IDLE_SERVICE = "target/gateway/examples/idle-service"
METHOD = "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
TURNS = 5
CALLS = 50_000
MOST_KEYS = 1_000_000
VISIT = [
    "X-Forwarded-Method: GET",
    "X-Forwarded-Host: example.com",
    "X-Forwarded-Uri: /api/items/7?page=2",
    "X-Forwarded-For: 203.0.113.9",
    "X-Api-Key: k-1f3a9c",
]
# No run reaches these limits.
RULES = """
domain: edge
descriptors:
  - {key: remote_address, rate_limit: {unit: hour, requests_per_unit: 1000000000}}
  - {key: second, rate_limit: {unit: second, requests_per_unit: 1000000000}}
  - {key: smooth, rate_limit: {limit: 100000/1d}}
  - {key: caller, rate_limit: {limit: fixed 10/1d}}
routes:
  - {name: site, by: address, limit: fixed 1000000000/1h}
  - {name: login, match: {methods: POST, path: /login}, by: address, limit: 5/m}
  - {name: api, match: {path: /api/*}, by: secret:x-api-key, limit: calendar 1000000000/hour}
"""


@dataclass(frozen=True)
class Service:
    pid: int
    grpc: int
    http: int = 0

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1_024

    def grants(self) -> int:
        connection = http.client.HTTPConnection("127.0.0.1", self.http)
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
        return sum(map(int, re.findall(r'reason="ok"} (\d+)', page)))


@contextmanager
def serving(command: list[str], port: int) -> Iterator[int]:
    """Runs a program until the block ends. Gives its process id once it listens."""
    with subprocess.Popen(command) as process:
        try:
            while not is_listening(port):
                if process.poll() is not None:
                    raise SystemExit(f"this did not start: {' '.join(command)}")
                time.sleep(0.05)
            yield process.pid
        finally:
            process.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def gateway(
    server: Server, in_memory: bool = False, program: Sequence[str] = (GATEWAY,)
) -> Iterator[Service]:
    rules = server.folder / "rules.yaml"
    rules.write_text(RULES)
    flags = [] if in_memory else ["--url", f"unix://{server.folder}/socket"]
    with gateway_with(rules, flags, program) as service:
        yield service


@contextmanager
def gateway_with(
    rules: Path, flags: Sequence[str], program: Sequence[str] = (GATEWAY,)
) -> Iterator[Service]:
    grpc, port = free_port(), free_port()
    command = [*program, "--config", str(rules), "--log", "error", "--timeout", "60", *flags]
    command += ["--grpc", f"127.0.0.1:{grpc}", "--http", f"127.0.0.1:{port}"]
    with serving(command, port) as pid:
        yield Service(pid, grpc, port)


@contextmanager
def idle_service() -> Iterator[Service]:
    port = free_port()
    with serving([IDLE_SERVICE, f"127.0.0.1:{port}"], port) as pid:
        yield Service(pid, port)


def grpc_request(key: str, own_hits: int | None) -> bytes:
    """One descriptor of one entry, in gRPC's frame."""

    def field(number: int, value: bytes) -> bytes:
        return bytes([number << 3 | 2, len(value)]) + value

    entry = field(1, key.encode()) + field(2, b"203.0.113.9")
    hits = b"" if own_hits is None else field(3, bytes([1 << 3, own_hits]))
    message = field(1, b"edge") + field(2, field(1, entry) + hits)
    return b"\0" + len(message).to_bytes(4, "big") + message


def h2load(calls: int, *arguments: object) -> None:
    report = subprocess.check_output(["h2load", "-n", str(calls), *map(str, arguments)], text=True)
    if f"{calls} 2xx" not in report:
        raise SystemExit(report)


def load(
    service: Service,
    folder: Path,
    calls: int,
    key: str = "remote_address",
    own_hits: int | None = None,
) -> None:
    body, before = folder / "request", service.http and service.grants()
    body.write_bytes(grpc_request(key, own_hits))
    headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
    url = f"http://127.0.0.1:{service.grpc}/{METHOD}"
    h2load(calls, "-c", 4, "-m", 32, "-d", body, *headers, url)
    if service.http and (granted := service.grants() - before) != calls:
        raise SystemExit(f"the gateway granted {granted} of {calls} calls")


def load_auth(service: Service, _folder: Path, calls: int) -> None:
    before = service.grants()
    headers = [word for header in VISIT for word in ("-H", header)]
    h2load(calls, "--h1", "-c", 4, *headers, f"http://127.0.0.1:{service.http}/auth")
    if (granted := service.grants() - before) != 2 * calls:
        raise SystemExit(f"two routes granted {granted} times in {calls} calls")


def own_instructions(
    server: Server, program: str, send: Callable[[Service, Path, int], None], calls: int = 4_000
) -> float:
    """The gateway's instructions for each call, once it is warm."""
    counts = server.folder / "gateway-counts"
    callgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={counts}"]
    with gateway(server, program=[*callgrind, program]) as service:

        def control(action: str) -> None:
            command = ["callgrind_control", action, str(service.pid)]
            subprocess.run(command, check=True, capture_output=True)

        send(service, server.folder, 500)
        control("--zero")
        send(service, server.folder, calls)
        control("--dump")
    return int(re.findall(r"summary: (\d+)", Path(f"{counts}.1").read_text())[0]) / calls


def against_other(server: Server, other: str) -> Iterator[list[object]]:
    ways: dict[str, Callable[[Service, Path, int], None]] = {
        "gRPC": load,
        "gRPC, a cost": partial(load, own_hits=2),
        "gRPC, a check": partial(load, key="second", own_hits=0),
        "/auth, two routes": load_auth,
    }
    for name, send in ways.items():
        theirs, ours = (own_instructions(server, program, send) for program in [other, GATEWAY])
        yield [name, theirs, ours, ours / theirs]


def cpu(server: Server) -> Iterator[list[object]]:
    """The services take turns, so that a noisy moment falls on all alike."""
    with ExitStack() as stack:
        services = {
            "tonic, deciding nothing": stack.enter_context(idle_service()),
            "The gateway, on a server": stack.enter_context(gateway(server)),
            "The gateway, in memory": stack.enter_context(gateway(server, in_memory=True)),
        }
        runs: dict[str, list[float]] = {name: [] for name in services}
        for _ in range(TURNS):
            for name, service in services.items():
                before = service.cpu_seconds()
                load(service, server.folder, CALLS)
                runs[name].append((service.cpu_seconds() - before) * 1e6 / CALLS)
    medians = [statistics.median(run) for run in runs.values()]
    for name, median in zip(runs, medians, strict=True):
        yield [name, median, median / medians[0]]


def instructions_for(server: Server, service: Service, key: str, calls: int = 4_000) -> float:
    """The server's instructions for each call, counted between two commands that enclose them."""

    def on_signal() -> None:
        server.call("BLPOP", "go", 0)
        try:
            load(service, server.folder, calls, key)
        finally:
            server.call("RPUSH", "done", 1)

    load(service, server.folder, 200, key)
    enclosing = [("RPUSH", "go", "1"), ("BLPOP", "done", "0")]
    with ThreadPoolExecutor() as pool:
        run = pool.submit(on_signal)
        instructions = server.instructions(enclosing) * len(enclosing)
    run.result()
    return instructions / calls


def server_costs(weir: Path) -> Iterator[list[object]]:
    with start(weir, counted=True) as server, gateway(server) as service:
        sets = [("SET", f"key:{number:012}", "1", "PX", "60000") for number in range(100)]
        server.run(sets)
        baseline = server.instructions(sets * 20)
        yield ["SET PX", baseline, 1.0]
        for name, key in [
            ("`unit: hour`", "remote_address"),
            ("`unit: second`", "second"),
            ("`limit:` with a `gcra`", "smooth"),
        ]:
            instructions = instructions_for(server, service, key)
            yield [name, instructions, instructions / baseline]


@contextmanager
def envoy(folder: Path, service: Service, application: int, is_limited: bool) -> Iterator[int]:
    """The manual's config. Without its descriptor, Envoy doesn't call the gateway."""
    port, config = free_port(), Path("gateway/examples/envoy.yaml").read_text()
    ports = {"8000": port, "8081": service.grpc, "3000": application}
    config = re.sub(r"(?<=port_value: )\d+", lambda shown: str(ports[shown[0]]), config)
    if not is_limited:
        absent = "request_headers: {header_name: absent, descriptor_key: absent}"
        config = config.replace("remote_address: {}", absent)
    path = folder / f"envoy-{port}.yaml"
    path.write_text(config)
    command = ["envoy", "--config-path", str(path), "--concurrency", "1", "--log-level", "error"]
    with serving([*command, "--disable-hot-restart"], port):
        yield port


def latency(server: Server, calls: int = 2_000) -> Iterator[list[object]]:
    """One request at a time. A second gateway's health check stands in for the application."""
    log = server.folder / "latency"
    with ExitStack() as stack:
        service, application = (stack.enter_context(gateway(server)) for _ in range(2))
        ports = [
            stack.enter_context(envoy(server.folder, service, application.http, is_limited))
            for is_limited in [False, True]
        ]
        times: list[list[int]] = [[], []]
        for _ in range(TURNS):
            for port, own in zip(ports, times, strict=True):
                log.unlink(missing_ok=True)
                h2load(calls, "--h1", f"--log-file={log}", f"http://127.0.0.1:{port}/healthcheck")
                own += [int(line.split()[2]) for line in log.read_text().splitlines()]
        if service.grants() != TURNS * calls:
            raise SystemExit(f"Envoy asked the gateway {service.grants()} times")
    alone, limited = (statistics.quantiles(own, n=100) for own in times)
    yield ["Envoy alone", alone[49], alone[98]]
    yield ["Envoy, the gateway and a server", limited[49], limited[98]]
    yield ["Added", limited[49] - alone[49], limited[98] - alone[98]]


def memory(server: Server, callers: int, batch: int = 250) -> Iterator[list[object]]:
    with gateway(server, in_memory=True) as service:
        connection = http.client.HTTPConnection("127.0.0.1", service.http)
        empty = service.peak_megabytes()
        for end in range(batch, callers + 1, batch):
            entries = ({"key": "caller", "value": str(it)} for it in range(end - batch, end))
            descriptors = [{"entries": [entry]} for entry in entries]
            body = json.dumps({"domain": "edge", "descriptors": descriptors})
            connection.request("POST", "/json", body)
            connection.getresponse().read()
            if end in (MOST_KEYS // 10, MOST_KEYS, callers):
                if service.grants() != end:
                    raise SystemExit(f"the gateway granted {service.grants()} of {end} calls")
                peak = service.peak_megabytes()
                yield [end, peak, (peak - empty) * 2**20 / min(end, MOST_KEYS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weir", type=Path, help="the path of libweir.so")
    parser.add_argument("--callers", type=int, default=3_000_000, help="for the test of memory")
    parser.add_argument("--against", help="only compare instructions with this other gateway")
    arguments = parser.parse_args()
    weir = arguments.weir.resolve()
    build = ["cargo", "build", "--profile", "gateway", "--locked", "--target-dir", "target"]
    subprocess.run([*build, "-p", "weir-gateway", "--bins", "--examples"], check=True)

    if arguments.against:
        with start(weir) as server:
            columns = ["Call", "The other", "This one", "Ratio"]
            rows = against_other(server, arguments.against)
            table("Gateway: instructions for one decision", columns, rows)
        return

    columns = ["Rule", "Instructions", "Against SET PX"]
    table("Gateway: the server's work for one descriptor", columns, server_costs(weir))
    with start(weir) as server:
        table("Gateway: CPU for one decision", ["Service", "µs", "Against the first"], cpu(server))
        columns = ["A request through", "Median µs", "99th percentile µs"]
        table("Gateway: latency", columns, latency(server))
        columns = ["Distinct callers", "Peak MiB", "Bytes a key"]
        table("Gateway: memory with no server", columns, memory(server, arguments.callers))


if __name__ == "__main__":
    main()
