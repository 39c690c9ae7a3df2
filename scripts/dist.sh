#!/usr/bin/env bash
# Packs the given library and programs, their licence, checksums and needs into target/dist.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(cargo pkgid | sed 's/.*[@#]//')
glibc=$(objdump -T "$@" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1)
name=weir-$version-linux-$(uname -m)

rm -rf target/dist
mkdir -p "target/dist/$name"
cp "$@" LICENSE "target/dist/$name"
cd "target/dist/$name"
cat >README <<TEXT
Weir $version, for Redis 6.2 or later and Valkey, on Linux $(uname -m) with glibc ${glibc#GLIBC_} or later.

    sha256sum --check SHA256SUMS
    redis-server --loadmodule "\$PWD/libweir.so"
    redis-cli CL.THROTTLE user:1 15 30 60
    ./weir-cli stats
    ./weir-gateway --url redis://127.0.0.1 --config your-rules.yaml
TEXT
sha256sum "${@##*/}" >SHA256SUMS
cd ..
tar --create --gzip --owner=0 --group=0 --file "$name.tar.gz" "$name"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "target/dist/$name.tar.gz needs glibc ${glibc#GLIBC_} or later"
