/* Arrays that each thread has a part of, such as `start[tid()]`. Such an array can have a lock for each part.
 */
#pragma once

#include "lang/check/program.h"

/* Whether event handlers reach the array only through a first key that is their own thread's id. */
bool array_is_per_thread(const struct program *program, const struct variable *array);
/* Whether some foreach walks it, which could show the order of its elements. */
bool array_is_walked(const struct program *program, const struct variable *array);
