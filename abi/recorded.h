/* What a handler sees of a recorded event: a row of values. Replay compiles and runs in one process, so none
 * of this is stored. */
#pragma once

#include "abi/common.h"

struct recorded_value {
    int64_t number; /* of a string, its length */
    const char *text;
};

/* The row starts with these, and goes on with the event's fields. */
enum recorded_fact {
    FACT_TIME,
    FACT_CPU,
    FACT_TID,
    FACT_PID,
    FACT_PPID,
    FACT_THREAD_NAME,
    FACT_UID,
    FACT_GID,
    FACT_TASK,
    FACT_EVENT_NAME,
    FACT_SHORT_NAME, /* as a live probe has it: the kernel's, the marker's, or the system call's */
    FIRST_FIELD,
};

/* Live, a script gets the address of a string or a task. It gets one here too, which no machine has. */
#define RECORDED_STRINGS (INT64_C(1) << 56) /* and the value's place in the row, shifted */
#define RECORDED_TASKS (INT64_C(1) << 57)   /* and the thread's id, shifted */

enum {
    RECORDED_STRING_SHIFT = 24,
    RECORDED_TASK_SHIFT = 8,
};

struct recorded_task {
    int64_t tid, pid, ppid;
    char name[64];
};

static inline int64_t recorded_string_address(size_t place)
{
    return RECORDED_STRINGS + ((int64_t)place << RECORDED_STRING_SHIFT);
}
