"""Measures Weir beside native commands, Lua and redis-cell. docs/performance.md has the method."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from . import large_keys, measure
from .cases import BASELINE, CASES, Case
from .report import chart, table
from .server import start

CHART = Path("target/performance.svg")
Modules = dict[Case, Path]


def costs(modules: Modules, ratios: dict[Case, float]) -> Iterator[list[object]]:
    counts = {}
    for case, module in modules.items():
        with start(module, counted=True) as counted:
            counts[case] = measure.instructions(counted, case)
        ratios[case] = counts[case] / counts[BASELINE]
        with start(module) as server:
            size = measure.fill(server, case, 100_000)
            measure.prepare(server, case)
            load = measure.load(server, case)
        yield [case.name, counts[case], ratios[case], load.cpu_us, load.per_second, size]


def loads(modules: Modules) -> Iterator[list[object]]:
    for case, module in modules.items():
        with start(module) as server:
            measure.prepare(server, case)
            runs = [measure.load(server, case, pipeline=1), measure.load(server, case)]
        replicated, sent = measure.with_replica(module, case)
        figures = [f"{run.per_second:,.0f} ({run.p99_ms:.2f})" for run in [*runs, replicated]]
        yield [case.name, *figures, sent]


def scale(modules: Modules) -> Iterator[list[object]]:
    for case, module in modules.items():
        row: list[object] = [case.name]
        for keys in [100_000, 1_000_000]:
            with start(module) as server:
                size = measure.fill(server, case, keys)
                row += [measure.load(server, case, keys=keys).cpu_us, size]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("weir", type=Path, help="the path of libweir.so")
    parser.add_argument("--cell", type=Path, help="the path of redis-cell's library")
    parser.add_argument("--only", help="measure just the cost of cases with this in their name")
    given = parser.parse_args()
    weir = given.weir.resolve()
    with start(weir) as server:
        name = f"Redis {server.info('redis_version')}"
        has_increx = "increx" in server.call("COMMAND")
    modules = {}
    for case in CASES:
        if case is not BASELINE and (given.only or "").lower() not in case.name.lower():
            continue
        if case.by == "redis-cell" and not given.cell:
            print(f"Not measured: {case.name}. CELL=path gives its library.")
        elif case.name == "INCREX" and not has_increx:
            print("Not measured: INCREX, which came with Redis 8.8. WEIR_SERVER picks a server.")
        else:
            modules[case] = given.cell.resolve() if case.by == "redis-cell" else weir

    ratios: dict[Case, float] = {}
    columns = [
        "Call",
        "Instructions",
        "Against SET PX",
        "Server µs",
        "Calls a second",
        "Bytes a key",
    ]
    table(f"Cost of a call on {name}", columns, costs(modules, ratios))
    chart(ratios, name, CHART)
    if given.only:
        return
    modules = {case: module for case, module in modules.items() if case.in_depth}
    columns = ["Call", "No pipeline", "Pipelined", "Pipelined, with a replica", "Replication bytes"]
    table("Calls a second (p99 in ms)", columns, loads(modules))
    columns = ["Call", "µs at 100,000 keys", "Bytes a key", "µs at 1,000,000 keys", "Bytes a key"]
    table("Many keys", columns, scale(modules))
    table("Many ids", large_keys.HOLD_COLUMNS, large_keys.holds(weir))
    micros = large_keys.first_take_after_mass_expiry_us(weir)
    print(f"\nThe first take after 100,000 holds have expired takes {micros} µs.")
    sliding, log = large_keys.log_bytes(weir)
    print(f"10,000 events take {sliding:,} bytes under `sliding`, and {log:,} in a sorted set.")
    print(f"\nThe chart is {CHART}.")


main()
