/* A whole recording in one step, which lasts as long as its run. */
#pragma once

#include "compiler/options.h"
#include "tools/live/plan.h"

struct foreground_recording {
    text_list events, contexts;  /* as the user spells them */
    const struct filter *filter; /* for all of the events, or NULL */
    struct level_test level;
    const char *folder;
    bool is_system_wide; /* with a target, the kernel's events of other processes are kept too */
    bool omits_contexts; /* the usual ones */
};

/* The options have the run. A failure with an empty problem has been explained already. */
bool record_in_foreground(const struct foreground_recording *request, const struct compile_options *options,
                          struct problem *problem);
