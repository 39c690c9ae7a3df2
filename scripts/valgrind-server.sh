#!/bin/sh
# A WEIR_SERVER that runs redis-server under valgrind, which sees into a dynamically linked
# jemalloc such as Debian's. Each finding starts a line of the log with "==", which fails the test.
# The server's own compression reads uninitialised memory by design, so it is switched off.
exec valgrind --quiet --soname-synonyms='somalloc=*jemalloc*' --child-silent-after-fork=yes \
    redis-server "$@" --rdbcompression no
