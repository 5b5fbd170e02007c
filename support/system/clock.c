#include "support/system/clock.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/system/file.h"
#include "support/system/thread.h"

#define FIRST_TIME_NAMESPACE 0xeffffffaU

/* The kernel shows the offsets of the namespace that the task's children get. After unshare(), the task
 * itself is still in the old one. */
int64_t clock_lead_of(pid_t task)
{
    struct arena arena = {0};
    const char *folder = task ? arena_printf(&arena, "/proc/%d", task) : "/proc/self";
    struct stat own;
    bool is_in_first =
        stat(arena_printf(&arena, "%s/ns/time", folder), &own) == 0 && own.st_ino == FIRST_TIME_NAMESPACE;
    char *offsets =
        is_in_first ? NULL : file_read_text(&arena, arena_printf(&arena, "%s/timens_offsets", folder));
    char *next = offsets ? strstr(offsets, "monotonic") : NULL;
    int64_t lead = 0;
    if (next) {
        lead = strtoll(next + strlen("monotonic"), &next, 10) * SECOND;
        lead += strtoll(next, NULL, 10);
    }
    arena_free(&arena);
    return lead;
}

int64_t clock_steady(void)
{
    /* A fork may be in another namespace than its parent. */
    static _Thread_local pid_t owner;
    static _Thread_local int64_t lead;
    pid_t self = getpid();
    if (owner != self)
        lead = clock_lead_of(0);
    owner = self;
    return clock_now() - lead;
}

/* Any delay between the two readings adds to the difference, so the least of a few counts. */
int64_t clock_steady_origin(void)
{
    enum {
        ATTEMPTS = 4
    };
    int64_t least = INT64_MAX;
    for (int i = 0; i < ATTEMPTS; i++) {
        int64_t steady = clock_steady();
        int64_t origin = clock_wall() - steady;
        least = origin < least ? origin : least;
    }
    return least;
}

/* The source's name does not tell, as kvm-clock and xen work either way. So a thread tries, under a filter of
 * its own that makes the system call fail. */
static void *try_clock(void *fails)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    *(bool *)fails = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                     prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 &&
                     clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}) != 0;
    return NULL;
}

bool clock_takes_system_call(void)
{
    /* A trial is slow, and the kernel seldom changes its source. */
    static _Thread_local bool fails;
    static _Thread_local int64_t next_trial;
    pthread_t thread;
    if (clock_now() >= next_trial && thread_start(&thread, try_clock, &fails)) {
        pthread_join(thread, NULL);
        next_trial = clock_now() + SECOND;
    }
    return fails;
}

int64_t clock_tick(void)
{
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return resolution.tv_nsec;
}
