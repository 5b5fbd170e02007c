/* What the viewer sends to the reader, through a pipe. Both are this program, so nothing here is stored or
 * checked. A record is a head and so many bytes, which are numbers and texts in the order given below. */
#pragma once

#include "support/buffer.h"
#include "trace/event.h"

enum record_kind {
    RECORD_BEAT,     /* nothing: the relay daemon still answers */
    RECORD_ATTACHED, /* the session's address */
    RECORD_TRACE,    /* the host, its kernel's release, the clock's offset, and any number of new types */
    RECORD_EVENT,    /* the time, the type's number, the CPU and the values */
    RECORD_TIME,     /* up to which all events have been sent */
    RECORD_LOSS,     /* the count */
    RECORD_OUTPUT,   /* bytes for standard output */
    RECORD_WARNING,  /* bytes for standard error */
    RECORD_END,      /* the problem, which is empty if the session was destroyed */
};

struct record_head {
    enum record_kind kind;
    size_t size;
};

/* What is added between these two is the record. The first returns what the second takes. */
size_t record_begin(struct buffer *out, enum record_kind kind);
void record_end(struct buffer *out, size_t start);
void record_add_number(struct buffer *out, int64_t number);
void record_add_text(struct buffer *out, const char *text);
void record_add_type(struct buffer *out, const struct event_type *type);
void record_add_event(struct buffer *out, const struct event *event);

/* These move `*next` on. Texts and values point into the record. */
int64_t record_take_number(const char **next);
const char *record_take_text(const char **next);
void record_take_type(const char **next, struct event_source *source);
struct event record_take_event(const char **next, const struct event_source *source,
                               struct field_value *values);
