/* Takes a profile on FreeBSD, with that system's own DTrace, or for an event with its pmcstat. The caller
 * runs the command there. */
#pragma once

#include "tools/profile/sampler/sampler.h"

struct freebsd_run {
    struct profile *profile;
    const struct sampling *sampling;
    const char *command; /* or NULL */
    pid_list processes;
    int64_t duration; /* in nanoseconds; 0 is no limit */

    /* freebsd_command() sets these. */
    const char *script; /* D, or pmcstat's arguments */
    const char *mark;
};

/* Sets `sampling->point` to what pmcstat calls an event. A clock is left to the timer. */
bool freebsd_choose_event(struct arena *arena, const char *name, struct sampling *sampling,
                          struct problem *problem);
/* How many of those events make a sample, unless the user says. */
uint64_t freebsd_usual_period(const char *event);
/* Its arguments, which end with NULL. */
const char *const *freebsd_command(struct freebsd_run *run);
/* Takes its exit status and output, and passes on what the profiled command printed. False with a problem if
 * there is no profile. `has_failed` says whether the profiled command did. */
bool freebsd_read(const struct freebsd_run *run, int status, const struct buffer *output, bool *has_failed,
                  struct problem *problem);
