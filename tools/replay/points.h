/* Probe points in a replay. They resolve to the events of a trace, whatever this machine has. */
#pragma once

#include "probes/probes.h"
#include "trace/event.h"

/* A point that is looked for among the types, by its name or a wildcard. */
struct search {
    const struct point *point;
    bool (*fits)(struct arena *arena, const struct event_source *source, const struct point *point,
                 const struct event_type *type);
};

struct replay_probes {
    struct probes probes;
    struct provider live;
    const struct event_source *source;
    const struct source *tapset; /* the functions that a replay has its own way to answer */
    VECTOR(const struct search *) searches;
    bool has_missed;                         /* some point found no event */
    VECTOR(const struct routine *) handlers; /* in the order of the bundle's probes */
};

struct recorded_site {
    struct site site;
    const struct event_type *type; /* NULL for system calls */
    const struct search *search;   /* that found it, or NULL */
    const char *provider;          /* of a marker, or NULL */
    bool is_general;               /* a string field reads as a string, and not as its address */
    bool is_marker;                /* the same, but for `$arg1` and its kin */
    bool gives_addresses;          /* the handler has asked for one */
    bool depends_on_type;          /* the handler has asked for more than the event's name */
    bool has_read_argc;            /* so it may name arguments that the marker lacked */
};

typedef VECTOR(size_t) probe_numbers;

extern const struct family recorded_family;

/* Takes over `replay->probes`, which is set up for a live run. `source` is given, and the library must still
 * be empty. */
void replay_take_over(struct replay_probes *replay, struct library *library);
/* Once the library is complete: hides the aliases that were recorded under their own names. */
void replay_hide_aliases(const struct replay_probes *replay, struct library *library);
/* After elaboration: points the context functions at the trace, and refuses those that it cannot answer. */
void replay_adapt(struct replay_probes *replay, struct program *program);

/* For a type that a live session has declared since the script was compiled: adds the probes that it fires. A
 * handler that was made for another type serves if it reads nothing of that. Warns of the others. */
void replay_route_late(const struct replay_probes *replay, struct arena *arena, const struct event_type *type,
                       probe_numbers *probes);

/* What a live probe would call the event. */
const char *recorded_short_name(const struct event_source *source, const struct event_type *type);

/* variables.c: the family's read_variable(), and what a site lists */
struct node *recorded_read_variable(struct probes *probes, struct site *general, struct node *expression,
                                    struct problem *problem);
struct node *recorded_field(struct arena *arena, struct span span, const struct event_type *type, int field);
void recorded_list_variables(struct arena *arena, struct recorded_site *site);
