/* Takes a profile: with the sampler's script on Linux, and with DTrace or pmcstat on FreeBSD. */
#pragma once

#include "compiler/options.h"
#include "tools/profile/sampler/sampler.h"
#include "tools/remote/transport.h"

enum taking {
    TAKEN,
    TAKEN_IN_PART, /* the run failed later, and has said so; the profile has the samples until then */
    NOT_TAKEN,     /* `problem` says why, unless that has been shown */
};

/* Sets `sampling->point` from an event as perf spells it. A clock is left to the timer. */
bool take_choose_event(const struct compile_options *options, const char *name, struct sampling *sampling,
                       struct problem *problem);
/* The options have the run. */
enum taking take_with_script(const struct compile_options *options, const struct sampling *sampling,
                             struct profile *profile, struct problem *problem);
/* `command` is the text of the run's command, or NULL. */
enum taking take_on_freebsd(struct transport *transport, const struct run_options *run, const char *command,
                            const struct sampling *sampling, struct profile *profile,
                            struct problem *problem);
