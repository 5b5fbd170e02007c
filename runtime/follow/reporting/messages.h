/* Messages between the controller and the supervisor, over a socket pair. Its closing is a message too: to
 * the supervisor it says "undo everything and go", whether the controller is done or dead. */
#pragma once

#include <limits.h>

#include "abi/common.h"

enum message_kind {
    /* To the supervisor */
    MESSAGE_BEGUN,   /* process probes may run now. MESSAGE_STARTED follows those that have waited. */
    MESSAGE_RELEASE, /* number: whether to trace the command */
    MESSAGE_PAUSE,   /* number: a thread to stop for a moment. MESSAGE_PAUSED answers. */
    MESSAGE_RESUME,  /* number: the same thread, whether or not the answer has come */
    /* To the controller, and back again */
    MESSAGE_WAITING, /* number: a ticket, by which a thread waits until its process probes have run */
    /* To the controller */
    MESSAGE_PROCESS, /* number: a process probe to run, for `subject` */
    MESSAGE_PAUSED,  /* number: the thread; `pause` says how it went */
    MESSAGE_STARTED, /* number: the command's pid */
    MESSAGE_FILE,    /* text: a file that was searched for markers */
    MESSAGE_MATCHED, /* number: a probe that has a site */
    MESSAGE_ABSENT,  /* number: a probe that has none so far; text: why */
    MESSAGE_REMEDY,  /* number: the same probe; text: what would work */
    MESSAGE_PROBED,  /* number: how many processes of a selection are probed now */
    MESSAGE_NOTE,    /* text, for -v */
    MESSAGE_WARNING,
    MESSAGE_ERROR, /* text: the run cannot keep its promises */
    MESSAGE_ENDED, /* number: the command's wait status, or 0 for attached processes */
    MESSAGE_DONE,  /* all is undone. number: whether the supervisor lives on, for a successor */
};

struct pause_report {
    int refusal; /* an errno, or 0 */
    bool was_waiting;
    int64_t call; /* the system call that it was in, or -1 */
    uint64_t pc, sp, frame_pointer, link, thread_pointer;
};

struct message_head {
    int64_t kind, number;
    union {
        struct subject subject;
        struct pause_report pause;
    };
};

struct message {
    struct message_head head;
    char text[PATH_MAX];
};

void channel_send(int channel, enum message_kind kind, int64_t number, const char *text);
/* Sends a message, unless it would have to wait for room. */
bool channel_offer(int channel, const struct message_head *head, const char *text);
/* Whether the other side will send no more. */
bool channel_is_closed(int channel);
/* False when the other side has closed. */
bool channel_receive(int channel, struct message *message);
