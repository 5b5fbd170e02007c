/* Takes a profile on FreeBSD, with that system's own DTrace. The caller runs the command there. */
#pragma once

#include "tools/profile/sampler/sampler.h"

struct dtrace_run {
    struct profile *profile;
    const struct sampling *sampling;
    const char *command; /* or NULL */
    pid_list processes;
    int64_t duration; /* in nanoseconds; 0 is no limit */

    /* freebsd_command() sets these. */
    const char *script, *mark;
};

/* Its arguments, which end with NULL. */
const char *const *freebsd_command(struct dtrace_run *run);
/* Takes its exit status and output, and passes on what the profiled command printed. False with a problem if
 * there is no profile. `has_failed` says whether the profiled command did. */
bool freebsd_read(const struct dtrace_run *run, int status, const struct buffer *output, bool *has_failed,
                  struct problem *problem);
