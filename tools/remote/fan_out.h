/* Several hosts at once. Each gets a process of its own, which does all that one --remote would, so that
 * neither a slow host nor a failure holds up the others. */
#pragma once

#include "cli/options.h"

enum {
    MEMBER_STREAMS = 3 /* standard output, standard error, and the script's own output */
};

struct member {
    const char *label;
    pid_t pid;
    int streams[MEMBER_STREAMS];
    struct buffer lines[MEMBER_STREAMS]; /* those that have not ended yet */
    int result;                          /* a file in memory that the member may fill */
    bool has_failed;
};

struct fan {
    VECTOR(struct member) members;
    bool prefixes, writes_json;
    int output;      /* for the scripts' own */
    bool has_output; /* until then, a file keeps what it had, in case no host gets to run */
    int write_error;
};

/* `output` is given. In a new process, returns its member, with that host alone in the options and the
 * script's output in `run.output`. In the first, returns NULL once all have ended and failures have been
 * named. */
struct member *fan_out(struct fan *fan, struct options *options);
/* The descriptor, for something that is about to be written. */
int fan_output(struct fan *fan);
bool fan_has_failed(const struct fan *fan);

/* For a subcommand. With several hosts, forks a process for each, in which it returns with that host alone in
 * the options. The first process prefixes their lines, and exits when they have. With fewer hosts it does
 * nothing. Returns the host's label if it forked, and otherwise NULL. */
const char *remote_fan_out(struct options *options);
