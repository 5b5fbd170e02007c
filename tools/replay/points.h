/* Probe points in a replay. They resolve to the events of a trace, whatever this machine has. */
#pragma once

#include "probes/probes.h"
#include "trace/event.h"

struct replay_probes {
    struct probes probes;
    struct provider live;
    const struct event_source *source;
    const struct source *tapset; /* the functions that a replay has its own way to answer */
};

struct recorded_site {
    struct site site;
    const struct event_type *type; /* NULL for system calls */
    const char *provider;          /* of a marker, or NULL */
    bool is_general;               /* a string field reads as a string, and not as its address */
    bool gives_addresses;          /* the handler has asked for one */
    bool has_read_argc;            /* so it may name arguments that the marker lacked */
};

extern const struct family recorded_family;

/* Takes over `replay->probes`, which is set up for a live run. `source` is given, and the library must still
 * be empty. */
void replay_take_over(struct replay_probes *replay, struct library *library);
/* Once the library is complete: hides the aliases that were recorded under their own names. */
void replay_hide_aliases(const struct replay_probes *replay, struct library *library);
/* After elaboration: points the context functions at the trace, and refuses those that it cannot answer. */
void replay_adapt(const struct replay_probes *replay, struct program *program);

/* What a live probe would call the event. */
const char *recorded_short_name(const struct event_source *source, const struct event_type *type);

/* variables.c: the family's read_variable(), and what a site lists */
struct node *recorded_read_variable(struct probes *probes, struct site *general, struct node *expression,
                                    struct problem *problem);
struct node *recorded_field(struct arena *arena, struct span span, const struct event_type *type, int field);
void recorded_list_variables(struct arena *arena, struct recorded_site *site);
