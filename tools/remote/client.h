/* A host, as the runner on it presents it. */
#pragma once

#include <poll.h>
#include <pthread.h>

#include "runtime/runtime.h"
#include "support/map.h"
#include "tools/remote/transport.h"

struct client {
    struct host host;
    struct transport *transport;
    /* Must not return. The compiler has no use for half an answer. */
    void (*on_failure)(const struct problem *problem);
    pthread_mutex_t sending; /* during a run, a second thread sends too */
    struct map files;        /* from a path there to one here */
};

/* `transport` and `on_failure` are given, and the runner has been started. */
bool client_open(struct client *client, struct problem *problem);
/* Has the host look up -c, --user and the run's other targets. The first two may be NULL. `program` receives
 * the command's file, and `run` the processes that meet its selection. */
bool client_set_target(struct client *client, const char *command, const char *user, struct run_options *run,
                       const char **program, struct problem *problem);

/* For tools/remote/run.c. */

/* Frees the content, which may be NULL. */
bool client_send(struct client *client, enum frame_kind kind, struct buffer *content,
                 struct problem *problem);
/* Waits for a frame. If the descriptor `other` becomes readable first, or a signal comes, gives a BEAT. */
bool client_receive(struct client *client, struct frame *frame, struct pollfd *other,
                    struct problem *problem);
/* Takes a frame of STDOUT or STDERR, which may come at any time. */
bool client_relay(const struct frame *frame);
bool client_is_confused(const struct client *client, struct problem *problem);
void client_add_processes(struct buffer *content, const struct run_options *run);
bool client_run(struct host *host, const struct bundle *bundle, const struct run_options *options,
                struct problem *problem);
