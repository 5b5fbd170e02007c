/* The viewer is a child process that talks to the relay daemon through libbabeltrace2, and sends on records.
 *
 * The library's calls block for as long as the daemon is silent, cannot go on after an interruption, and
 * abort on some answers. In a process of its own, none of that takes the screen, Ctrl-C or a script's end
 * probes with it. */
#pragma once

#include <sys/types.h>

#include "trace/relay/address.h"

enum viewer_task {
    VIEWER_SENDS_EVENTS,
    VIEWER_SENDS_TEXT, /* as `view` prints it */
};

/* Returns the process, or -1 with the cause in errno. `*input` becomes the pipe with its records. It ends
 * with the caller. */
pid_t viewer_start(const struct relay_address *address, enum viewer_task task, int *input);
