/* Turning the script's records of system calls into events. */
#pragma once

#include <string.h>

#include "runtime/control/values.h"
#include "tools/live/backlog.h"
#include "tools/live/script.h"

/* One record, of which the part that all have has been taken. */
struct call_record {
    const struct recording_script *script;
    struct backlog *backlog;
    uint64_t task;
    struct values *values;
    struct field_value *fields; /* receives those of the event that follow its contexts */
};

/* The record is a private copy, and what a target has forged may lack its NUL. */
static inline struct field_value take_text(struct values *values)
{
    const struct string *string = take_string(values);
    if (!string->length)
        return (struct field_value){0, ""};
    ((char *)string->bytes)[string->length] = '\0';
    return (struct field_value){(int64_t)strlen(string->bytes), string->bytes};
}

/* These return the event's type, or NULL if the call is not recorded. `unread` gets the task and a
 * judge only if strings are missing. */
const struct event_type *calls_take_entry(const struct call_record *record, struct unread_call *unread);
const struct event_type *calls_take_exit(const struct call_record *record);
void calls_take_exec_path(const struct call_record *record);
