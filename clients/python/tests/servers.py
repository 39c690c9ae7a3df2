"""Real servers for the tests: lone, watched by Sentinels, or in a cluster."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

ROOT = Path(__file__).parents[3]
MODULE = Path(os.environ.get("WEIR_MODULE", ROOT / "target/release/libweir.so")).resolve()
SERVER = os.environ.get("WEIR_SERVER", "redis-server")
CLUSTER_BUS_OFFSET = 10_000


def eventually(condition, seconds=30):
    """Returns the first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"this never came true: {condition.__code__}"
        time.sleep(0.01)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


# Below the range that the kernel gives to outgoing connections, with room for the cluster bus.
ports = iter(range(10_000 + os.getpid() % 40 * 250, 22_000))


def free_port():
    for port in ports:
        try:
            for needed in (port, port + CLUSTER_BUS_OFFSET):
                socket.create_server(("127.0.0.1", needed)).close()
            return port
        except OSError:
            continue
    raise AssertionError("no port is free")


class Server:
    def __init__(self, folder, *settings, module=True, sentinel=False):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.folder = folder / str(self.port)
        self.folder.mkdir()
        lines = [f"port {self.port}", "bind 127.0.0.1", f"dir {self.folder}", "logfile log"]
        if not sentinel:
            lines += ['save ""', "repl-diskless-sync-delay 0"]
        if module and not sentinel:
            assert MODULE.exists(), f"build {MODULE}, or set WEIR_MODULE"
            lines.append(f"loadmodule {MODULE}")
        (self.folder / "config").write_text("\n".join([*lines, *settings, ""]))
        self.command = [SERVER, self.folder / "config", *(["--sentinel"] if sentinel else [])]
        self.redis = redis.Redis(
            "127.0.0.1", self.port, protocol=2, socket_timeout=30, retry=Retry(NoBackoff(), 0)
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command)
        eventually(lambda: self.process.poll() is not None or is_listening(self.port))
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.redis.close()

    def call(self, *words):
        return self.redis.execute_command(*words)

    def calls(self, command):
        return self.redis.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)

    def used(self, key):
        """The units in use, read without the client under test."""
        reply = self.call("CL.INFO", key)
        return reply[reply.index(b"used") + 1] if reply else 0

    def waiting(self):
        return self.redis.info("clients")["blocked_clients"]

    def connections(self):
        """How many it has accepted since it started."""
        return self.redis.info("stats")["total_connections_received"]

    def follows_its_primary(self):
        return self.redis.info("replication").get("master_link_status") == "up"

    @contextmanager
    def stalled(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


def make_certificate(folder, name, signed_by=None):
    key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    command += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    arguments = [*command.split(), "-keyout", key, "-out", certificate]
    if signed_by:
        arguments += ["-CA", signed_by["ssl_certfile"], "-CAkey", signed_by["ssl_keyfile"]]
        arguments += ["-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(arguments, check=True, capture_output=True)
    return {"ssl_certfile": str(certificate), "ssl_keyfile": str(key)}


def start_with_tls(start, identity, root=None):
    """A server that has this certificate, and wants it of its clients too. Also gives its URL."""
    (certificate, key), port = identity.values(), free_port()
    trusted = (root or identity)["ssl_certfile"]
    files = f"tls-cert-file {certificate}", f"tls-key-file {key}", f"tls-ca-cert-file {trusted}"
    server = start(f"tls-port {port}", "tls-auth-clients yes", *files)
    server.call("PING")
    return server, f"rediss://127.0.0.1:{port}"


class Cluster:
    """Three primaries, with a third of the slots each."""

    def __init__(self, start, *settings):
        self.settings = ("cluster-enabled yes", *settings)
        self.start = start
        self.nodes = [start(*self.settings) for _ in range(3)]
        for number, node in enumerate(self.nodes):
            slots = range(number * 16384 // 3, (number + 1) * 16384 // 3)
            node.call("CLUSTER", "ADDSLOTS", *slots)
            node.call("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for node, other in [(0, 1), (0, 2), (1, 2)]:
            self.nodes[node].call("CLUSTER", "MEET", "127.0.0.1", self.nodes[other].port)
        # A node that doesn't require full coverage is "ok" before it knows every slot.
        for line in [b"slots_assigned:16384", b"state:ok"]:
            eventually(
                lambda line=line: all(line in node.call("CLUSTER", "INFO") for node in self.nodes)
            )
        self.url = f"redis+cluster://127.0.0.1:{self.nodes[0].port}"

    def slot(self, key):
        return self.nodes[0].call("CLUSTER", "KEYSLOT", key)

    def owner(self, key):
        slot = self.slot(key)
        ranges = self.nodes[0].call("CLUSTER", "SLOTS")
        [port] = [owner[1] for first, last, owner, *_ in ranges if first <= slot <= last]
        return next(node for node in self.nodes if node.port == port)

    def used(self, key):
        return self.owner(key).used(key)

    def add_replica(self, primary):
        replica, name = self.start(*self.settings), primary.call("CLUSTER", "MYID")
        for node in self.nodes:
            replica.call("CLUSTER", "MEET", "127.0.0.1", node.port)
        eventually(lambda: name in replica.call("CLUSTER", "NODES"))
        replica.call("CLUSTER", "REPLICATE", name)
        eventually(replica.follows_its_primary)
        for node in self.nodes:
            eventually(lambda node=node: b"slave " + name in node.call("CLUSTER", "NODES"))
        return replica

    @contextmanager
    def moving(self, key):
        """Moves a key's slot to the next node. The block can move keys one by one."""
        slot, source = self.slot(key), self.owner(key)
        target = self.nodes[(self.nodes.index(source) + 1) % 3]
        target_name = target.call("CLUSTER", "MYID")
        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.call("CLUSTER", "MYID"))
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target_name)

        def move(*keys):
            source.call("MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, "KEYS", *keys)

        yield move
        while keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, 100):
            move(*keys)
        for node in dict.fromkeys([target, source, *self.nodes]):
            node.call("CLUSTER", "SETSLOT", slot, "NODE", target_name)
