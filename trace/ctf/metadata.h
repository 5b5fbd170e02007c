/* The text in which a CTF 1.8 trace declares its streams and its types of event. */
#pragma once

#include "support/buffer.h"
#include "trace/event.h"

#define CTF_DOUBLE "floating_point { exp_dig = 11; mant_dig = 53; align = 8; }"

enum {
    CTF_MAX_TYPES = UINT16_MAX
};

/* The parts that are the same in every trace, by which trace/direct/ knows one. */
extern const char CTF_BEFORE_UUID[], CTF_BEFORE_HOST[], CTF_BEFORE_OFFSET[], CTF_AFTER_OFFSET[];

/* Adds the metadata for the source's types of that domain. It adds nothing if the source has and expects
 * none. */
void ctf_describe(struct buffer *text, const struct event_source *source, enum domain domain,
                  const uint8_t *uuid);

/* For declarations that are made elsewhere: a string, and a field's name. */
void ctf_add_literal(struct buffer *text, const char *value);
void ctf_add_name(struct buffer *text, const char *name);
