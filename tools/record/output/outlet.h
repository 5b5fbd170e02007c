/* Where one of the recorder's children puts its events: in a trace, or in the flight recorder's memory. As a
 * sink, it also carries out the recorder's orders, between two passes over the events. */
#pragma once

#include <limits.h>

#include "tools/record/store.h"
#include "trace/flight/records.h"
#include "trace/flight/writer.h"

enum order_kind {
    ORDER_FLUSH,  /* put the events so far in memory */
    ORDER_ROTATE, /* move them to the chunk that is being archived */
};

/* Shared by the recorder and one child. */
struct mailbox {
    uint64_t given, done; /* orders are numbered from 1 */
    enum order_kind kind;
    int64_t time;                     /* of the order, as events have it */
    char folder[FLIGHT_FOLDER_BYTES]; /* of the child's trace, within the recording's */
};

struct outlet {
    struct sink sink;
    /* Given: */
    const struct store *store;
    const struct recording *recording;
    const struct event_source *source;
    enum domain domain;
    const char *stem; /* of its folder, which gets a number if that is taken */
    struct mailbox *mailbox;
    struct tally *tally;
    int ready; /* gets a byte at the first tick */

    char path[PATH_MAX]; /* of its trace */
    struct sink *writer;
    struct flight_ring ring;
    uint64_t seen;    /* the order that was there at the last tick */
    uint64_t counted; /* of the writer's bytes, so many are in the tally */
    int64_t last_time;
    struct ctf_totals totals;
    bool has_failed;
};

/* These two say what fails. */
bool outlet_open(struct outlet *outlet);
bool outlet_close(struct outlet *outlet);
