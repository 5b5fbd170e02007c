/* What a trace's metadata declares, provided that it is, to the letter, text that ctf/metadata.c writes. */
#pragma once

#include "trace/ctf/stream.h"
#include "trace/event.h"

enum member_form {
    MEMBER_NUMBER,   /* an integer, or a double */
    MEMBER_STRING,   /* runs to a NUL */
    MEMBER_TEXT,     /* an array or a sequence of characters, which ends at its first NUL if it has one */
    MEMBER_SEQUENCE, /* of integers */
};

struct member {
    struct field field; /* of a sequence, its element */
    enum member_form form;
    uint64_t length; /* of an array. For a sequence it is 0, and the member before has the length. */
};

typedef VECTOR(struct member) member_list;

struct declared_event {
    const char *name;
    uint64_t id;
    size_t number;       /* among the schema's events */
    member_list members; /* the contexts, and then the fields */
};

struct schema {
    uint8_t uuid[UUID_BYTES];
    const char *uuid_text, *host, *release;
    const struct arch *machine; /* or NULL */
    enum domain domain;
    int64_t target, clock_offset;
    bool is_target_only;
    size_t context_count;
    VECTOR(struct declared_event *) events, by_id;
};

/* False for any other text, and for the rarer declarations of LTTng's providers: enumerations, arrays of
 * numbers, and integers that are big-endian, binary or octal. */
bool schema_parse(struct arena *arena, const char *text, struct schema *schema);
