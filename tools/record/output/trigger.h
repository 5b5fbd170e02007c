/* The script of `create --script`. It runs in each recorded program, as part of the script that records it.
 */
#pragma once

#include "tools/record/store.h"

/* Compiles it by itself, so that mistakes are shown at its own lines, and returns its text. NULL on failure,
 * where an empty problem has been explained already. */
const char *trigger_load(struct arena *arena, const char *path, struct problem *problem);
