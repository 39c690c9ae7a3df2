#!/usr/bin/env bash
# Installs what is missing for each named job: build, run, test, bench, lint, docker or matrix.
# System packages come from apt. Everything else goes under target/, and no service is started.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/target/tools
PATH=$tools/bin:$PATH
mkdir -p "$tools/bin"

has() { command -v "$1" >/dev/null; }

apt_get() {
    has apt-get || { echo "Without apt, install these yourself: ${*:2}" >&2; exit 1; }
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    [[ -v is_updated ]] || "${sudo[@]}" apt-get -qq update
    is_updated=1
    [[ $1 == install ]] || sudo=()
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends "$@" >/dev/null
}

install() {
    echo "Installing $* with apt"
    apt_get install "$@"
}

build() {
    has cc || install gcc libc6-dev
    has clang || [[ -v LIBCLANG_PATH ]] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
        install libclang-dev
}

# The redis-server package starts a service. redis-tools has the same program under another name.
run() {
    build
    has redis-cli || install redis-tools
    has "${WEIR_SERVER:-redis-server}" || ln -sf "$(command -v redis-check-rdb)" "$tools/bin/redis-server"
}

python() {
    cmp -s scripts/requirements.txt "$tools/requirements.txt" && return
    python3 -c 'import ensurepip' 2>/dev/null || install python3-venv
    echo "Installing scripts/requirements.txt into target/tools"
    python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check -r scripts/requirements.txt
    cp scripts/requirements.txt "$tools"
}

# The Python client is tested with the oldest redis-py that it supports, as well as the newest.
oldest_redis_py() {
    [[ -d $tools/oldest-redis-py ]] ||
        "$tools/bin/pip" install --quiet --disable-pip-version-check --no-deps \
            --target "$tools/oldest-redis-py" redis==5.2.0
}

# These packages start services too, so they are only unpacked.
prometheus() {
    has promtool && has prometheus-redis-exporter && return
    echo "Unpacking promtool and prometheus-redis-exporter into target/tools"
    mkdir -p "$tools/unpacked"
    cd "$tools/unpacked"
    apt_get download '~n^'{prometheus,promtool,prometheus-redis-exporter}'$'
    for package in *.deb; do dpkg -x "$package" .; done
    ln -sf "$PWD"/usr/bin/{promtool,prometheus-redis-exporter} "$tools/bin"
    cd "$OLDPWD"
}

matrix() {
    has micromamba || { echo "The matrix takes its servers from conda-forge: install micromamba" >&2; exit 1; }
    for server in redis-server={6.2,7.0,7.2,7.4,8.6,8.8} valkey-server=9; do
        local prefix=target/servers/${server/-server=/-}
        [[ -x $prefix/bin/redis-server ]] && continue
        echo "Installing $server into $prefix"
        micromamba create --quiet --yes --prefix "$PWD/$prefix" --channel conda-forge "$server"
    done
}

for job in "$@"; do
    case $job in
    build | run | matrix) "$job" ;;
    test) run; python; oldest_redis_py; prometheus; has openssl || install openssl ;;
    bench) run; python; has valgrind || install valgrind ;;
    lint) build; python; has shellcheck || install shellcheck ;;
    docker) has docker || install docker.io; has debootstrap || install debootstrap ;;
    *) echo "Unknown job '$job'; see the top of $0" >&2; exit 2 ;;
    esac
done
