/* An event as its provider describes it. The supervisor passes that on to the recorder. */
#pragma once

#include "abi/codec.h"
#include "abi/provided.h"

enum {
    DEFAULT_LOG_LEVEL = 13
};

/* A name for some values of an enumeration. */
struct provided_label {
    const char *text;
    uint64_t first, last;
};

struct provided_field {
    const char *name;
    struct provided_place place;
    uint64_t length;      /* of an array whose length is fixed */
    uint64_t base;        /* in which it is shown */
    uint64_t is_recorded; /* others are there for filters */
    VECTOR(struct provided_label) labels;
};

struct provided_event {
    const char *provider, *name;
    uint64_t level;
    const char *model; /* a URI, or empty */
    VECTOR(struct provided_field) fields;
};

/* What has been read is sound unless the codec is then damaged. */
void provided_event_code(struct codec *codec, struct provided_event *event);
/* The name that a sequence's count has in a trace. NULL for any other field. */
const char *provided_length_name(struct arena *arena, const struct provided_field *field);
/* Of a field or such a count. It is absent if the event has none of that name. */
struct provided_place provided_event_place(struct arena *arena, const struct provided_event *event,
                                           const char *name);
/* What the field takes in a trace, if it is as short as it can be. */
uint64_t provided_field_least_bytes(const struct provided_field *field);
bool provided_field_is_sound(const struct provided_field *field);
