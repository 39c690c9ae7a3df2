"""A throwaway server, natively or under callgrind."""

import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import redis

Command = Sequence[str]
SCRIPTS = {path.stem: path.read_text() for path in Path(__file__).parent.glob("lua/*.lua")}
PIPELINE = 100
COUNTED_SERVERS = 5


@dataclass
class Server:
    client: redis.Redis
    folder: Path
    pid: int

    def call(self, *words: object) -> Any:
        return self.client.execute_command(*words)

    def knows(self, command: Command) -> bool:
        """Runs it on an empty server."""
        try:
            self.call("FLUSHALL")
            self.call(*command)
        except redis.ResponseError:
            return False
        return True

    def info(self, field: str) -> Any:
        return self.call("INFO", "everything")[field]

    def cpu_seconds(self) -> float:
        return float(self.info("used_cpu_user") + self.info("used_cpu_sys"))

    def flush(self) -> int:
        """Deletes every key, and returns the bytes that this frees: the data's, and no buffer's."""
        full = self.info("used_memory")
        self.call("FLUSHALL", "SYNC")
        return int(full - self.info("used_memory"))

    def run(
        self, commands: Iterable[Command], pipeline: int = PIPELINE, pause: float = 0
    ) -> list[Any]:
        """Sends the commands in pipelines, each with its pause. Returns the last one's replies."""
        replies, remaining = [], iter(commands)
        while batch := list(islice(remaining, pipeline)):
            queue = self.client.pipeline(transaction=False)
            for command in batch:
                queue.execute_command(*command)
            replies = queue.execute()
            if pause:
                time.sleep(pause)
        return replies

    def pipe(self, lines: Iterable[str]) -> None:
        """Sends many commands, as they are typed, faster than `run` can."""
        command = ["redis-cli", "-s", f"{self.folder}/socket", "--pipe"]
        text = "".join(f"{line}\r\n" for line in lines)
        subprocess.run(command, input=text.encode(), check=True, capture_output=True)

    def instructions(
        self, commands: Sequence[Command], pipeline: int = PIPELINE, pause: float = 0
    ) -> float:
        """What the whole server executes for each command, and in a pause after each pipeline.

        Callgrind dumps at every ECHO.
        """
        control = ["callgrind_control", "--instr=on", str(self.pid)]
        subprocess.run(control, check=True, capture_output=True)
        # The server shrinks an idle connection's buffer, which makes long replies dearer by chance.
        self.client.connection_pool.disconnect()
        self.call("ECHO", "start")
        self.run(commands, pipeline, pause)
        self.call("ECHO", "end")
        totals = re.findall(r"^totals: (\d+)", self.last_dump().read_text(), re.M)
        return int(totals[0]) / len(commands)

    def instructions_in(self, library: str) -> int:
        """Of all that `instructions` last counted, those in the library's own code."""
        command = ["callgrind_annotate", "--threshold=100", str(self.last_dump())]
        lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        counts = re.findall(rf"^ *([\d,]+) .*{re.escape(library)}\]$", lines, re.M)
        return sum(int(count.replace(",", "")) for count in counts)

    def last_dump(self) -> Path:
        return max(self.folder.glob("callgrind.*"), key=lambda path: int(path.suffix[1:]))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def start(module: Path | None, *options: object, counted: bool = False) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        callgrind = ["valgrind", "--tool=callgrind", "--quiet", "--instr-atstart=no"]
        callgrind += ["--dump-before=echoCommand", f"--callgrind-out-file={folder}/callgrind"]
        # The periodic work of the server falls into one run and not another, so it is left out.
        callgrind += ["--toggle-collect=serverCron", "--collect-atstart=yes"]
        command = [*(callgrind if counted else []), os.environ.get("WEIR_SERVER", "redis-server")]
        command += ["--unixsocket", f"{folder}/socket", "--port", "0", "--bind", "127.0.0.1"]
        command += ["--dir", name, "--save", "", "--hz", "1", "--repl-diskless-sync-delay", "0"]
        command += [*map(str, options), *(["--loadmodule", str(module)] if module else [])]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                client = redis.Redis(
                    unix_socket_path=f"{folder}/socket", protocol=2, socket_timeout=None
                )
                while not is_up(client):
                    if process.poll() is not None:
                        raise SystemExit(f"this did not start: {' '.join(command)}")
                    time.sleep(0.05)
                for script in SCRIPTS.values():
                    client.script_load(script)
                yield Server(client, folder, process.pid)
            finally:
                process.kill()


def is_up(client: redis.Redis) -> bool:
    try:
        return bool(client.ping())
    except redis.ConnectionError:
        return False


@contextmanager
def replica_of(primary: Server, module: Path | None) -> Iterator[None]:
    """A replica needs the module where redis-cell replicates its own command."""
    port = free_port()
    primary.call("CONFIG", "SET", "port", port)
    primary.call("CONFIG", "SET", "client-output-buffer-limit", "replica 0 0 0")
    with start(module, "--replicaof", "127.0.0.1", port):
        primary.call("WAIT", 1, 0)
        yield
