/* A script as a sink: fires the handlers of a bundle that was compiled against the same source. */
#pragma once

#include "runtime/runtime.h"
#include "tools/replay/points.h"

/* As runtime_run(). The first process of -x, if there is one, is only what target() gives. */
bool replay_run(struct event_source *source, const struct replay_probes *points, const struct bundle *bundle,
                const struct run_options *options, struct problem *problem);
