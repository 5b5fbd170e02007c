/* Names for generated code, from the lists that runtimes write to /tmp/perf-PID.map. A zeroed set is empty.
 */
#pragma once

#include <sys/types.h>

#include "tools/profile/profile.h"
#include "trace/number_map.h"

struct jit_maps {
    struct number_map processes;
    text_list advice; /* for each kind of runtime whose code has lacked names or callers */
};

/* NULL if the process lists nothing there. */
const struct place *jit_place(struct jit_maps *maps, struct profile *profile, pid_t pid, uint64_t address);
/* Gives the advice as warnings, but for that in `given`, a list on the heap to which it adds. Empties the
 * set, and frees what is not in the profile's arena. */
void jit_finish(struct jit_maps *maps, struct arena *arena, text_list *given);
