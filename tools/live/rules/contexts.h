/* Contexts: the fields that describe an event's thread or CPU. They can be recorded, and filters can test
 * them. */
#pragma once

#include "trace/event.h"

enum context_state {
    CONTEXT_USABLE,
    CONTEXT_LACKING, /* on this machine, or in this domain */
    CONTEXT_UNKNOWN,
};

/* `problem` says why it is not usable. */
enum context_state context_check(const char *name, enum domain domain, struct problem *problem);
/* That of a stack is FIELD_ENCODED, and its expression gives the addresses as text. */
struct field context_field(struct arena *arena, const char *name);
/* As script text. NULL for a counter, and for what the domain lacks. */
const char *context_expression(const char *name, enum domain domain);
bool context_is_counter(const char *name);
/* All but the counters. */
text_list context_names(struct arena *arena, enum domain domain);

enum {
    MAX_STACK_FRAMES = 128
};

/* A stack as the trace has it. */
struct __attribute__((packed)) encoded_stack {
    uint32_t count;
    uint64_t addresses[MAX_STACK_FRAMES];
};

/* The value points into `room`. */
struct field_value context_encode_stack(const char *addresses, struct encoded_stack *room);
