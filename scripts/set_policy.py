#!/usr/bin/env python3
"""Sets or deletes one policy on every node of a deployment, replicas included.

It prints a line for each node, and exits with 1 if it missed any. It needs redis-py.
"""

import argparse
import os
import sys
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry


def call(settings: dict[str, Any], *words: str) -> Any:
    patience: dict[str, Any] = {
        "socket_timeout": 5,
        "socket_connect_timeout": 5,
        "retry": Retry(NoBackoff(), 1),
    }
    pool = redis.ConnectionPool(**settings, **patience, protocol=2, decode_responses=True)
    with redis.Redis.from_pool(pool) as client:
        return client.execute_command(*words)


def cluster_nodes(seed: dict[str, Any]) -> list[tuple[str, int]]:
    """Nodes that are down are listed too, so that they are reported as missed."""
    nodes = []
    for line in call(seed, "CLUSTER", "NODES").splitlines():
        address, _, rest = line.split()[1].partition("@")
        ip, _, port = address.rpartition(":")
        # A certificate is for the announced host name, if there is one. A node that has met no
        # other doesn't know its own address.
        host_name = [*rest.split(","), ""][1]
        nodes.append((host_name or ip or seed["host"], int(port)))
    return nodes


def replication_nodes(seed: dict[str, Any]) -> list[tuple[str, int]]:
    """The given server, and every server that replication links to it."""
    nodes, seen = [(seed.get("host", "localhost"), seed.get("port", 6379))], set()
    distinct = []
    for host, port in nodes:
        try:
            info = info_of(seed | {"host": host, "port": port})
        except redis.RedisError:
            info = {"run_id": f"{host}:{port}"}
        # One server may go by several addresses.
        if info["run_id"] in seen:
            continue
        seen.add(info["run_id"])
        distinct.append((host, port))
        if "master_host" in info:
            nodes.append((info["master_host"], info["master_port"]))
        replicas = [info[f"slave{n}"] for n in range(info.get("connected_slaves", 0))]
        nodes.extend((replica["ip"], replica["port"]) for replica in replicas)
    return distinct


def info_of(settings: dict[str, Any]) -> dict[str, Any]:
    info: dict[str, Any] = call(settings, "INFO")
    return info


def sentinel_nodes(sentinel: dict[str, Any], group: str) -> list[tuple[str, int]]:
    primary = call(sentinel, "SENTINEL", "MASTER", group)
    nodes = [primary, *call(sentinel, "SENTINEL", "REPLICAS", group)]
    fields = [dict(zip(node[::2], node[1::2], strict=True)) for node in nodes]
    return [(node["ip"], int(node["port"])) for node in fields]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="WEIR_USER and WEIR_PASSWORD log in to the nodes, in place of the URL's login.",
    )
    parser.add_argument("url", help="any node, or a Sentinel: redis://host:port")
    parser.add_argument("name")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("limit", nargs="?", help="such as '100/1m burst=20'")
    action.add_argument("--delete", action="store_true")
    parser.add_argument("--sentinel", metavar="GROUP", help="the name that the Sentinel watches")
    parser.add_argument("--rewrite", action="store_true", help="run CONFIG REWRITE on each node")
    given = parser.parse_args()
    change = ["DEL", given.name] if given.delete else ["SET", given.name, given.limit]
    variables = {"username": "WEIR_USER", "password": "WEIR_PASSWORD"}
    login = {field: os.environ[name] for field, name in variables.items() if name in os.environ}

    try:
        seed = parse_url(given.url)
        if given.sentinel:
            nodes = sentinel_nodes(seed, given.sentinel)
        elif "path" in seed:
            parser.error("give a host and a port, by which the other nodes can be reached too")
        elif info_of(seed | login)["cluster_enabled"]:
            nodes = cluster_nodes(seed | login)
        else:
            nodes = replication_nodes(seed | login)
    except (KeyError, ValueError, redis.RedisError) as error:
        parser.error(f"can't list the nodes (for a Sentinel, give --sentinel): {error}")
    missed = 0
    for host, port in nodes:
        node, state = seed | login | {"host": host, "port": port}, "MISSED"
        try:
            call(node, "CL.POLICY", *change)
            state = "NOT SAVED"
            if given.rewrite:
                call(node, "CONFIG", "REWRITE")
            print(f"{host}:{port} ok")
        except redis.RedisError as error:
            missed += 1
            print(f"{host}:{port} {state}: {error}")
    print(f"{len(nodes) - missed} of {len(nodes)} nodes done")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
