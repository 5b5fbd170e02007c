/* Finds the programs that are linked to LTTng's own liblttng-ust.
 *
 * As it starts, that library connects to a socket in its home, where a session daemon would be. It holds the
 * program for up to three seconds, until the daemon has answered or hung up. So the recorder listens there,
 * attaches, and hangs up, without a word of LTTng's protocol.
 *
 * A real daemon keeps its socket. The library then still opens a file in /dev/shm, which tells the recorder
 * to look for new programs, but cannot hold them. */
#pragma once

#include <sys/stat.h>

#include "support/system/process.h"

enum {
    LTTNG_SOCKETS = 2
};

struct lttng_listener {
    int events; /* is readable when there is something to take; or -1 */
    int lock, openings;
    const char *folder;
    struct {
        int descriptor;
        struct stat status;
    } sockets[LTTNG_SOCKETS];
    VECTOR(struct lttng_caller) callers;
};

/* Does nothing where the library could not reach us, or another recording listens already. */
void lttng_listener_open(struct lttng_listener *listener, struct arena *arena);
/* With `is_owner`, the sockets are removed too. */
void lttng_listener_close(struct lttng_listener *listener, bool is_owner);

/* What the listener asks of the recorder. */
struct lttng_host {
    /* For a program that is waiting. The recorder takes the descriptor, and treats it as it would the
     * connection of tools/tracef/announce.h. */
    void (*greet)(struct lttng_host *host, pid_t program, int connection);
    /* One has started that could not reach us. */
    void (*look_for_programs)(struct lttng_host *host);
};

/* Call it when `events` is readable. It does not wait. */
void lttng_listener_serve(struct lttng_listener *listener, struct lttng_host *host);

/* Whether a process with these lines in /proc/PID/maps has the library, and our home for it. */
bool lttng_is_own_program(pid_t pid, const char *maps);
/* Whether a real daemon has the socket. */
bool lttng_daemon_is_running(struct arena *arena);
