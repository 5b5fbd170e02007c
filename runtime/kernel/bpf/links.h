/* The descriptors that hold a run's attachments. Closing one waits for the kernel's readers, for tens of
 * milliseconds, so threads do it: the controller goes on meanwhile, and they share some of those waits. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "support/system/thread.h"
#include "support/vector.h"

enum {
    MAX_CLOSERS = 32,
    NO_PROCESS = -1,
};

struct link {
    int descriptor;
    pid_t process; /* with whose end it becomes useless, or NO_PROCESS */
    bool is_batch; /* of batches.h, so it fires for as long as any of that process's threads lives */
};

struct links {
    VECTOR(struct link) open;
    pthread_t closers[MAX_CLOSERS];
    size_t closer_count;

    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t has_work;
    VECTOR(int) unwanted;
    int64_t last_added;
    size_t closed, total; /* for the progress of links_close_all() */
    bool is_urgent, is_over;
};

void links_init(struct links *links);
void links_add(struct links *links, struct link link);
/* Returns at once. They are closed when no link has been added for a moment, or too many are waiting. */
void links_close_process(struct links *links, pid_t process);
/* For one that lives on, and would have hits meanwhile. */
void links_close_process_now(struct links *links, pid_t process);
/* The same for only its batches. */
void links_close_batches(struct links *links, pid_t process);
/* Has those that wait closed without that pause, as they keep a file open. */
void links_hurry(struct links *links);
/* The caller closes this one. */
void links_give_up(struct links *links, int descriptor);
/* Returns once all are closed, or soon after Ctrl-C, when a child does the rest. No link may be added after
 * it. */
void links_close_all(struct links *links);
