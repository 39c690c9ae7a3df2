"""Measures the speed and the memory of `weir-cli replay`."""

import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from .report import table

CLI = "target/release/weir-cli"
LINES = 1_000_000
TURNS = 5
START_MS = 1_800_000_000_000
# Callers are drawn from this many, which are replaced one by one as the log goes on.
ACTIVE = 10_000
LINES_FOR_A_NEW_CALLER = 10
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0"


def access_line(at: datetime, address: str) -> str:
    request = f'"GET /api/items?page=2 HTTP/1.1" 200 5120 "https://shop.example/" "{AGENT}"'
    return f"{address} - - [{at:%d/%b/%Y:%H:%M:%S} +0000] {request}\n"


def csv_line(at: datetime, address: str) -> str:
    return f"{at.isoformat(timespec='milliseconds')},{address},/api/items,200\n"


def json_line(at: datetime, address: str) -> str:
    stamp = at.isoformat(timespec="milliseconds")
    return f'{{"time":"{stamp}","key":"{address}","path":"/api/items","status":200}}\n'


def write_log(path: Path, line: Callable[[datetime, str], str], lines: int) -> Path:
    """A thousand calls a second, each up to 50 ms out of order. A few callers make many of them."""
    chance = random.Random(1)
    with path.open("w") as log:
        if line is csv_line:
            log.write("time,key,path,status\n")
        for number in range(lines):
            at = datetime.fromtimestamp((START_MS + number + 50 * chance.random()) / 1_000, UTC)
            newest = number // LINES_FOR_A_NEW_CALLER + ACTIVE
            caller = newest - int(ACTIVE * chance.random() ** 4)
            log.write(line(at, f"10.{caller >> 16}.{caller >> 8 & 255}.{caller & 255}"))
    return path


@dataclass(frozen=True, order=True)
class Run:
    cpu_seconds: float
    peak_mb: float
    callers: int
    refused: int


def watch(process: subprocess.Popen[bytes]) -> tuple[float, float]:
    """Waits for its end, and gives its CPU seconds and its peak of memory in MB.

    The peak is read from /proc, since the one that wait4 gives starts at this process's own.
    """
    peak_kb = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak_kb = int(found[1]) if found else peak_kb
        time.sleep(0.005)
    return ended[2].ru_utime + ended[2].ru_stime, peak_kb / 1_024


def replay(log: Path, lines: int, limits: list[str]) -> Run:
    options = [word for limit in limits for word in ("--limit", limit)]
    report = log.with_name("report.json")
    command = [CLI, "replay", str(log), "--json", *options]
    with report.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        cpu_seconds, peak_mb = watch(process)
    row = json.loads(report.read_text())[0]
    if row["calls"] != lines:
        raise SystemExit(f"weir-cli read {row['calls']} of {lines} lines")
    return Run(cpu_seconds, peak_mb, row["callers"], row["refused"])


def speeds(folder: Path) -> Iterator[list[object]]:
    formats = {"Access log": access_line, "CSV": csv_line, "JSON lines": json_line}
    logs = {name: write_log(folder / name, line, LINES) for name, line in formats.items()}
    several = ["5/m", "sliding 5/m", "fixed 5/m"]
    cases = [(name, ["5/m"]) for name in logs]
    cases += [("Access log", limits) for limits in (["sliding 5/m"], ["5/m and 20/h"], several)]
    turns = [[replay(logs[name], LINES, limits) for name, limits in cases] for _ in range(TURNS)]
    best = [min(runs) for runs in zip(*turns, strict=True)]
    for (name, limits), run in zip(cases, best, strict=True):
        shown, pace = ", ".join(f"`{limit}`" for limit in limits), LINES / run.cpu_seconds
        refused = f"{run.refused / LINES:.0%}"
        yield [name, shown, refused, pace, best[0].cpu_seconds / run.cpu_seconds]


def memory(folder: Path) -> Iterator[list[object]]:
    """Under `total` no key ever expires, so that row shows what the live keys take."""
    logs = {lines: write_log(folder / str(lines), csv_line, lines) for lines in (LINES, 10 * LINES)}
    for limit in ["5/m", "total 5"]:
        runs = {lines: replay(log, lines, [limit]) for lines, log in logs.items()}
        for lines, run in runs.items():
            growth = run.peak_mb / runs[LINES].peak_mb
            yield [f"`{limit}`", lines, run.callers, run.peak_mb, growth]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        columns = ["Log", "Limits", "Refused", "Lines a CPU second", "Against the first"]
        table("weir-cli replay: speed", columns, speeds(Path(folder)))
        columns = ["Limit", "Lines", "Callers", "Peak MB", "Against a million lines"]
        table("weir-cli replay: memory", columns, memory(Path(folder)))


if __name__ == "__main__":
    main()
