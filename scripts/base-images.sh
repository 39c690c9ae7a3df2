#!/usr/bin/env bash
# Makes stand-ins for the Dockerfile's two base images, for a machine that reaches no registry:
# Debian's packages, and this machine's Rust and certificates. Usage: RUST_IMAGE REDIS_IMAGE
set -euo pipefail
((EUID == 0)) || exec sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" "$0" "$@"
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

echo "Building base images from Debian's packages"
debootstrap --variant=minbase --include=redis-tools bookworm "$root" >/dev/null
rm -rf "$root"/var/cache/apt/archives/*.deb
ln -s redis-check-rdb "$root/usr/bin/redis-server"
printf '#!/bin/sh\nexec "$@"\n' | install -m 755 /dev/stdin "$root/usr/local/bin/docker-entrypoint.sh"
tar -C "$root" -c . | docker import --change 'WORKDIR /data' - "$2" >/dev/null

rust=$(rustc --print sysroot)
mkdir -p "$root/usr/local/lib/rustlib"
cp -L "$rust"/bin/{cargo,rustc} "$root/usr/local/bin"
cp -a "$rust"/lib/*.so* "$root/usr/local/lib"
cp -a "$(dirname "$(rustc --print target-libdir)")" "$root/usr/local/lib/rustlib"
install -D -m 644 {,"$root"}/etc/ssl/certs/ca-certificates.crt
tar -C "$root" -c . | docker import - "$1" >/dev/null
