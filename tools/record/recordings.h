/* The life of a named recording, as lttng has it. A failure with an empty problem has been explained already.
 */
#pragma once

#include "runtime/runtime.h"
#include "tools/record/store.h"

/* A word is a recording's name if there is such a recording, and otherwise a path, which is returned itself.
 * No word means the current recording. NULL on failure. */
const char *recordings_find_trace(struct arena *arena, const char *word, struct problem *problem);
/* Makes the folder of a new trace, which must be missing or empty. Returns its full path, or NULL. */
const char *recordings_prepare_folder(struct arena *arena, const char *path, struct problem *problem);

/* Stores it, makes it the current one, and says so. A name or an output that is NULL is made up. */
bool recordings_create(const struct store *store, struct recording *recording, struct problem *problem);
/* Starts its recorder, in place of any that is running. */
bool recordings_launch(const struct store *store, const struct recording *recording,
                       const pid_list *processes, struct problem *problem);
/* Saves it. If it is running, it goes on with the changes. */
bool recordings_update(const struct store *store, const struct recording *recording, struct problem *problem);
/* Stops its recorder, and says what was written. An empty recording is explained if it was running, or if
 * `always_explains`. Returns whether all went well. */
bool recordings_stop(const struct store *store, const struct recording *recording, bool always_explains);
/* Stops and forgets it, even if its file is damaged. A NULL name is the current recording's. */
bool recordings_destroy(const struct store *store, const char *name, struct problem *problem);
