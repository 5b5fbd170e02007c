/* Has the compiler take a script's events from a trace. */
#pragma once

#include "compiler/options.h"
#include "tools/replay/points.h"

/* They serve one compilation. */
struct compile_hooks *replay_hooks(struct arena *arena, const struct event_source *source);
/* After that compilation: its probe points, and whether it failed for no other reason than that some of those
 * matched no event. */
const struct replay_probes *replay_points(struct compile_hooks *hooks);
bool replay_lacks_events(struct compile_hooks *hooks, const struct diagnostics *diagnostics);
/* For a trace that does not say: this machine, unless another has more of its system calls. */
const struct arch *replay_guess_machine(const struct event_source *source);
