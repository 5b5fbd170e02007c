/* LTTng's state dump: events that describe what was there when a recording began. */
#pragma once

#include "runtime/runtime.h"
#include "trace/event.h"

enum dump_event {
    DUMP_START,
    DUMP_PROCESS,
    DUMP_DESCRIPTOR,
    DUMP_END,
    /* Only on request: */
    DUMP_MAPPING,
    DUMP_INTERFACE,
    DUMP_INTERRUPT,
    DUMP_EVENTS,
};

struct dump_writer {
    bool is_wanted[DUMP_EVENTS];
    pid_list roots; /* only these processes and their descendants are described; all, if there are none */
    pid_t author;   /* the process that makes the dump; it is set before the first event */
    void (*emit)(struct dump_writer *writer, enum dump_event event, const struct field_value *values);
};

const char *state_dump_name(enum dump_event event);
/* Ends with a field that has no name. */
const struct field *state_dump_fields(enum dump_event event);
void state_dump_write(struct dump_writer *writer);
