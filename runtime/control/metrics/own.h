/* tscript's metrics of itself. */
#pragma once

#include "runtime/control/session.h"

/* `start` is that of the run, in nanoseconds since 1970. */
void own_metrics_write(const struct session *session, int64_t start, struct buffer *out);
