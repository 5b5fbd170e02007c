/* Has the compiler take a script's events from a trace. */
#pragma once

#include "compiler/options.h"
#include "trace/event.h"

/* They serve one compilation. */
struct compile_hooks *replay_hooks(struct arena *arena, const struct event_source *source);
/* For a trace that does not say: this machine, unless another has more of its system calls. */
const struct arch *replay_guess_machine(const struct event_source *source);
