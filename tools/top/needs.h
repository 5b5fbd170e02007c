/* The events that `top` is built on. */
#pragma once

#include "tools/live/plan.h"

/* Adds the rules and the contexts for a live source or a recording. Counters are left to the caller. */
void needs_plan(struct arena *arena, struct plan *plan);
/* False if a trace has nothing for `top`. Otherwise `gaps` gets a sentence on each thing that it cannot show.
 */
bool needs_check(const struct event_source *source, struct arena *arena, text_list *gaps,
                 struct problem *problem);
