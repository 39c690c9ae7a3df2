#!/usr/bin/env bash
# Runs the server tests on each server of the matrix. With --quick, only the oldest server and
# Valkey get the whole suite, and the others what can differ on them. That leaves out the newest,
# on which .ci/run has `make test` run. Each server that gets the whole suite also runs the tests of
# the clients without the module.
set -euo pipefail
cd "$(dirname "$0")/.."
# With the Makefile's sets of packages, nothing is built again.
engine=(-p weir-core -p weir-module -p weir-harness)
clients=(-p weir-client -p weir-cli -p weir-python)
can_differ=(access:: loading:: manual:: memory:: policies:: replication:: soak:: unloading:: waiting:: writes::)

for server in "$PWD"/target/servers/*/bin/redis-server; do
    case ${1-}:$server in
    --quick:*/redis-8.8/*) tests=(--ignored) ;;
    */redis-8.8/* | */valkey-9/*) tests=(--include-ignored) ;;
    --quick:*/redis-[78].*/*) tests=("${can_differ[@]}") ;;
    *) tests=() ;;
    esac
    "$server" --version
    WEIR_SERVER=$server cargo test --locked --quiet "${engine[@]}" --test server -- "${tests[@]}"
    [[ ${1-}:$server == --quick:*/redis-[78].*/* ]] && continue
    WEIR_SERVER=$server cargo test --locked --quiet "${clients[@]}" --test client --test cli -- \
        no_module:: one_product::
    WEIR_SERVER=$server cargo test --locked --quiet -p weir-gateway --test gateway -- resp::
done
