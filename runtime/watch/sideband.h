/* The kernel's own reports of forks, execs and new code, from perf's side-band records. They stop no process,
 * and come a moment late. */
#pragma once

#include "runtime/tracee.h"

enum sideband_kind {
    SIDEBAND_FORK, /* of a process or a thread */
    SIDEBAND_EXIT, /* also where an exec gains privilege, and so takes a thread's perf events from it */
    SIDEBAND_EXEC,
    SIDEBAND_MAPPING,
    SIDEBAND_LOST, /* some reports did not fit */
};

struct sideband_report {
    enum sideband_kind kind;
    pid_t pid, tid;
    pid_t parent; /* of a fork */
    struct mapping mapping;
    uint64_t time;
    size_t order;
};

typedef VECTOR(struct sideband_report) sideband_report_list;

/* For every process, as an event for one thread would need a buffer on each CPU too. NULL if the kernel
 * refuses. With `may_calm`, reports end no wait while there is a flood of them. */
struct sideband *sideband_open(bool may_calm);
/* Waits until there may be reports, or the time is up. */
void sideband_wait(struct sideband *sideband, int milliseconds);
/* All that have come, oldest first. */
sideband_report_list sideband_read(struct sideband *sideband, struct arena *arena);
