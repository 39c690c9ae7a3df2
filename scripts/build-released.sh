#!/usr/bin/env bash
# Builds the last release from the repository's history, as target/released/libweir.so.
set -euo pipefail
cd "$(dirname "$0")/.."
commit=21267f4
folder=target/released

[[ -f $folder/libweir.so && $(<"$folder/commit") == "$commit" ]] && exit
rm -rf "$folder"
mkdir -p "$folder/source"
git archive "$commit" | tar -x -C "$folder/source"
# It is no member of the workspace that it lies in.
echo '[workspace]' >>"$folder/source/Cargo.toml"
cargo build --release --locked --manifest-path "$folder/source/Cargo.toml" --target-dir "$folder/build"
echo "$commit" >"$folder/commit"
cp "$folder/build/release/libweir.so" "$folder"
