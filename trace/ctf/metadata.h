/* The text in which a CTF 1.8 trace declares its streams and its types of event. */
#pragma once

#include "support/buffer.h"
#include "trace/event.h"

enum {
    CTF_MAX_TYPES = UINT16_MAX
};

/* Adds the metadata for the source's types of that domain. It adds nothing if the source has and expects
 * none. */
void ctf_describe(struct buffer *text, const struct event_source *source, enum domain domain,
                  const uint8_t *uuid);
