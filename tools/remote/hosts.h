/* The hosts of --remote: their names, and the steps from a name to a `struct host`. */
#pragma once

#include "tools/remote/client.h"

struct remote_options {
    text_list hosts;
    const char *shell; /* or NULL for ssh */
    bool uses_sudo;
};

static inline bool remote_is_asked(const struct remote_options *remote)
{
    return remote->hosts.count || remote->shell;
}

/* Checks the options, and adds the name by which each host is shown. */
bool remote_labels(struct arena *arena, const struct remote_options *remote, text_list *labels,
                   struct problem *problem);
/* A label as part of a file's name. */
const char *remote_file_label(struct arena *arena, const char *label);

/* Reaches a shell on the one host that the options name, which may run any POSIX system. Whatever the
 * outcome, the caller closes the transport. */
bool remote_connect(struct arena *arena, const struct remote_options *remote, struct transport *transport,
                    struct problem *problem);
/* Puts the runner in that shell's place. The client's `transport` and `on_failure` are given. */
bool remote_start_runner(struct client *client, struct problem *problem);
