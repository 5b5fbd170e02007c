/* The types of the events of LTTng's providers, which the supervisor describes as it meets them. */
#pragma once

#include "tools/live/script.h"
#include "trace/number_map.h"

/* A zeroed one knows none. */
struct provided_types {
    struct number_map by_facts; /* of struct provided_type */
};

void provided_take_notice(struct provided_types *types, struct recording_script *script, const char *bytes,
                          size_t size);
/* The type of a record with these facts, whose one field is `payload`. NULL if the two do not fit, as a
 * target has written over them. */
const struct event_type *provided_type_of(struct provided_types *types, struct recording_script *script,
                                          uint64_t facts, struct field_value payload);
