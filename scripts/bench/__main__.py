"""Measures Weir beside native commands, Lua and redis-cell. The manual has the method."""

import argparse
import math
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from . import few_ids, large_keys, measure, stalls, waiters
from .cases import BASELINE, CASES, POLICY, Case
from .report import chart, table
from .server import COUNTED_SERVERS, Server, replica_of, start

CHART = Path("target/performance.svg")
Modules = dict[Case, Path]


@contextmanager
def servers_for(modules: Modules) -> Iterator[dict[Case, Server]]:
    with ExitStack() as stack:
        yield {case: stack.enter_context(start(module)) for case, module in modules.items()}


def count(modules: Modules) -> dict[Case, float]:
    """A server's random hash seed moves a count by about 1%, so the least on several counts."""
    counts = dict.fromkeys(modules, math.inf)
    for module in [*set(modules.values())] * COUNTED_SERVERS:
        with start(module, counted=True) as counted:
            for case in [case for case in modules if modules[case] == module]:
                counts[case] = min(counts[case], measure.instructions(counted, case))
    return counts


def costs(modules: Modules, ratios: dict[Case, float]) -> Iterator[list[object]]:
    with servers_for(modules) as servers:
        timed = measure.race(servers)
        sizes = {case: measure.key_bytes(servers[case], case, 100_000) for case in servers}
    counts = count(modules)
    for case, load in timed.items():
        ratios[case] = counts[case] / counts[BASELINE]
        yield [case.name, counts[case], ratios[case], load.cpu_us, load.per_second, sizes[case]]


def against(modules: Modules, other: Path) -> Iterator[list[object]]:
    """What a server ran before moves a count too, so both libraries run the same cases."""
    with start(other) as server:
        server.call(*POLICY)
        cases = [case for case in modules if case.by == "Weir" and server.knows(case.command(0))]
    ours, theirs = (
        count({case: modules[case] for case in cases}),
        count(dict.fromkeys(cases, other)),
    )
    for case in cases:
        yield [case.name, theirs[case], ours[case], f"{ours[case] / theirs[case]:.3f}"]


def loads(modules: Modules) -> Iterator[list[object]]:
    with servers_for(modules) as servers, ExitStack() as replicas:
        races = [measure.race(servers, pipeline=1), measure.race(servers)]
        for case, server in servers.items():
            replicas.enter_context(replica_of(server, modules[case]))
        races.append(measure.race(servers))
        for case, server in servers.items():
            figures = [f"{race[case].per_second:,.0f} ({race[case].p99_ms:.2f})" for race in races]
            yield [case.name, *figures, measure.replication_bytes(server, case)]


def noise(weir: Path) -> Iterator[list[object]]:
    """Pipelined calls a second against SET PX's in the same turn. Its twin shows chance alone."""
    cases = [BASELINE, replace(BASELINE, name="SET PX again"), CASES[1]]
    with servers_for(dict.fromkeys(cases, weir)) as servers:
        runs = measure.take_turns(servers)
    for case in cases[1:]:
        pairs = zip(runs[case], runs[BASELINE], strict=True)
        ratios = [run.per_second / baseline.per_second for run, baseline in pairs]
        yield [case.name, min(ratios), statistics.median(ratios), max(ratios)]


def scale(modules: Modules) -> list[list[object]]:
    rows: dict[Case, list[object]] = {case: [case.name] for case in modules}
    for keys in [100_000, 1_000_000]:
        with servers_for(modules) as servers:
            for case, server in servers.items():
                measure.fill(server, case, keys)
            for case, load in measure.race(servers, keys=keys).items():
                rows[case] += [load.cpu_us, measure.key_bytes(servers[case], case, keys)]
    return list(rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("weir", type=Path, help="the path of libweir.so")
    parser.add_argument("--against", type=Path, help="only compare costs with this other library")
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

    if given.against:
        columns = ["Call", "The other", "This one", "Ratio"]
        return table("Instructions of a call", columns, against(modules, given.against.resolve()))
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
    table("Single runs against SET PX", ["Call", "Lowest", "Median", "Highest"], noise(weir))
    columns = ["Call", "µs at 100,000 keys", "Bytes a key", "µs at 1,000,000 keys", "Bytes a key"]
    table("Many keys", columns, scale(modules))
    table("Few ids", few_ids.COLUMNS, few_ids.costs(weir))
    table("Many ids", large_keys.HOLD_COLUMNS, large_keys.holds(weir))
    table("The slowest call on a crowded key", stalls.CROWD_COLUMNS, stalls.crowds(weir))
    table("The largest calls", stalls.LARGEST_COLUMNS, stalls.largest_calls(weir))
    table("Twelve workers on concurrent 3", waiters.POOL_COLUMNS, waiters.pools(weir))
    table("Waking", ["Figure", "Value"], waiters.waking(weir))
    sliding, log = large_keys.log_bytes(weir)
    print(f"\n10,000 events take {sliding:,} bytes under `sliding`, and {log:,} in a sorted set.")
    print(f"\nThe chart is {CHART}.")


main()
