#!/bin/sh
# A WEIR_SERVER that runs redis-server under valgrind, which sees into a dynamically linked
# jemalloc such as Debian's. Each finding starts a line of the log with "==", which fails the test.
# The server reads uninitialised memory in two places with no module loaded: its compression, which
# is switched off, and its cluster bus, which is suppressed.
exec valgrind --quiet --soname-synonyms='somalloc=*jemalloc*' --child-silent-after-fork=yes \
    --suppressions=/dev/fd/3 redis-server "$@" --rdbcompression no 3<<END
{
    cluster-bus
    Memcheck:Cond
    fun:clusterUpdateSlotsConfigWith
}
END
