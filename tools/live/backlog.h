/* Events that wait for a system call's strings.
 *
 * A handler in the kernel cannot wait for a page, so it fails to read a path that the program has yet to
 * touch, as is usual for a literal. Once the call has fetched the path, it can be read. Until then the call's
 * entry waits here, and so do all later events, which keeps them in order. The strings come with the call's
 * exit or its exec. Those of a call that blocks are read from /proc. */
#pragma once

#include "abi/syscalls.h"
#include "arch/arch.h"
#include "trace/event.h"
#include "trace/number_map.h"

/* Says whether a call's entry is to be recorded, once its strings are there. It is one block on the heap. */
struct judge {
    bool (*accepts)(const struct judge *judge, const struct event *entry);
};

/* A call's entry, with strings that could not be read. */
struct unread_call {
    uint64_t task;
    pid_t tid;                              /* 0 if its memory is not to be read from /proc */
    uint64_t addresses[FUNCTION_ARGUMENTS]; /* 0 for the arguments that are known */
    struct judge *judge;                    /* or NULL; the backlog comes to own it */
};

struct backlog {
    VECTOR(struct waiting_event *) events;
    size_t first;            /* those before it have gone */
    struct number_map calls; /* the entries that lack strings, by their task */
    uint64_t given_up;       /* so many entries went on without theirs */
};

static inline bool backlog_is_empty(const struct backlog *backlog)
{
    return backlog->first == backlog->events.count;
}

/* Keeps a copy. `call` is NULL for an event that is whole. */
void backlog_add(struct backlog *backlog, const struct event *event, const struct unread_call *call);
/* The entry for which the task owes strings, or NULL. */
const struct event *backlog_entry_of(const struct backlog *backlog, uint64_t task);
/* Gives it an argument, unless that is known. */
void backlog_supply(struct backlog *backlog, uint64_t task, size_t argument, const char *text);
/* Lets it go on with what it has. `has_bad_address` says that the kernel could not read the rest either. */
void backlog_settle(struct backlog *backlog, uint64_t task, bool has_bad_address);
/* Looks after the calls that take long. The events up to `now` have been added. INT64_MAX settles them all.
 */
void backlog_review(struct backlog *backlog, int64_t now);
/* Plays the events that need wait no longer. False if the sink has stopped. */
bool backlog_play(struct backlog *backlog, struct sink *sink);
/* The time up to which no event is waiting. */
int64_t backlog_horizon(const struct backlog *backlog);
void backlog_free(struct backlog *backlog);
