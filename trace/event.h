/* Typed, timed events. Live probes, CTF traces and RTT captures are sources of them, and scripts, printers
 * and the writers of CTF and Perfetto are sinks. Any source can be played into any sink. */
#pragma once

#include <stdint.h>

#include "support/problem.h"
#include "support/vector.h"

enum {
    MAX_CPUS = 8192,
    NO_FIELD = -1,
    MAX_READ_VALUES = 256, /* of an event that is read from a trace */
};

enum field_kind {
    FIELD_SIGNED,
    FIELD_UNSIGNED,
    FIELD_STRING,
    FIELD_FLOAT, /* its number has the bits of a double */
    /* Bytes that are in CTF's form already, for one or more members. Only a live source has such a field. */
    FIELD_ENCODED,
};

struct field {
    const char *name;
    enum field_kind kind;
    uint8_t size; /* of an integer, in bytes */
    bool is_hex;
    const char *declaration; /* for FIELD_ENCODED: those members, in TSDL */
};

typedef VECTOR(struct field) field_list;

/* An array or a sequence of numbers in a trace that was read. An event's values go on with one for each of
 * these, after those of its fields: so many bytes, with an int64_t for each element. */
struct field_array {
    struct field element; /* under the name of the whole */
    size_t place;         /* so many fields come before it */
    size_t flat_count;    /* a short array is also so many fields from there on: NAME_0, NAME_1 and so on */
    bool is_context;
};

enum domain {
    DOMAIN_KERNEL,
    DOMAIN_USER,
    DOMAIN_BOARD, /* Phoenix-RTOS */
    DOMAINS,
};

/* Names are LTTng's, or on a board those of its kernel. */
struct event_type {
    const char *name;
    size_t number; /* in its source's list */
    uint64_t id;   /* in the streams of the CTF trace that it was read from */
    enum domain domain;
    field_list fields;
    VECTOR(struct field_array) arrays;
    const char *attributes; /* further lines of TSDL for the event, such as its log level; or NULL */
    size_t context_count;   /* so many of the fields come first, and describe the thread or the CPU */
};

struct field_value {
    int64_t number;   /* of a string or of encoded bytes, the length */
    const char *text; /* followed by a NUL */
};

/* It lasts only as long as the call that delivers it. */
struct event {
    const struct event_type *type;
    int64_t time; /* nanoseconds since 1970, or since a board's trace began; it never goes back */
    uint32_t cpu; /* below MAX_CPUS */
    const struct field_value *values;
};

/* Where one of these returns false, the source stops playing. */
struct sink {
    bool (*event)(struct sink *sink, const struct event *event);
    /* So many events are missing at about this point. May be NULL. */
    void (*loss)(struct sink *sink, uint64_t count);
    /* A live source calls this once it is running, and then about every 10 ms or sooner. May be NULL. */
    bool (*tick)(struct sink *sink);
};

struct arch;

struct event_source {
    struct arena arena;
    const char *host, *release; /* empty if unknown */
    const struct arch *machine; /* whose numbers the system calls have, or NULL if unknown */
    int64_t start;              /* no event is earlier */
    int64_t progress;           /* at a tick: the events up to this time have been delivered */
    int64_t clock_offset;       /* an event's time, less the machine's monotonic clock */
    int64_t target;             /* the process of -c or -x, or 0 */
    bool is_target_only;        /* kernel events were kept only if they concern a target or a descendant */
    bool is_relayed;            /* its types, and its `start`, are not known until its events come */
    /* Those that may occur. A live source can add more as it plays. */
    VECTOR(struct event_type *) types;
    bool expects[DOMAINS]; /* for a domain that has no type yet, and may get some */
    /* Works once. False if the source fails; being stopped by the sink is no failure. */
    bool (*play)(struct event_source *source, struct sink *sink, struct problem *problem);
    void (*release_resources)(struct event_source *source); /* may be NULL */
};

/* `size` allows a kind of source to extend the struct. */
struct event_source *events_create(size_t size);
void events_close(struct event_source *source);
struct event_type *events_add_type(struct event_source *source, const char *name, enum domain domain);
/* The first with this name, or NULL. */
const struct event_type *events_find_type(const struct event_source *source, const char *name);

/* These return an index into an event's values, or NO_FIELD. */
int event_type_field(const struct event_type *type, const char *name);
int event_type_context(const struct event_type *type, const char *name);
/* Takes the id as its namespace has it, such as "vpid" for "pid", where that is all there is. */
int event_type_context_or_virtual(const struct event_type *type, const char *name);

static inline size_t event_type_value_count(const struct event_type *type)
{
    return type->fields.count + type->arrays.count;
}

static inline bool field_has_bytes(const struct field *field)
{
    return field->kind == FIELD_STRING || field->kind == FIELD_ENCODED;
}

static inline double field_float(struct field_value value)
{
    union {
        int64_t bits;
        double value;
    } both = {value.number};
    return both.value;
}

/* 0 and "" where the field is missing, or of the other kind. */
static inline int64_t event_number(const struct event *event, int field)
{
    return field != NO_FIELD && !field_has_bytes(&event->type->fields.items[field])
               ? event->values[field].number
               : 0;
}

static inline const char *event_text(const struct event *event, int field)
{
    return field != NO_FIELD && event->type->fields.items[field].kind == FIELD_STRING
               ? event->values[field].text
               : "";
}
