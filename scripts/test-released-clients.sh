#!/usr/bin/env bash
# Runs the last release's clients, with their own tests of every command, against this module.
set -euo pipefail
cd "$(dirname "$0")/.."
export WEIR_MODULE=$PWD/target/release/libweir.so CARGO_TARGET_DIR=$PWD/target
cd target/released/0.3

PYTHONPATH=clients/python/src pytest --quiet clients/python/tests/test_{commands,holds,limits}.py
cargo test --locked --quiet -p weir-client -p weir-cli --test client --test cli -- commands:: holds:: stats:: top:: usage::
