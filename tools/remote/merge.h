/* --merge: each host's member leaves its globals, and the first process adds them up and runs the end probes.
 */
#pragma once

#include "runtime/runtime.h"
#include "tools/remote/fan_out.h"

/* As runtime_run(), in a member's process. `ends` has the end probes as code for this machine. */
bool merge_run_member(const struct member *member, const struct bundle *bundle, const struct bundle *ends,
                      const struct run_options *run, struct problem *problem);
/* Once the members have ended. It fails if any left nothing. An empty problem has been explained already. */
bool merge_run_ends(struct arena *arena, struct fan *fan, const struct run_options *run,
                    struct problem *problem);
