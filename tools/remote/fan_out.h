/* Several hosts at once. Each gets a process of its own, which does all that one --remote would, so that
 * neither a slow host nor a failure holds up the others. */
#pragma once

#include <sys/types.h>

#include "support/buffer.h"
#include "support/problem.h"
#include "support/system/rotation.h"
#include "support/vector.h"

enum {
    MEMBER_STREAMS = 3 /* standard output, standard error, and the script's own output */
};

struct member {
    const char *label;
    pid_t pid;
    int streams[MEMBER_STREAMS];
    struct buffer lines[MEMBER_STREAMS]; /* those that have not ended yet */
    int result;                          /* a file in memory that the member may fill */
    int output;                          /* in its own process: where the script's output goes */
    bool has_failed;
};

struct fan {
    /* Given: */
    int output;              /* for the scripts' own */
    const char *output_path; /* as in a run's options */
    struct rotation_limits limits;
    bool writes_json;

    VECTOR(struct member) members;
    struct member *own; /* in a member's process; NULL in the first */
    struct rotation file;
    bool prefixes;
    bool has_output; /* until then, a file keeps what it had, in case no host gets to run */
    int write_error;
};

/* Forks a member for each label. It returns in each of those at once, and in the first process once all have
 * ended and failures have been named. Members die with the first process, also after a failure here. */
bool fan_out(struct fan *fan, struct arena *arena, const text_list *labels, struct problem *problem);
/* The descriptor, for something that is about to be written. */
int fan_output(struct fan *fan);
bool fan_has_failed(const struct fan *fan);
