/* Preloaded into a server, this makes its wall clock show the Unix millisecond that is in the
 * file WEIR_CLOCK. Monotonic clocks run on. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static int64_t now_ms(void) {
    static volatile int64_t *shown;
    if (!shown) shown = mmap(NULL, 8, PROT_READ, MAP_SHARED, open(getenv("WEIR_CLOCK"), O_RDONLY), 0);
    return *shown;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_REALTIME) return syscall(SYS_clock_gettime, clock, time);
    int64_t ms = now_ms();
    *time = (struct timespec){ms / 1000, ms % 1000 * 1000000};
    return 0;
}

int gettimeofday(struct timeval *time, void *zone) {
    int64_t ms = now_ms();
    *time = (struct timeval){ms / 1000, ms % 1000 * 1000};
    return 0;
}

/* Valkey loads a module so that it would find the real clock first. */
void *dlopen(const char *path, int flags) {
    void *(*real)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return real(path, flags & ~RTLD_DEEPBIND);
}
