#!/usr/bin/env bash
# Builds each release from the repository's history, as target/released/VERSION/libweir.so, and
# leaves its source beside it. Without arguments it builds them all.
set -euo pipefail
cd "$(dirname "$0")/.."
declare -A commits=([0.1]=21267f4 [0.3]=1f893ee)
(($#)) || set -- "${!commits[@]}"

for version in "$@"; do
    folder=target/released/$version
    [[ -f $folder/libweir.so ]] && continue
    rm -rf "$folder"
    mkdir -p "$folder"
    git archive "${commits[$version]}" | tar -x -C "$folder"
    # It is no member of the workspace that it lies in.
    grep -qx '\[workspace\]' "$folder/Cargo.toml" || echo '[workspace]' >>"$folder/Cargo.toml"
    cargo build --release --locked --manifest-path "$folder/Cargo.toml" --target-dir target/released/build
    cp target/released/build/release/libweir.so "$folder"
done
