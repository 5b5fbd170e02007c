/* What /proc says of the processes that are running. */
#pragma once

#include "support/system/process.h"

struct process_status {
    char name[64];
    char state;
    pid_t pid, ppid, tracer;
    uid_t user;
    bool has_memory; /* a kernel thread has none */
};

/* False if the thread has gone. */
bool process_status_of(pid_t tid, struct process_status *status);
/* A process counts as its own descendant. */
bool process_descends_from(pid_t pid, pid_t ancestor);
