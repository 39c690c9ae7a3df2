"""Takes with ids, on keys that have few."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from .cases import GCRA
from .measure import KEYS
from .server import COUNTED_SERVERS, start

COLUMNS = ["Call", "Against SET PX", "MEMORY USAGE with one id"]
IDS = 10
UUID = "123e4567-e89b-12d3-a456-426614174000"
BASELINE = ["SET {key} value PX 3600000"]
CALLS = {
    "A take with an id": [f"CL.TAKE {{key}} {GCRA} ID {{id}}"],
    "A held take and its settle, each": [
        f"CL.TAKE {{key}} {GCRA} ID {{id}} HOLD 60000",
        "CL.SETTLE 1 {key} {id} 1",
    ],
}


def instructions(module: Path, lines: list[str]) -> float:
    """For each call, while every key goes from one id to ten."""
    rounds = [
        [
            shlex.split(line.format(key=f"user:{key}", id=f"request-{number}"))
            for line in lines
            for key in range(KEYS)
        ]
        for number in range(IDS)
    ]
    counts = []
    for _ in range(COUNTED_SERVERS):
        with start(module, counted=True) as server:
            server.run(rounds[0])
            counts.append(server.instructions([call for later in rounds[1:] for call in later]))
            if server.call("CL.TOP"):
                raise SystemExit(f"{lines} was refused")
    return min(counts)


def costs(weir: Path) -> Iterator[list[object]]:
    baseline = instructions(weir, BASELINE)
    for (name, lines), hold in zip(CALLS.items(), [[], ["HOLD", "1m"]], strict=True):
        with start(weir) as server:
            server.call("CL.TAKE", "user:1", "total 1", "ID", UUID, *hold)
            size = server.call("MEMORY", "USAGE", "user:1")
        yield [name, instructions(weir, lines) / baseline, size]
