/* What `top` has seen: threads and open files, and what each of them did in each interval of time.
 *
 * An interval stores only those that did something. The idle ones follow from the span of intervals in which
 * each existed, so the past costs memory in proportion to its activity. The history owns all actors. */
#pragma once

#include <stdint.h>

#include "support/vector.h"
#include "trace/number_map.h"

enum {
    MAX_TOP_COUNTERS = 16,
    NO_ID = -1,
};

enum figure {
    FIGURE_CPU, /* in nanoseconds */
    FIGURE_READ,
    FIGURE_WRITTEN,
    FIGURE_EVENTS,   /* that programs have emitted */
    FIGURE_COUNTERS, /* the first of them */
    FIGURES = FIGURE_COUNTERS + MAX_TOP_COUNTERS,
};

/* They wrap around, as a damaged trace may hold any number. */
struct figures {
    uint64_t of[FIGURES];
};

enum actor_kind {
    ACTOR_THREAD,
    ACTOR_FILE,
    ACTOR_KINDS,
};

struct identity {
    enum actor_kind kind;
    int64_t pid, ppid;
    int64_t number; /* the tid, or the descriptor */
    const char *name;
};

/* A thread or an open file, for as long as it has one identity. */
struct actor {
    struct identity is;
    size_t first, last;      /* the numbers of the intervals in which it exists */
    bool is_born, has_ended; /* in the first and in the last, as far as the events show */
    struct figures figures;  /* so far, in the open interval */
    size_t place;            /* among the present ones */
    uint64_t mark;
};

typedef VECTOR(struct actor *) actor_list;

struct deed {
    struct actor *actor;
    struct figures figures;
};

typedef VECTOR(struct deed) deed_list;

struct census {
    uint64_t present, born, ended;
};

struct interval {
    int64_t start, end;
    uint64_t cpus; /* 0 where the events are only those of a target */
    uint64_t lost;
    struct census census[ACTOR_KINDS];
    deed_list deeds;
    actor_list departed; /* those whose last interval this is */
    size_t bytes_before; /* that all earlier intervals have taken */
};

/* Zeroed, it is empty. Intervals are numbered from 0, and those from `oldest` to before `count` are kept. */
struct history {
    const char *host;
    text_list counters;
    bool has_dates;                          /* times count from 1970 */
    bool has_user_events, has_system_events; /* the second are a kernel's */
    size_t oldest, count;
    VECTOR(struct interval) intervals;
    struct interval open;
    actor_list present;
    struct actor *others[ACTOR_KINDS];
    struct number_map passers; /* those that came and went within the open interval, by a hash */
    uint64_t mark;
};

void figures_add(struct figures *sum, const struct figures *more);
bool figures_are_zero(const struct figures *figures);

/* Copies the name. */
struct actor *history_add(struct history *history, struct identity identity, bool is_born);
/* Returns the actor to go on with. Earlier intervals keep the old identity. */
struct actor *history_change(struct history *history, struct actor *actor, struct identity identity);
/* The caller must then let go of it. */
void history_end(struct history *history, struct actor *actor);
/* The same for one that may well live on, and is only no longer shown. It must be older than the open
 * interval. */
void history_drop(struct history *history, struct actor *actor);
/* What takes the figures of the open interval that belong to no one actor. */
struct actor *history_others(struct history *history, enum actor_kind kind);
/* Stores the open interval, and opens the next one. */
void history_close_interval(struct history *history, int64_t end);
/* Opens the first interval anew, without what has been done so far. */
void history_restart(struct history *history, int64_t start);

const struct interval *history_interval(const struct history *history, size_t number);
/* What was done in an interval, with zeros for idle threads, and for the idle files of the process `pid`. */
deed_list history_deeds(struct history *history, struct arena *arena, size_t number, int64_t pid);
/* The memory that this interval and the later ones take. */
size_t history_bytes_from(const struct history *history, size_t number);
/* Drops the oldest intervals to stay within so much, but never the newest. */
void history_trim(struct history *history, size_t bytes);
void history_free(struct history *history);
