/* The recorder's children, each of which writes one trace. Private to the recorder. */
#pragma once

#include <signal.h>

#include "tools/record/lttng_programs.h"
#include "tools/record/output/outlet.h"
#include "tools/record/output/upkeep.h"
#include "tools/record/recorder.h"

struct child {
    pid_t pid;
    pid_t program; /* 0 for the kernel's */
    char stem[40]; /* of its trace's folder, within the recording's */
    struct mailbox *mailbox;
    bool is_announced;             /* the program has asked to be recorded */
    bool is_replaced;              /* it is finishing its trace */
    int succession;                /* a program's: the socket by which a successor takes it over */
    struct changeover *changeover; /* the kernel's: with a successor */
};

struct recorder {
    struct store store;
    struct recording recording;
    struct live_source *sources[DOMAINS]; /* for new children */
    int64_t clock_offset;                 /* one for all traces, so that they merge in order */
    struct tally *tally;                  /* shared with the children */
    int signals, listener, control;
    struct lttng_listener lttng;
    sigset_t old_mask;
    VECTOR(struct child) children;
    struct upkeep upkeep;
};

/* For the kernel or a program. Returns once it records. */
bool children_add(struct recorder *recorder, pid_t program);
/* For a program that waits at this connection, which is closed. */
void children_add_announced(struct recorder *recorder, pid_t program, int connection);
/* Gives the work of the domain's children to new ones, which have its current source. False if one of them
 * goes on as before. */
bool children_replace(struct recorder *recorder, enum domain domain);
/* `options` are those of waitpid(). False if no child was there to collect. */
bool children_collect(struct recorder *recorder, int options);
