/* Replacing one live source of kernel events with another, so that each event comes from exactly one of them.
 *
 * For a moment both run, each in its own process. A cut by time would not do, since their two handlers for
 * one event read the clock one after the other. So the old source ends after a pass of its choice, and leaves
 * the time of its last event for each task and type. The new one drops its own copies of the events up to
 * that one. */
#pragma once

#include "trace/event.h"
#include "trace/number_map.h"

/* Is shared with the processes that are forked afterwards. NULL on failure. */
struct changeover *changeover_create(void);
void changeover_free(struct changeover *changeover);
/* Whether the old source has given its last event. */
bool changeover_is_done(const struct changeover *changeover);
/* Waits for that. False if it takes so long that the old source must have died. */
bool changeover_await(const struct changeover *changeover);

/* An event as a handler saw it. */
struct sighting {
    const struct event_type *type;
    uint64_t task;
    int64_t time;
};

/* For the old source. Returns whether the event is its own. */
bool changeover_old_takes(struct changeover *changeover, const struct sighting *sighting);
/* Follows each of its passes, with the time when that began. */
void changeover_old_has_passed(struct changeover *changeover, int64_t start);

/* The new source's side. */
struct newcomer {
    struct changeover *changeover; /* NULL once it is over */
    struct arena arena;
    struct number_map latest; /* the time of its own last event, for each task and type */
};

/* Call it once the new source has caught up with its events. */
void newcomer_ask(struct newcomer *newcomer);
/* Returns whether the event is the new source's. `runs_second` says that the old handler ran before its own.
 */
bool newcomer_takes(struct newcomer *newcomer, const struct sighting *sighting, bool runs_second);
