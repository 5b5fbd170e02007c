/* An event as the bytes that a CTF stream has for it: an id, a time, and the fields, with no padding. */
#pragma once

#include <string.h>

#include "trace/event.h"

struct __attribute__((packed)) ctf_event_head {
    uint16_t id;
    uint64_t time; /* monotonic */
};

static inline size_t ctf_event_size(const struct event *event)
{
    const struct field *fields = event->type->fields.items;
    size_t size = sizeof(struct ctf_event_head);
    for (size_t i = 0; i < event->type->fields.count; i++)
        size += field_has_bytes(&fields[i])
                    ? (size_t)event->values[i].number + (fields[i].kind == FIELD_STRING)
                    : fields[i].size;
    return size;
}

/* `next` has room for its size, and a word to spare. */
static inline void ctf_event_encode(char *next, const struct event *event, uint64_t time)
{
    const struct field *fields = event->type->fields.items;
    const struct field_value *values = event->values;
    size_t count = event->type->fields.count;
    uint16_t id = (uint16_t)event->type->number;
    memcpy(next, &id, sizeof id);
    memcpy(next + sizeof id, &time, sizeof time);
    next += sizeof(struct ctf_event_head);
    for (size_t i = 0; i < count; i++) {
        if (field_has_bytes(&fields[i])) {
            memcpy(next, values[i].text, (size_t)values[i].number + 1);
            next += values[i].number + (fields[i].kind == FIELD_STRING);
        } else {
            memcpy(next, &values[i].number, sizeof values[i].number);
            next += fields[i].size;
        }
    }
}
