/* What the supervisor and the adapter for LTTng's providers share.
 *
 * A tracepoint that is switched on calls a list of *listeners*. LTTng's are providers' callbacks, each with
 * an event of its own as data, and the adapter adds one more in the same way: a *link*. Its event has a
 * filter, so the callback evaluates the fields and passes them to that. The filter is one of the adapter's
 * *stubs*, which has the marker that stands for the event, and rejects everything. LTTng itself never hears
 * of a link. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    LTTNG_MOST_EVENTS = 1024, /* in one file. Each has a stub. */
    LTTNG_STUB_BYTES = 32,
    LTTNG_MOST_LINKS = 2048,
    LTTNG_MOST_LISTENERS = 6, /* of LTTng's own, on one tracepoint */
    LTTNG_MOST_ORDERS = 256,
};

/* These three mirror <lttng/tracepoint-types.h> and <lttng/ust-events.h>. */
struct ust_listener {
    uint64_t function, data; /* a list ends with zeros */
};

struct ust_tracepoint {
    uint32_t size;
    uint64_t provider, name;
    int32_t state;
    uint64_t listeners, provider_reference, signature;
};

struct ust_event_common {
    uint32_t size;
    uint64_t private_part;
    uint32_t type;
    uint64_t child;
    int32_t is_enabled, has_filter;
    uint64_t filter;
};

struct link {
    struct ust_event_common event;
    uint64_t facts; /* see abi/provided.h */
    uint64_t callback, tracepoint;
    uint64_t others; /* LTTng's own list, or 0 */
    /* The link and then copies of those. A thread may still be reading the last list, so they take turns. */
    uint64_t turn;
    struct ust_listener lists[2][1 + LTTNG_MOST_LISTENERS + 1];
};

struct link_order {
    uint64_t tracepoint;
    uint64_t callback, stub, facts; /* with no facts, the link is taken out */
};

/* The adapter's symbol `lttng_work`. It carries out the orders when it is woken. */
struct link_work {
    uint64_t count;
    struct link_order orders[LTTNG_MOST_ORDERS];
    uint64_t refused;
    bool has_left[LTTNG_MOST_EVENTS]; /* for each provider: LTTng has dropped it. Only the supervisor uses
                                         this. */
};
