/* One connection to a host, with a POSIX shell at its other end.
 *
 * The only command that ssh or its stand-in is given is the word `sh`. All else goes through that shell's
 * standard input, so neither the transport's quoting nor the login shell matters. A shell may read ahead, so
 * nothing is sent until it has answered what was sent before. */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "support/problem.h"
#include "tools/remote/wire.h"

struct transport {
    struct arena *arena;
    const char *label;
    int64_t patience; /* for how long either side may be silent */

    pid_t pid;
    int input, output; /* from and to the host */
    struct inbox inbox;
    char token[32]; /* starts the shell's answers */
    const char *system, *machine;
    bool is_root;
};

/* As poll(), with `patience` counted in beats. */
int transport_poll(struct pollfd *sources, size_t count, int64_t patience);

/* The first three fields are given. Either `destination` or `shell` may be NULL. */
bool transport_open(struct transport *transport, const char *destination, const char *shell,
                    struct problem *problem);
/* Asks on the terminal if sudo wants a password. */
bool transport_become_root(struct transport *transport, struct problem *problem);
/* Runs a program there, and adds its output to `output`. An interrupt or a lost connection sends it SIGTERM.
 */
bool transport_command(struct transport *transport, const char *const *arguments, struct buffer *output,
                       int *status, struct problem *problem);
/* Copies the runner over, which then takes the shell's place. */
bool transport_start_runner(struct transport *transport, const void *runner, size_t size,
                            struct problem *problem);
/* Gives the other end a moment to leave by itself. */
void transport_close(struct transport *transport);

bool transport_send(struct transport *transport, const void *bytes, size_t size, struct problem *problem);
/* Both are always false. */
bool transport_lost(const struct transport *transport, struct problem *problem);
bool transport_is_silent(const struct transport *transport, struct problem *problem);
