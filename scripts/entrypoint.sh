#!/bin/sh
# The image's entrypoint. It loads Weir into whatever server is asked for, and then hands over to
# the base image's own entrypoint.
set -eu

case "${1:--}" in
-* | *.conf) set -- redis-server "$@" ;;
esac

# A server doesn't start if a module is named twice, and CONFIG REWRITE names it in the file.
is_named() {
    case "$*" in *libweir.so*) return ;; esac
    [ -f "${2:-}" ] && grep -qi '^[[:space:]]*loadmodule.*libweir\.so' "$2"
}

case "$*" in
*--sentinel* | *--version* | *--help*) ;;
redis-server* | valkey-server*) is_named "$@" || set -- "$@" --loadmodule /usr/local/lib/weir/libweir.so ;;
esac
exec docker-entrypoint.sh "$@"
