/* The fields of the record that a tracepoint makes for ftrace and perf. */
#pragma once

#include "debuginfo/kernel.h"

enum trace_field_form {
    TRACE_NUMBER,
    TRACE_POINTER,
    TRACE_TEXT,
    TRACE_TEXT_BY_OFFSET,   /* a word has its length, and its place in the record */
    TRACE_TEXT_BY_DISTANCE, /* the same, but the place counts from behind that word */
};

struct trace_field {
    const char *name;
    enum trace_field_form form;
    uint64_t offset, size;
    bool is_signed;
};

typedef VECTOR(struct trace_field) trace_field_list;

/* An array of up to 16 numbers gives NAME_0, NAME_1 and so on. Longer ones are left out. */
trace_field_list trace_format_fields(struct arena *arena, const char *format);
/* For perf_event_open(2). 0 if the text has none. */
uint64_t trace_format_id(const char *format);
