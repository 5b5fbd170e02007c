/* The script's unread globals as series, as many as the limits allow. */
#pragma once

#include "runtime/control/session.h"

#define MOST_SERIES UINT64_C(100000)
#define MOST_PAGE_BYTES (32 * MEBIBYTE)

/* Sets `left_out` for each of the bundle's metrics, to the number of its series that are missing. The shards
 * must have been merged. */
void globals_write(struct session *session, struct buffer *out, uint64_t *left_out);
